//! What is published: a sealed token, without base64, bound to its channel. Its payload is a
//! [`Head`] in JSON, a line feed, and a body.

use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{CryptoFailed, Nonce, Purpose, Sealer};

/// Far more than a frame is on its way, to allow for clocks that differ.
pub(super) const FRAME_TIME: Duration = Duration::from_secs(600);

/// One run of one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct ReplicaId(Nonce);

impl ReplicaId {
    pub(super) fn random() -> Result<Self, CryptoFailed> {
        Nonce::random().map(Self)
    }

    /// Reads what `to_string` has written.
    pub fn parse(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text).ok().map(Nonce).map(Self)
    }
}

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct Head {
    pub(super) from: ReplicaId,
    /// Rises with each frame of the sender's, so that none counts twice.
    pub(super) number: u64,
    /// The sender waits for a [`Frame::Receipt`] with this.
    pub(super) receipt: Option<u64>,
    pub(super) frame: Frame,
}

#[derive(Deserialize, Serialize)]
pub(super) enum Frame {
    /// The sender has just connected, and may have missed frames.
    Joined,
    Alive,
    Left,
    Receipt(u64),
    /// The body is for whoever listens on this subject.
    Letter(String),
    /// The body is a part of a message. The first chunk of a pipe names its subject.
    Chunk {
        pipe: Nonce,
        opens: Option<String>,
        is_last: bool,
    },
    /// So many bytes of the pipe have been read.
    Read(Nonce, usize),
    Close(Nonce),
}

impl Head {
    pub(super) fn seal(
        &self,
        body: &[u8],
        channel: &str,
        sealer: &Sealer,
    ) -> Result<Vec<u8>, CryptoFailed> {
        let mut payload = serde_json::to_vec(self).map_err(|_| CryptoFailed)?;
        payload.push(b'\n');
        payload.extend_from_slice(body);
        Ok(sealer.seal_bytes(Purpose::Bus, &[channel], &payload, SystemTime::now() + FRAME_TIME)?.0)
    }

    pub(super) fn open(sealed: Vec<u8>, channel: &str, sealer: &Sealer) -> Option<(Self, Bytes)> {
        let payload = Bytes::from(
            sealer.open_bytes(Purpose::Bus, &[channel], sealed, SystemTime::now())?.payload,
        );
        let end = payload.iter().position(|&byte| byte == b'\n')?;
        Some((serde_json::from_slice(&payload[..end]).ok()?, payload.slice(end + 1..)))
    }
}
