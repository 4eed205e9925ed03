//! Reads the body of an upstream's HTTP response.

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use wyegate_net::{DecodedResponseBody, ResponseBodyError};
use wyegate_store::{ChargedBuffer, MemoryAccount, TransitDirection};

use super::ReceivedPayload;
use crate::UpstreamFailure;

/// The largest window of a Brotli or zstd decoder.
const LARGE_DECODER_SIZE: usize = 16 << 20;

/// A response's body, as the upstream wrote it before any compression.
pub(crate) struct UpstreamResponseBody {
    decoded: DecodedResponseBody,
    /// The room that reading needs before its first byte.
    decoder_size: usize,
}

impl UpstreamResponseBody {
    pub(super) fn of(response: Response<Incoming>) -> Self {
        let (head, body) = response.into_parts();
        Self::new(&head.headers, body)
    }

    pub(crate) fn new(headers: &HeaderMap, body: Incoming) -> Self {
        let is_large = DecodedResponseBody::may_take_large_window(headers);
        let decoder_size = if is_large { LARGE_DECODER_SIZE } else { 0 };
        Self { decoded: DecodedResponseBody::new(headers, body), decoder_size }
    }

    /// The next piece of the body. Dropping the future loses nothing.
    pub(super) async fn next_chunk(&mut self) -> Option<Result<Bytes, UpstreamFailure>> {
        Some(match self.decoded.frame().await? {
            Ok(frame) => Ok(frame.into_data().unwrap_or_default()),
            Err(ResponseBodyError::Broken(cause)) => Err(UpstreamFailure::Unanswered(cause)),
            Err(undecodable) => Err(UpstreamFailure::Malformed(undecodable.to_string())),
        })
    }

    /// Reads the whole body, unless it is over `limit` bytes once decoded. It stops reading while
    /// `account` has no room.
    pub(crate) async fn read_to_end(
        mut self,
        limit: usize,
        account: &MemoryAccount,
    ) -> Result<ReceivedPayload, UpstreamFailure> {
        let mut buffer = ChargedBuffer::new(account, TransitDirection::Reply);
        let mut total = self.decoded.size_hint().lower().try_into().unwrap_or(usize::MAX);
        let mut chunk = Bytes::new();
        loop {
            if total > limit {
                return Err(UpstreamFailure::too_large(limit));
            }
            buffer.reserve(total + self.decoder_size).await?;
            buffer.push(chunk);
            let Some(next) = self.next_chunk().await.transpose()? else { break };
            total = buffer.size() + next.len();
            chunk = next;
        }
        let (bytes, memory) = buffer.finish();
        Ok(ReceivedPayload { bytes, memory })
    }
}
