//! One tenant: its callers, its policy and its endpoints.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::Instant;
use wyegate_auth::{Authenticator, Identity};
use wyegate_config::{Addresses, Outbound};
use wyegate_model::Model;
use wyegate_policy::{Limit, Policy, Target, UpstreamId, UserId};
use wyegate_store::Nonce;
use wyegate_upstream::{Hub, Tenancy, Upstream};

use crate::endpoint::Endpoint;
use crate::{Services, StartError, Visit};

/// A snapshot of a tenant's configuration. A request keeps one from start to end.
pub struct Tenant {
    name: String,
    addresses: Addresses,
    authenticator: Authenticator,
    pub(crate) policy: Policy,
    pub(crate) limits: Vec<Limit>,
    pub(crate) models: Vec<Model>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) services: Arc<Services>,
    pub(crate) created: Instant,
    merged: Arc<Endpoint>,
    single: HashMap<String, (UpstreamId, Arc<Endpoint>)>,
}

impl Tenant {
    pub(crate) fn new(
        settings: wyegate_config::Tenant,
        addresses: Addresses,
        outbound: &Outbound,
        services: &Arc<Services>,
    ) -> Result<Self, StartError> {
        let authenticator =
            Authenticator::new(&settings.name, settings.auth, &addresses, &services.state)
                .map_err(|error| StartError::Tls {
                    name: settings.name.clone(),
                    cause: error.to_string(),
                })?;
        let policy =
            Policy::new(settings.upstreams.iter().map(|upstream| upstream.rules.clone()).collect());
        let hub = Arc::new(Hub::default());
        let tenancy = Tenancy {
            name: &settings.name,
            anonymous: authenticator.anonymous(),
            hub: &hub,
            supervisor: &services.supervisor,
        };
        let (mut upstreams, mut single) = (Vec::new(), HashMap::new());
        for (index, entry) in settings.upstreams.into_iter().enumerate() {
            let name = entry.name.clone();
            let upstream = Upstream::new(UpstreamId(index), entry, &tenancy).map_err(|error| {
                StartError::Tls { name: name.clone(), cause: error.to_string() }
            })?;
            let endpoint = Endpoint::single(upstream.clone(), settings.naming.clone());
            single.insert(name, (upstream.id(), Arc::new(endpoint)));
            upstreams.push(upstream);
        }
        let models = settings.models.into_iter().map(|model| {
            let name = model.name.clone();
            Model::new(model, outbound)
                .map_err(|error| StartError::Tls { name, cause: error.to_string() })
        });
        Ok(Self {
            name: settings.name,
            addresses,
            authenticator,
            policy,
            limits: settings.limits,
            models: models.collect::<Result<_, _>>()?,
            hub,
            services: services.clone(),
            created: Instant::now(),
            merged: Arc::new(Endpoint::merged(upstreams, settings.naming)),
            single,
        })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its enabled upstreams, in the order of the file.
    pub fn upstreams(&self) -> &[Arc<Upstream>] {
        &self.merged.upstreams
    }

    pub(crate) fn upstream(&self, name: &str) -> Option<&Arc<Upstream>> {
        self.single.get(name)?.1.upstreams.first()
    }

    /// Ends the children and upstream sessions that a session had to itself.
    pub fn end_session(&self, user: &UserId, session: Nonce) {
        self.upstreams().iter().for_each(|upstream| upstream.end_session(user, session));
    }

    /// Notes that the roots of a session's client have changed.
    pub fn roots_changed(&self, user: &UserId, session: Nonce) {
        self.upstreams().iter().for_each(|upstream| upstream.roots_changed(user, session));
    }

    /// Where its clients find it.
    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// Recognises its callers.
    pub fn authenticator(&self) -> &Authenticator {
        &self.authenticator
    }

    /// Lets a caller in at `/mcp`, or at `/mcp/{name}` if that exists for them.
    pub fn visit(self: &Arc<Self>, identity: Arc<Identity>, name: Option<&str>) -> Option<Visit> {
        let endpoint = match name {
            None => &self.merged,
            Some(name) => {
                let (upstream, endpoint) = self.single.get(name)?;
                self.policy.authorize(&identity.caller, *upstream, Target::Upstream).ok()?;
                endpoint
            }
        };
        Some(Visit { tenant: self.clone(), endpoint: endpoint.clone(), identity, session: None })
    }
}
