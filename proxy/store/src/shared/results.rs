//! Cached results, sealed, and bounded in bytes for each tenant: Redis is not to evict anything.

use std::time::{Duration, SystemTime};

use redis::Cmd;

use super::{Script, millis};
use crate::{Fleet, Name, Purpose, StoreError};

impl Fleet {
    /// A result that has not expired, and its remaining time.
    pub async fn result(
        &self,
        tenant: &str,
        name: Name,
    ) -> Result<Option<(Vec<u8>, Duration)>, StoreError> {
        let (script, invocation) = self.on_results(tenant, name);
        let found: Option<(Vec<u8>, u64)> = self.redis.run(script, &invocation).await?;
        Ok(found.and_then(|(sealed, left)| {
            let opened = self.sealer.open(
                Purpose::Result,
                &[tenant, &name.to_string()],
                &sealed,
                SystemTime::now(),
            )?;
            Some((opened.payload, Duration::from_millis(left).min(opened.remaining)))
        }))
    }

    /// Keeps a result for `ttl`, among at most `room` bytes of the tenant's.
    pub async fn keep_result(
        &self,
        tenant: &str,
        name: Name,
        result: &[u8],
        ttl: Duration,
        room: usize,
    ) -> Result<(), StoreError> {
        let sealed =
            self.sealer.seal_for(Purpose::Result, &[tenant, &name.to_string()], result, ttl)?;
        let (script, mut invocation) = self.on_results(tenant, name);
        self.redis.run(script, invocation.arg(sealed.token).arg(millis(ttl)).arg(room)).await
    }

    fn on_results(&self, tenant: &str, name: Name) -> (&'static Script, Cmd) {
        let script = script!("results.lua");
        let mut invocation =
            script.on(&["values", "expiries"].map(|part| self.redis.key(tenant, "cache", part)));
        invocation.arg(name.to_string());
        (script, invocation)
    }
}
