//! Every tenant, and what they share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use indexmap::IndexMap;
use secrecy::ExposeSecret;
use wyegate_auth::Context;
use wyegate_config::{Bounds, Config};
use wyegate_store::{CryptoFailed, Sealer, Store};
use wyegate_upstream::{Supervisor, Upstream};

use crate::Tenant;
use crate::parked::Parked;

/// Ended sessions, and used request states, that are remembered for one user.
const RECORDS_PER_USER: usize = 250_000;
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// The proxy, less its front door.
pub struct Gateway {
    tenants: IndexMap<String, Arc<Tenant>>,
    by_host: HashMap<String, Arc<Tenant>>,
    fallback: Option<Arc<Tenant>>,
    services: Arc<Services>,
}

/// What every request may need, whatever its tenant.
pub struct Services {
    /// The configured caps and deadlines.
    pub bounds: Bounds,
    /// The sealer and the stores.
    pub state: Arc<Context>,
    pub(crate) supervisor: Arc<Supervisor>,
    pub(crate) parked: Parked,
}

/// Why a valid configuration cannot be served.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// No sealing key could be prepared.
    #[error(transparent)]
    Crypto(#[from] CryptoFailed),
    /// TLS towards an upstream or a provider could not be set up.
    #[error("`{name}` cannot use its certificate authorities: {cause}")]
    Tls {
        /// The upstream, or the provider's tenant.
        name: String,
        /// What the TLS library said.
        cause: String,
    },
}

impl Services {
    /// A revocation that could not be written at the time must not be lost with the process.
    async fn flush(&self) {
        if let Err(error) = self.state.records.flush().await {
            tracing::error!(cause = error.to_string(), "cannot save the state");
        }
    }
}

impl Gateway {
    /// Takes the tenants out of `config`. It connects to nothing until it is started.
    pub fn new(config: &mut Config) -> Result<Self, StartError> {
        let sealer = Sealer::new(config.seal_keys.iter().map(ExposeSecret::expose_secret))?;
        let services = Arc::new(Services {
            bounds: config.bounds,
            state: Arc::new(Context::new(
                sealer,
                Store::new(RECORDS_PER_USER),
                config.outbound.clone(),
            )),
            supervisor: Arc::new(Supervisor::new(config.bounds, config.outbound.clone())),
            parked: Parked::default(),
        });
        let (mut tenants, mut by_host) = (IndexMap::new(), HashMap::new());
        let addresses: Vec<_> =
            config.tenants.iter().map(|tenant| config.addresses(tenant)).collect();
        for (settings, addresses) in config.tenants.drain(..).zip(addresses) {
            let hosts = settings.hosts.clone();
            let tenant = Arc::new(Tenant::new(settings, addresses, &services)?);
            by_host.extend(hosts.into_iter().map(|host| (host, tenant.clone())));
            tenants.insert(tenant.name().to_owned(), tenant);
        }
        let fallback = match &config.default_tenant {
            Some(name) => tenants.get(name).cloned(),
            None => tenants.values().next().filter(|_| tenants.len() == 1).cloned(),
        };
        Ok(Self { tenants, by_host, fallback, services })
    }

    /// Starts every upstream's first try and fetches the providers' keys, in the background.
    pub fn start(&self) {
        self.upstreams().for_each(Upstream::start);
        self.tenants().for_each(|tenant| tenant.authenticator().start());
        let services = Arc::downgrade(&self.services);
        tokio::spawn(async move {
            while let Some(services) = services.upgrade() {
                services.state.store.sweep();
                services.flush().await;
                drop(services);
                tokio::time::sleep(SWEEP_EVERY).await;
            }
        });
    }

    /// Ends every link and child.
    pub async fn stop(&self) {
        self.services.flush().await;
        self.services.supervisor.stop().await;
    }

    /// Whether every upstream has had its first try.
    pub fn is_ready(&self) -> bool {
        self.upstreams().all(|upstream| upstream.is_tried())
    }

    /// Waits until that is so.
    pub async fn ready(&self) {
        join_all(self.upstreams().map(|upstream| upstream.tried())).await;
    }

    /// What the tenants share.
    pub fn services(&self) -> &Services {
        &self.services
    }

    /// The tenants, in the order of the file.
    pub fn tenants(&self) -> impl ExactSizeIterator<Item = &Arc<Tenant>> {
        self.tenants.values()
    }

    /// The tenant at `/t/{name}`.
    pub fn tenant(&self, name: &str) -> Option<&Arc<Tenant>> {
        self.tenants.get(name)
    }

    /// The tenant at `/mcp`: the one with this host, else the only one, else the default.
    pub fn tenant_at(&self, host: &str) -> Option<&Arc<Tenant>> {
        self.by_host.get(host).or(self.fallback.as_ref())
    }

    /// Every host that a tenant has.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.by_host.keys().map(String::as_str)
    }

    fn upstreams(&self) -> impl Iterator<Item = &Arc<Upstream>> {
        self.tenants().flat_map(|tenant| tenant.upstreams())
    }
}
