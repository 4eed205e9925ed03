//! A client's request with its `_meta` opened.

use http::HeaderMap;
use wyegate_upstream::{Call, Client};
use wyegate_wire::{CallKind, Json, Message, Object, Request, RpcError, Text, meta, method};

/// The parameters that the proxy routes on, judges or rewrites.
const PARAMS: [&str; 9] = [
    "name",
    "uri",
    "ref",
    "arguments",
    meta::META,
    "task",
    "taskId",
    "requestState",
    "inputResponses",
];
/// The keys of `_meta` that concern only the hop between the client and the proxy.
const OWN_HOP: [&str; 5] = [
    meta::PROTOCOL_VERSION,
    meta::CLIENT_CAPABILITIES,
    meta::CLIENT_INFO,
    meta::LOG_LEVEL,
    meta::PROGRESS_TOKEN,
];

pub(crate) struct Opened {
    pub(crate) id: Json,
    pub(crate) method: Text,
    /// Without `_meta`.
    pub(crate) params: Object,
    pub(crate) meta: Object,
    /// Why it must be refused, in whichever era.
    pub(crate) flaw: Option<RpcError>,
}

/// The token under which a client wants a call's progress, if it does.
pub(crate) struct ProgressToken(Option<Json>);

impl Opened {
    pub(crate) fn new(Request { id, method, mut params }: Request) -> Self {
        let ambiguous = params.ensure_unambiguous(&PARAMS).err();
        let (meta, flaw) = match params.take(meta::META).map(|meta| meta.object()) {
            Some(None) => {
                (Object::new(), Some(RpcError::invalid_params("`_meta` must be an object")))
            }
            meta => (meta.flatten().unwrap_or_default(), None),
        };
        let ambiguous = ambiguous.or_else(|| meta.ensure_unambiguous(&OWN_HOP).err());
        Self { id, method, params, meta, flaw: flaw.or(ambiguous.map(RpcError::invalid_params)) }
    }

    /// The request as a call, with nothing left in it of the client's own hop.
    pub(crate) fn into_call(
        mut self,
        kind: CallKind,
        client: Client,
        headers: HeaderMap,
    ) -> (Call, ProgressToken) {
        let token = self.meta.get(meta::PROGRESS_TOKEN).filter(|token| token.is_token()).cloned();
        self.meta.retain(|key| !OWN_HOP.contains(&key));
        let client = Client { progress: token.is_some(), ..client };
        let call = Call { meta: self.meta, headers, ..Call::new(kind, self.params, client) };
        (call, ProgressToken(token))
    }
}

impl ProgressToken {
    /// An upstream's report as the client's notification.
    pub(crate) fn notification(&self, report: Object) -> Option<Message> {
        Some(Message::notification(
            method::PROGRESS,
            report.with(meta::PROGRESS_TOKEN, self.0.clone()?),
        ))
    }
}
