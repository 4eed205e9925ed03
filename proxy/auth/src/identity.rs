//! A caller, and how far their credential goes.

use std::time::{Duration, SystemTime};

use wyegate_policy::Caller;
use wyegate_store::{Key, Nonce, Purpose, Store};

/// How soon an open stream notices that its token has been revoked.
const RECHECK: Duration = Duration::from_secs(2);

/// What a credential proves.
#[derive(Debug)]
pub struct Identity {
    /// Who is calling.
    pub caller: Caller,
    pub(crate) expires: Option<SystemTime>,
    /// The only endpoints that it is for; `None` for all of the tenant's.
    pub(crate) endpoints: Option<Vec<String>>,
    /// The sign-in whose revocation ends it.
    pub(crate) sign_in: Option<Nonce>,
}

impl Identity {
    /// One that is good everywhere in its tenant, until it is taken out of the configuration.
    pub(crate) fn lasting(caller: Caller) -> Self {
        Self { caller, expires: None, endpoints: None, sign_in: None }
    }

    /// A caller whom another replica has authenticated for the request that it passes on.
    pub fn vouched(caller: Caller) -> Self {
        Self::lasting(caller)
    }

    /// A token for `/mcp` is good at the narrower endpoints too, and not the other way round.
    pub(crate) fn reaches(&self, endpoint: &str) -> bool {
        self.endpoints
            .as_ref()
            .is_none_or(|own| own.iter().any(|own| own.is_empty() || own == endpoint))
    }

    /// Whether it has neither expired nor been revoked.
    pub fn holds(&self, store: &Store) -> bool {
        let is_revoked = |token| {
            store
                .marked(Key { user: &self.caller.user, purpose: Purpose::AccessToken, token })
                .is_some()
        };
        self.expires.is_none_or(|expires| SystemTime::now() < expires)
            && !self.sign_in.is_some_and(is_revoked)
    }

    /// Resolves when it no longer holds.
    pub async fn lapsed(&self, store: &Store) {
        let Some(expires) = self.expires else { return std::future::pending().await };
        while self.holds(store) {
            let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
            tokio::time::sleep(if self.sign_in.is_some() { left.min(RECHECK) } else { left }).await;
        }
    }
}

/// A `NumericDate`. One too far off to count to is as good as that limit.
pub(crate) fn time(seconds: f64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.min(1e11) as u64)
}
