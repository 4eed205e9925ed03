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

use crate::fleet::Replica;
use crate::parked::Parked;
use crate::{Tenant, input};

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
    /// With Redis.
    pub(crate) fleet: Option<Arc<Replica>>,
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
        /// The upstream or model, or the provider's tenant.
        name: String,
        /// What the TLS library said.
        cause: String,
    },
}

impl Services {
    /// A revocation that could not be written at the time must not be lost with the process.
    async fn flush(&self) {
        if let Err(error) = self.state.store.flush().await {
            tracing::error!(cause = error.to_string(), "cannot save the state");
        }
    }
}

impl Gateway {
    /// Takes the tenants out of `config`. It connects to nothing until it is started.
    pub fn new(config: &mut Config) -> Result<Self, StartError> {
        let sealer =
            Arc::new(Sealer::new(config.seal_keys.iter().map(ExposeSecret::expose_secret))?);
        let store = match config.redis.clone() {
            Some(redis) => Store::in_redis(RECORDS_PER_USER, redis, sealer.clone())?,
            None => Store::in_process(RECORDS_PER_USER),
        };
        let supervisor = Arc::new(Supervisor::new(config.bounds, config.outbound.clone()));
        let services = Arc::new(Services {
            bounds: config.bounds,
            fleet: store.fleet().map(|fleet| Replica::new(fleet.clone(), supervisor.clone())),
            state: Arc::new(Context::new(sealer, store, config.outbound.clone())),
            supervisor,
            parked: Parked::new(&config.bounds),
        });
        let (mut tenants, mut by_host) = (IndexMap::new(), HashMap::new());
        let addresses: Vec<_> =
            config.tenants.iter().map(|tenant| config.addresses(tenant)).collect();
        for (settings, addresses) in config.tenants.drain(..).zip(addresses) {
            let hosts = settings.hosts.clone();
            let tenant = Arc::new(Tenant::new(settings, addresses, &config.outbound, &services)?);
            by_host.extend(hosts.into_iter().map(|host| (host, tenant.clone())));
            tenants.insert(tenant.name().to_owned(), tenant);
        }
        let fallback = match &config.default_tenant {
            Some(name) => tenants.get(name).cloned(),
            None => tenants.values().next().filter(|_| tenants.len() == 1).cloned(),
        };
        Ok(Self { tenants, by_host, fallback, services })
    }

    /// Joins the fleet, starts every upstream's first try and fetches the providers' keys, all in
    /// the background.
    pub fn start(self: &Arc<Self>) {
        self.services.fleet.iter().for_each(|fleet| fleet.start(self));
        self.services.state.store.start(self.tenants.keys().cloned().collect());
        self.tenants().filter(|tenant| !tenant.models.is_empty()).for_each(input::serve_strays);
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

    /// Leaves new calls on stateful links to the other replicas. Those under way go on.
    pub async fn hand_over(&self) {
        if let Some(fleet) = &self.services.fleet {
            fleet.hand_over().await;
        }
    }

    /// Waits, after that, for the calls whose clients are at other replicas.
    pub async fn drained(&self) {
        if let Some(fleet) = &self.services.fleet {
            fleet.calls.wait().await;
        }
    }

    /// Leaves the fleet, and ends every link and child.
    pub async fn stop(&self) {
        self.services.flush().await;
        tokio::join!(self.services.state.store.stop(), self.services.supervisor.stop());
    }

    /// Whether Redis and every upstream have had their first try.
    pub fn is_ready(&self) -> bool {
        self.services.state.store.is_tried() && self.upstreams().all(|upstream| upstream.is_tried())
    }

    /// Waits until that is so.
    pub async fn ready(&self) {
        self.services.state.store.tried().await;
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
