//! Tokens that work once.

use std::time::Duration;

use super::{Redis, millis};
use crate::{Key, Name, StoreError};

impl Redis {
    pub(crate) async fn claim(
        &self,
        key: Key<'_>,
        ttl: Duration,
        quota: usize,
    ) -> Result<bool, StoreError> {
        self.was_unused(key, &[millis(ttl), quota as u64]).await
    }

    pub(crate) async fn is_claimed(&self, key: Key<'_>) -> Result<bool, StoreError> {
        Ok(!self.was_unused(key, &[]).await?)
    }

    pub(crate) async fn release(&self, key: Key<'_>) -> Result<(), StoreError> {
        self.ask(redis::cmd("ZREM").arg(self.claims(key)).arg(key.token.to_string())).await
    }

    async fn was_unused(&self, key: Key<'_>, terms: &[u64]) -> Result<bool, StoreError> {
        let script = script!("claim.lua");
        match self
            .run(script, script.on(&[self.claims(key)]).arg(key.token.to_string()).arg(terms))
            .await?
        {
            -1 => Err(StoreError::Full),
            unused => Ok(unused == 1),
        }
    }

    fn claims(&self, key: Key<'_>) -> String {
        let name = Name::of(key.user.parts().into_iter().chain([key.purpose.label()]));
        self.key(key.user.tenant(), "claims", name)
    }
}
