//! How a tenant's callers prove who they are.

use std::collections::HashSet;

use aws_lc_rs::digest::{SHA256, digest};
use serde_saphyr::Spanned;

use crate::file;
use crate::reader::{Checked, Reader};

/// The `auth` section.
#[derive(Debug)]
pub struct Auth {
    /// At least one, and no two with the same key.
    pub api_keys: Vec<ApiKey>,
}

/// A bearer token that stands for a user.
#[derive(Debug)]
pub struct ApiKey {
    /// Whose it is.
    pub user: String,
    /// The groups that it puts them in.
    pub groups: Vec<String>,
    /// The key itself is not kept.
    pub digest: KeyDigest,
}

/// The SHA-256 of an API key.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyDigest([u8; 32]);

impl KeyDigest {
    /// The digest of `key`.
    pub fn of(key: &[u8]) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(digest(&SHA256, key).as_ref());
        Self(bytes)
    }
}

impl std::fmt::Debug for KeyDigest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("KeyDigest")
    }
}

impl Auth {
    pub(crate) fn read(file: &Spanned<file::Auth>, reader: &Reader) -> Checked<Self> {
        if file.value.api_keys.is_empty() {
            return Err(reader.error(file, "`auth` lets nobody in; add `api_keys`"));
        }
        let mut seen = HashSet::new();
        let api_keys = file.value.api_keys.iter().map(|entry| {
            let key = ApiKey::read(entry, reader)?;
            if !seen.insert(key.digest) {
                return Err(reader.error(&entry.user, "an earlier entry has the same key"));
            }
            Ok(key)
        });
        Ok(Self { api_keys: api_keys.collect::<Checked<_>>()? })
    }
}

impl ApiKey {
    fn read(file: &file::ApiKey, reader: &Reader) -> Checked<Self> {
        let name = |value| {
            reader.parsed(value, "a name", |text| (!text.is_empty()).then(|| text.to_owned()))
        };
        let digest = match (&file.key, &file.sha256) {
            (Some(key), None) => {
                reader.parsed(key, "a key of printable ASCII with no spaces", |text| {
                    if text.len() < 16 {
                        reader
                            .warn(reader.error(key, "a key of under 16 characters can be guessed"));
                    }
                    let printable = !text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic());
                    printable.then(|| KeyDigest::of(text.as_bytes()))
                })?
            }
            (None, Some(sha256)) => reader.parsed(sha256, "64 hexadecimal digits", |text| {
                hex::FromHex::from_hex(text).ok().map(KeyDigest)
            })?,
            _ => return Err(reader.error(&file.user, "an API key needs either `key` or `sha256`")),
        };
        let groups = file.groups.iter().map(name).collect::<Checked<_>>()?;
        Ok(Self { user: name(&file.user)?, groups, digest })
    }
}
