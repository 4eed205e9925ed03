//! The parts of one upstream that never change: its settings, its credentials and its tenant.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use wyegate_config::{BoundsConfig, LinkIsolation};
use wyegate_credential::{IdentityInjector, TokenBroker, UpstreamTokenSource, UserSecretVault};
use wyegate_net::TlsError;
use wyegate_policy::UserId;
use wyegate_store::{CryptoError, TenantCapacityShare};
use wyegate_store::{MemoryAccount, ProcessWideServices};
use wyegate_wire::{DeclaredCapabilities, InputRequestKind, Json, ListChangeTopic};

use crate::notify::replica::CrossReplicaUpstreamEvent;
use crate::process::ChildStderrTail;
use crate::protocol::quirks::ObservedUpstreamQuirks;
use crate::redact::Redactor;
use crate::transport::credentials::UpstreamCredentials;
use crate::{
    CrossReplicaUpstreamNotice, LinkOwner, NotificationHub, UpstreamId, UpstreamNotification,
    UpstreamSupervisor,
};

/// A client that is notified of a change lists at once, on any replica. This delay gives the other
/// replicas time to fetch the new lists first.
const LIST_CHANGE_DELAY: Duration = Duration::from_millis(300);

/// What an upstream takes from the tenant that it belongs to.
pub struct UpstreamTenantContext<'a> {
    /// The tenant's name.
    pub name: &'a str,
    /// The tenant's URL.
    pub base_url: &'a str,
    /// The tenant's only user, if it has no `auth`.
    pub anonymous: Option<&'a UserId>,
    /// Where the tenant's clients listen for notifications.
    pub hub: &'a Arc<NotificationHub>,
    /// The supervisor, which all tenants share.
    pub supervisor: &'a Arc<UpstreamSupervisor>,
    /// The tenant's share of `bounds.children`.
    pub child_share: &'a Arc<TenantCapacityShare>,
    /// The store and the keys, which all tenants share.
    pub shared_state: &'a Arc<ProcessWideServices>,
}

/// Why an upstream with valid settings cannot be set up.
#[derive(Debug, thiserror::Error)]
pub enum UpstreamSetupError {
    /// Its certificate authorities or its client certificate cannot be used.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// No signing key could be prepared.
    #[error(transparent)]
    Crypto(#[from] CryptoError),
    /// It is of a kind that runs in the proxy, and no server was passed for it.
    #[error("the proxy has no server for this kind of upstream")]
    NoServer,
}

/// An upstream's settings and surroundings, shared by everything that talks to it.
pub(crate) struct UpstreamSettingsAndServices {
    pub(crate) id: UpstreamId,
    pub(crate) tenant: String,
    pub(crate) settings: wyegate_config::UpstreamConfig,
    /// Whether each user has a token of their own, and so a link and a catalog of their own.
    pub(crate) has_per_user_tokens: bool,
    /// Lets the proxy recognise its own requests. All its replicas have the same value, and no
    /// other proxy does.
    pub(crate) loop_marker: String,
    pub(crate) redactor: Redactor,
    pub(crate) stderr: ChildStderrTail,
    pub(crate) quirks: ObservedUpstreamQuirks,
    pub(crate) credentials: UpstreamCredentials,
    pub(crate) hub: Arc<NotificationHub>,
    pub(crate) supervisor: Arc<UpstreamSupervisor>,
    /// The tenant's share of children, under `bounds.children`.
    pub(crate) child_share: Arc<TenantCapacityShare>,
    /// The bytes of memory that one of the upstream's children takes to start, or 0 if unknown.
    pub(crate) child_size: AtomicU64,
    /// Whether the tenant has `auth`, and so may have more than one user.
    pub(crate) has_auth: bool,
    /// Cancelling it ends every link of the upstream.
    pub(crate) ended: CancellationToken,
}

impl UpstreamSettingsAndServices {
    pub(crate) fn new(
        settings: wyegate_config::UpstreamConfig,
        tenant: &UpstreamTenantContext,
    ) -> Result<Self, UpstreamSetupError> {
        let has_per_user_tokens = settings.has_per_user_tokens();
        let (name, state) = (&settings.name, tenant.shared_state);
        let (broker, identity) = match settings.remote() {
            Some(remote) => (
                TokenBroker::new(tenant.name, name, remote, state)?,
                IdentityInjector::new(tenant.name, tenant.base_url, remote, &state.sealer)?,
            ),
            None => (None, None),
        };
        let vault =
            settings.user_secret().map(|it| UserSecretVault::new(tenant.name, name, it, state));
        let source =
            broker.map(UpstreamTokenSource::OAuth).or(vault.map(UpstreamTokenSource::UserSecret));
        let jwt_prefix = identity.as_ref().and_then(IdentityInjector::jwt_prefix);
        let credentials = UpstreamCredentials::new(source, identity, has_per_user_tokens);
        Ok(Self {
            id: tenant.hub.id_of(&settings.name),
            tenant: tenant.name.to_owned(),
            has_per_user_tokens,
            loop_marker: loop_marker(tenant, &settings.name),
            redactor: Redactor::new(&settings, jwt_prefix),
            stderr: ChildStderrTail::default(),
            quirks: ObservedUpstreamQuirks::default(),
            credentials,
            hub: tenant.hub.clone(),
            supervisor: tenant.supervisor.clone(),
            child_share: tenant.child_share.clone(),
            child_size: AtomicU64::new(0),
            has_auth: tenant.anonymous.is_none(),
            ended: tenant.supervisor.stopping.child_token(),
            settings,
        })
    }

    /// An account for messages that are read for `user`. Messages that belong to no user have a
    /// share of their own for each upstream.
    pub(crate) fn memory_account(&self, user: Option<&UserId>) -> Arc<MemoryAccount> {
        let own = || UserId::new(&self.tenant, "", &format!("upstream {}", self.settings.name));
        MemoryAccount::new(&self.supervisor.memory, &user.cloned().unwrap_or_else(own))
    }

    pub(crate) fn bounds(&self) -> &BoundsConfig {
        self.supervisor.bounds()
    }

    /// Whether the link of `owner` reads the catalog of its user's account.
    pub(crate) fn reads_account_catalog(&self, owner: &LinkOwner) -> bool {
        self.has_per_user_tokens
            && (self.settings.isolation.is_some() || !owner.is_for_one_session())
    }

    /// How long a client has to answer an input request of this kind.
    pub(crate) fn input_timeout(&self, kind: InputRequestKind) -> Duration {
        self.settings.input_timeout(kind).unwrap_or(self.bounds().input_timeout)
    }

    /// A client's capabilities, without the kinds of input that the operator does not let clients
    /// give this upstream.
    pub(crate) fn allowed_capabilities(
        &self,
        mut capabilities: DeclaredCapabilities,
    ) -> DeclaredCapabilities {
        for kind in InputRequestKind::ALL {
            if !self.settings.accepts_client_input(kind) {
                capabilities.remove(kind);
            }
        }
        capabilities
    }

    /// The capabilities that the upstream is shown for a client: its allowed ones, and sampling if
    /// a fallback model can answer that.
    pub(crate) fn declared_capabilities(&self, allowed: &DeclaredCapabilities) -> Json {
        match self.settings.fallback_model() {
            Some(_) => allowed.clone().with_sampling().to_json(),
            None => allowed.to_json(),
        }
    }

    /// The kinds of input that a legacy handshake declares. The session outlasts any one client, so
    /// they cannot follow a client's.
    pub(crate) fn legacy_capabilities(&self) -> DeclaredCapabilities {
        let allowed = self.allowed_capabilities(DeclaredCapabilities::all_inputs());
        match (self.settings.isolation, self.settings.fallback_model()) {
            (Some(LinkIsolation::Shared), _) => DeclaredCapabilities::default(),
            (_, Some(_)) => allowed.with_sampling(),
            (_, None) => allowed,
        }
    }

    /// Notifies the clients of `owner`, or with `None` all clients, that these lists have changed.
    pub(crate) fn notify_list_changes(
        &self,
        owner: Option<&LinkOwner>,
        topics: Vec<ListChangeTopic>,
    ) {
        if topics.is_empty() || !self.hub.has_listeners() {
            return;
        }
        let (hub, id, owner) = (self.hub.clone(), self.id, owner.cloned());
        let notify = move || {
            for topic in topics {
                hub.notify(owner.as_ref(), id, &UpstreamNotification::ListChanged(topic));
            }
        };
        if !self.supervisor.has_other_replicas() {
            return notify();
        }
        tokio::spawn(async {
            tokio::time::sleep(LIST_CHANGE_DELAY).await;
            notify();
        });
    }

    /// Passes a notification to the clients of `owner`, on every replica.
    pub(crate) fn notify_owner(&self, owner: &LinkOwner, notification: UpstreamNotification) {
        self.hub.notify(Some(owner), self.id, &notification);
        self.notify_replicas(CrossReplicaUpstreamEvent::Notification(owner.clone(), notification));
    }

    /// Queues `event` for the other replicas, if there are any.
    pub(crate) fn notify_replicas(&self, event: CrossReplicaUpstreamEvent) {
        if self.supervisor.has_other_replicas() && !event.is_too_large() {
            let (tenant, upstream) = (self.tenant.clone(), self.settings.name.clone());
            _ = self.supervisor.to_replicas.send(Arc::new(CrossReplicaUpstreamNotice {
                tenant,
                upstream,
                event,
            }));
        }
    }
}

fn loop_marker(tenant: &UpstreamTenantContext, upstream: &str) -> String {
    let usage = format!("mark {} {upstream}", tenant.name);
    let secret = tenant.shared_state.sealer.derive_secrets(&usage).next();
    secret.map(|secret| hex::encode(&secret.as_ref()[..16])).unwrap_or_default()
}
