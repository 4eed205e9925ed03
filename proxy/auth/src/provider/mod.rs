//! What is known of an identity provider: its endpoints and its keys.

mod discovery;
mod keys;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use wyegate_net::Fetcher;

pub(crate) use self::discovery::{Metadata, fetch_json};
pub(crate) use self::keys::explain;
use self::keys::{Keys, Rejected};
use crate::Unauthenticated;
use crate::claims::Claims;

/// However many tokens name unknown keys, the provider is asked no more often.
const SHORTEST_GAP: Duration = Duration::from_secs(4);
/// So that a key which the provider withdraws stops being believed.
const REFRESH: Duration = Duration::from_secs(300);

/// A provider's metadata and keys. The last good ones are kept through any outage.
pub(crate) struct Provider {
    pub(crate) settings: wyegate_config::Provider,
    pub(crate) fetcher: Fetcher,
    tenant: String,
    /// With `jwks_url`, nothing else may need discovery.
    discovers: bool,
    metadata: ArcSwapOption<Metadata>,
    keys: ArcSwapOption<Keys>,
    last_try: Arc<Mutex<LastTry>>,
}

#[derive(Default)]
struct LastTry {
    at: Option<Instant>,
    failure: String,
}

impl Provider {
    pub(crate) fn new(
        tenant: &str,
        settings: wyegate_config::Provider,
        needs_endpoints: bool,
        fetcher: Fetcher,
    ) -> Arc<Self> {
        Arc::new(Self {
            discovers: needs_endpoints || settings.jwks_url.is_none(),
            settings,
            fetcher,
            tenant: tenant.to_owned(),
            metadata: ArcSwapOption::empty(),
            keys: ArcSwapOption::empty(),
            last_try: Arc::default(),
        })
    }

    /// Fetches now, and then from time to time for as long as the provider is in use.
    pub(crate) fn start(self: &Arc<Self>) {
        let provider = Arc::downgrade(self);
        tokio::spawn(async move {
            while let Some(provider) = provider.upgrade() {
                provider.refresh().await;
                drop(provider);
                sleep(REFRESH).await;
            }
        });
    }

    pub(crate) async fn metadata(self: &Arc<Self>) -> Result<Arc<Metadata>, Unauthenticated> {
        if let Some(metadata) = self.metadata.load_full() {
            return Ok(metadata);
        }
        let failure = self.refresh().await;
        self.metadata.load_full().ok_or(Unauthenticated::Unavailable(failure))
    }

    /// The claims of a JWT that this provider signed, that has an audience and is valid now.
    pub(crate) async fn verify(self: &Arc<Self>, token: &str) -> Result<Claims, Unauthenticated> {
        let verify = || self.keys.load_full().map(|keys| keys.verify(token, &self.settings));
        match verify() {
            Some(Ok(claims)) => return Ok(claims),
            Some(Err(Rejected::Outright(cause))) => return Err(Unauthenticated::Invalid(cause)),
            Some(Err(Rejected::ByTheseKeys(_))) | None => {}
        }
        let failure = self.refresh().await;
        verify().ok_or(Unauthenticated::Unavailable(failure))?.map_err(|rejected| match rejected {
            Rejected::Outright(cause) | Rejected::ByTheseKeys(cause) => {
                Unauthenticated::Invalid(cause)
            }
        })
    }

    /// Fetches again unless that has just been done, and returns what went wrong last.
    async fn refresh(self: &Arc<Self>) -> String {
        let mut last = self.last_try.clone().lock_owned().await;
        if last.at.is_some_and(|at| at.elapsed() < SHORTEST_GAP) {
            return last.failure.clone();
        }
        let provider = self.clone();
        // A task, or a caller who hangs up could abort every fetch.
        let fetch = tokio::spawn(async move {
            let failure = provider.fetch().await.err().inspect(|cause| {
                let (tenant, issuer) = (&provider.tenant, &provider.settings.issuer);
                tracing::warn!(
                    tenant,
                    issuer,
                    cause,
                    "cannot fetch the provider's metadata or keys"
                );
            });
            *last = LastTry { at: Some(Instant::now()), failure: failure.unwrap_or_default() };
            last.failure.clone()
        });
        fetch.await.unwrap_or_default()
    }

    async fn fetch(&self) -> Result<(), String> {
        let discovered = match self.discovers {
            true => Metadata::discover(&self.settings.issuer, &self.fetcher)
                .await
                .map(|found| self.metadata.store(Some(found.into()))),
            false => Ok(()),
        };
        let url =
            self.settings.jwks_url.clone().or_else(|| self.metadata.load_full()?.jwks_uri.clone());
        // A provider of only opaque tokens may have no keys.
        let keys = match url {
            Some(url) => Keys::fetch(&url, &self.fetcher).await?,
            None => discovered.clone().map(|()| Keys::default())?,
        };
        self.keys.store(Some(Arc::new(keys)));
        discovered
    }
}
