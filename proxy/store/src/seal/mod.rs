//! Tokens that only the proxy can read or make.
//!
//! Format 1, in unpadded URL-safe base64:
//!
//! ```text
//! version (1) | key id (4) | nonce (12) | AES-256-GCM-SIV( expiry (8) | payload ) | tag (16)
//! ```
//!
//! The expiry is big-endian Unix seconds. The associated data is the version, the purpose and
//! each part of the binding, every one after its length.

mod purpose;

use std::fmt;
use std::time::{Duration, SystemTime};

use aws_lc_rs::aead::{self, AES_256_GCM_SIV, Aad, LessSafeKey, UnboundKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::{hmac, rand};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

pub use self::purpose::Purpose;

const VERSION: u8 = 1;

/// The lifetime of a token that lasts as long as its key does.
pub const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Random and different in every token, so it also serves as the token's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Nonce(#[serde(with = "hex")] pub [u8; aead::NONCE_LEN]);

impl Nonce {
    /// A new name, for something that is not a token.
    pub fn random() -> Result<Self, CryptoFailed> {
        random().map(Self)
    }
}

impl fmt::Display for Nonce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// A new token.
#[derive(Debug)]
pub struct Sealed {
    /// Safe in a header and in a URL.
    pub token: String,
    /// Its name.
    pub nonce: Nonce,
}

/// The content of a genuine token that has not expired.
#[derive(Debug)]
pub struct Unsealed {
    /// The token's name.
    pub nonce: Nonce,
    /// What was sealed.
    pub payload: Vec<u8>,
    /// How much longer the token opens.
    pub remaining: Duration,
}

/// The cryptography library failed, as when the system has no randomness to give.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the cryptography library failed")]
pub struct CryptoFailed;

impl From<Unspecified> for CryptoFailed {
    fn from(_: Unspecified) -> Self {
        Self
    }
}

/// Seals with its first key and opens with any, so that keys can be rotated.
pub struct Sealer {
    keys: Vec<([u8; 4], LessSafeKey, hmac::Key)>,
}

impl Sealer {
    /// With no `keys` it makes a random one, and its tokens end with the process.
    pub fn new<'k>(keys: impl IntoIterator<Item = &'k [u8; 32]>) -> Result<Self, CryptoFailed> {
        let mut keys = keys.into_iter().map(prepare).collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() {
            keys.push(prepare(&random()?)?);
        }
        Ok(Self { keys })
    }

    /// Makes a token that opens until `expires`, for the same `purpose` and `binding` only.
    ///
    /// The binding names the tenant and the user, and whatever else the token must not leave.
    pub fn seal(
        &self,
        purpose: Purpose,
        binding: &[&str],
        payload: &[u8],
        expires: SystemTime,
    ) -> Result<Sealed, CryptoFailed> {
        let (bytes, nonce) = self.seal_bytes(purpose, binding, payload, expires)?;
        Ok(Sealed { token: BASE64_URL_SAFE_NO_PAD.encode(bytes), nonce })
    }

    /// Makes a token that opens for at least `lifetime` from now.
    pub fn seal_for(
        &self,
        purpose: Purpose,
        binding: &[&str],
        payload: &[u8],
        lifetime: Duration,
    ) -> Result<Sealed, CryptoFailed> {
        // The expiry is cut to whole seconds, which must not shorten the token's life.
        self.seal(purpose, binding, payload, SystemTime::now() + lifetime + Duration::from_secs(1))
    }

    /// A token without its base64.
    pub(crate) fn seal_bytes(
        &self,
        purpose: Purpose,
        binding: &[&str],
        payload: &[u8],
        expires: SystemTime,
    ) -> Result<(Vec<u8>, Nonce), CryptoFailed> {
        let (id, key, _) = self.keys.first().ok_or(CryptoFailed)?;
        let nonce = random()?;
        let expiry = expires.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut sealed = [&expiry.to_be_bytes(), payload].concat();
        // GCM-SIV stays safe with random nonces however many tokens one key seals.
        let once = aead::Nonce::assume_unique_for_key(nonce);
        key.seal_in_place_append_tag(once, associated(purpose, binding), &mut sealed)?;
        Ok(([&[VERSION], &id[..], &nonce, &sealed].concat(), Nonce(nonce)))
    }

    /// A secret for some other `usage` from each key, in their order. It tells nothing of the key.
    pub fn derive(&self, usage: &str) -> impl Iterator<Item = hmac::Tag> {
        self.keys
            .iter()
            .map(move |(.., root)| hmac::sign(root, format!("derived/1 {usage}").as_bytes()))
    }

    /// Whether a token names a key that this sealer does not have.
    pub(crate) fn lacks_key_of(&self, token: &[u8]) -> bool {
        let start = token.get(..8).and_then(|start| BASE64_URL_SAFE_NO_PAD.decode(start).ok());
        start.is_some_and(|start| {
            start[0] == VERSION && !self.keys.iter().any(|(id, ..)| start[1..].starts_with(id))
        })
    }

    /// Opens a token. It does not say why one fails: forged, expired and foreign look the same.
    pub fn open(
        &self,
        purpose: Purpose,
        binding: &[&str],
        token: &[u8],
        now: SystemTime,
    ) -> Option<Unsealed> {
        self.open_bytes(purpose, binding, BASE64_URL_SAFE_NO_PAD.decode(token).ok()?, now)
    }

    pub(crate) fn open_bytes(
        &self,
        purpose: Purpose,
        binding: &[&str],
        mut bytes: Vec<u8>,
        now: SystemTime,
    ) -> Option<Unsealed> {
        let ([VERSION], rest) = bytes.split_first_chunk_mut()? else { return None };
        let (id, rest) = rest.split_first_chunk_mut::<4>()?;
        let (&mut nonce, sealed) = rest.split_first_chunk_mut()?;
        let (_, key, _) = self.keys.iter().find(|(known, ..)| known == id)?;
        let once = aead::Nonce::assume_unique_for_key(nonce);
        let opened = key.open_in_place(once, associated(purpose, binding), sealed).ok()?;
        let (&expiry, payload) = opened.split_first_chunk()?;
        let expires = SystemTime::UNIX_EPOCH + Duration::from_secs(u64::from_be_bytes(expiry));
        let remaining = expires.duration_since(now).ok()?;
        Some(Unsealed { nonce: Nonce(nonce), payload: payload.to_vec(), remaining })
    }
}

fn prepare(key: &[u8; 32]) -> Result<([u8; 4], LessSafeKey, hmac::Key), CryptoFailed> {
    let root = hmac::Key::new(hmac::HMAC_SHA256, key);
    let tag = hmac::sign(&root, b"key id");
    let id = *tag.as_ref().first_chunk().ok_or(CryptoFailed)?;
    Ok((id, LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, key)?), root))
}

/// Random bytes, fit for a key.
pub fn random<const N: usize>() -> Result<[u8; N], CryptoFailed> {
    let mut bytes = [0; N];
    rand::fill(&mut bytes)?;
    Ok(bytes)
}

fn associated(purpose: Purpose, binding: &[&str]) -> Aad<Vec<u8>> {
    let mut data = Vec::with_capacity(128);
    data.push(VERSION);
    for part in [purpose.label()].iter().chain(binding) {
        data.extend((part.len() as u64).to_be_bytes());
        data.extend(part.as_bytes());
    }
    Aad::from(data)
}
