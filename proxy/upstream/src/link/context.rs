//! What a link's connections share, and what they do with the notifications that belong to no call.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use wyegate_credential::UpstreamTokenCache;
use wyegate_store::MemoryAccount;
use wyegate_store::OpaqueId;
use wyegate_wire::{
    ListChangeTopic, MalformedMessage, MessageOrBatch, RpcNotification, SecretSet, method,
};

use super::activity::LinkActivity;
use crate::notify::subscribers::ResourceSubscribers;
use crate::redact::parse_without;
use crate::shared::UpstreamSettingsAndServices;
use crate::transport::credentials::LinkCredentials;
use crate::{LastCallOnLink, LinkOwner, UpstreamNotification};

/// The part of a link that outlives its connections, and that they report to.
pub(crate) struct LinkSharedState {
    pub(crate) shared: Arc<UpstreamSettingsAndServices>,
    /// `None` if the link is shared. A message on it that names no request can then be given to
    /// nobody.
    pub(crate) owner: Option<LinkOwner>,
    /// Whether this is the proxy's own link, or the link that reads an account's catalog. Every
    /// replica has its own of those.
    pub(crate) reads_catalog: bool,
    pub(crate) credentials: Option<Arc<LinkCredentials>>,
    /// Charged for what the link reads, unless that is known to be one call's reply.
    pub(crate) memory: Arc<MemoryAccount>,
    pub(crate) subscribers: ResourceSubscribers,
    pub(crate) activity: LinkActivity,
    /// The link's latest call, which is kept only if the upstream has a fallback model.
    pub(crate) last_call: Mutex<Option<LastCallOnLink>>,
    work: Mutex<PendingLinkMaintenance>,
    has_work: Notify,
}

/// Work for the link's driver. It is a set of flags, so that a flood of notifications is one piece
/// of work.
#[derive(Default)]
pub(crate) struct PendingLinkMaintenance {
    /// The topics on which the upstream announced a change.
    pub(crate) announced: Vec<ListChangeTopic>,
    /// All lists must be fetched again, because an announcement may have been missed.
    pub(crate) refresh: bool,
    /// The upstream may be gone, and must be probed.
    pub(crate) probe: bool,
    /// The set of subscribed resources has changed.
    pub(crate) resubscribe: bool,
}

impl LinkSharedState {
    /// Without `credentials` of another link's, the link gets its own.
    pub(crate) fn new(
        shared: Arc<UpstreamSettingsAndServices>,
        owner: Option<LinkOwner>,
        reads_catalog: bool,
        credentials: Option<Arc<LinkCredentials>>,
    ) -> Self {
        let user = owner.as_ref().map(|owner| &owner.user);
        Self {
            credentials: credentials.or_else(|| shared.credentials.for_link(user)),
            memory: shared.memory_account(user),
            reads_catalog,
            shared,
            owner,
            subscribers: ResourceSubscribers::default(),
            activity: LinkActivity::new(),
            last_call: Mutex::default(),
            work: Mutex::default(),
            has_work: Notify::new(),
        }
    }

    /// Reads what the upstream has said, with its credentials redacted. Every message passes here.
    pub(crate) fn parse(&self, bytes: Bytes) -> Result<MessageOrBatch, MalformedMessage> {
        let tokens = self.recent_tokens();
        let sets = [self.shared.redactor.credentials(), tokens.as_deref()];
        parse_without(sets, bytes, self.shared.bounds().nesting)
    }

    /// Whether `bytes` have one of the upstream's credentials or the link's tokens in them.
    pub(crate) fn holds_credential(&self, bytes: &[u8]) -> bool {
        let tokens = self.recent_tokens();
        let mut sets =
            [self.shared.redactor.credentials(), tokens.as_deref()].into_iter().flatten();
        sets.any(|set| {
            set.may_be_in(bytes) && set.redact(&String::from_utf8_lossy(bytes)).is_some()
        })
    }

    /// `text` without the upstream's credentials and the link's tokens.
    pub(crate) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let tokens = self.recent_tokens();
        let sets = [self.shared.redactor.credentials(), tokens.as_deref()].into_iter().flatten();
        sets.fold(text.into(), |text, set| set.redact(&text).map_or(text, Cow::Owned))
    }

    /// The start of output that is not a message, redacted for a log.
    pub(crate) fn excerpt(&self, output: &[u8]) -> String {
        self.shared.redactor.excerpt_without(self.recent_tokens().as_deref(), output)
    }

    /// The id of the account whose token the link has.
    pub(crate) fn account_id(&self) -> Option<OpaqueId> {
        self.tokens()?.account_id()
    }

    /// The link's token cache, if the upstream takes tokens.
    pub(crate) fn tokens(&self) -> Option<&Arc<UpstreamTokenCache>> {
        self.credentials.as_ref()?.tokens.as_ref()
    }

    fn recent_tokens(&self) -> Option<Arc<SecretSet>> {
        self.credentials.as_ref()?.recent_tokens()
    }

    /// Acts on a notification that belongs to no call.
    pub(crate) fn handle_notification(&self, RpcNotification { method, params }: RpcNotification) {
        match (ListChangeTopic::of(&method), &*method) {
            (Some(topic), _) => self.schedule_fetch(topic),
            (_, method::RESOURCE_UPDATED) => self.subscribers.notify(self.shared.id, &params),
            (_, method::LOG) => {
                self.notify_owner(UpstreamNotification::Log(self.shared.redactor.object(params)))
            }
            (_, method::ELICITATION_COMPLETE) => {
                self.notify_owner(UpstreamNotification::ElicitationComplete(params))
            }
            _ => {}
        }
    }

    fn schedule_fetch(&self, topic: ListChangeTopic) {
        self.schedule(|work| {
            if !work.announced.contains(&topic) {
                work.announced.push(topic);
            }
        });
    }

    fn notify_owner(&self, notification: UpstreamNotification) {
        if let Some(owner) = &self.owner {
            self.shared.notify_owner(owner, notification);
        }
    }

    /// Sets flags of work, and wakes the link's driver.
    pub(crate) fn schedule(&self, set: impl FnOnce(&mut PendingLinkMaintenance)) {
        set(&mut self.work.lock());
        self.has_work.notify_one();
    }

    /// Waits until work has been scheduled, and takes it all.
    pub(crate) async fn next_work(&self) -> PendingLinkMaintenance {
        self.has_work.notified().await;
        std::mem::take(&mut self.work.lock())
    }
}
