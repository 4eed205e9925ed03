//! `tools/call`, `prompts/get`, `resources/read` and `completion/complete`.

use wyegate_upstream::Call;
use wyegate_wire::{CallKind, ListKind, Object, Text};

use crate::rounds::Round;
use crate::{Refusal, Relay, Visit};

/// Whether the client's era obliges it to mirror arguments into headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mirrored {
    /// It does, so the headers are checked.
    ByClient,
    /// It does not, so the proxy makes them.
    ByProxy,
}

impl Visit {
    /// Starts a call, or takes up one that stopped for input.
    pub async fn call(&self, mut call: Call, mirrored: Mirrored) -> Result<Relay, Refusal> {
        let (kind, asked) = aim(call.kind, &call.params)?;
        let route = self.route(kind, &asked).await?;
        let permit = self.authorize(&route)?;
        if route.mirrors.is_ambiguous(&call.params) {
            return Err(Refusal::InvalidParams(
                "An argument that is mirrored into a header is repeated".into(),
            ));
        }
        if mirrored == Mirrored::ByClient
            && let Some(header) = route.mirrors.mismatch(&call.params, &call.headers)
        {
            return Err(Refusal::HeaderMismatch(header.clone()));
        }
        call.mirrors = route.mirrors.clone();
        // Legacy tasks are not offered, and a server without them ignores the wish for one.
        call.params.take("task");

        let (method, arguments) = (call.kind, call.params.get("arguments").cloned());
        let upstream = &route.section.upstream;
        let round = match call.params.take("requestState") {
            Some(state) => Box::pin(self.resume(&route, &state, &mut call)).await?,
            None => Round::Fresh(None),
        };
        let (exchange, unanswered, state) = match round {
            Round::Parked(exchange, unanswered) => (*exchange, unanswered, None),
            Round::Fresh(state) => match upstream.call(&permit, self.session, call) {
                Ok(exchange) => (exchange, Vec::new(), state),
                Err(failure) => {
                    self.spare_state(state, &failure).await;
                    return Err(Refusal::failed(upstream, failure));
                }
            },
        };
        Ok(Relay { visit: self.clone(), route, method, arguments, exchange, unanswered, state })
    }
}

/// The list and the name or URI that a call is aimed at.
fn aim(kind: CallKind, params: &Object) -> Result<(ListKind, Text), Refusal> {
    let named = |list: ListKind, holder: &Object, key| match holder.text(key) {
        Some(name) => Ok((list, name)),
        None => Err(Refusal::needs(&format!("a string `{key}`"))),
    };
    match kind {
        CallKind::Tool => named(ListKind::Tools, params, "name"),
        CallKind::Prompt => named(ListKind::Prompts, params, "name"),
        CallKind::Resource => named(ListKind::Resources, params, "uri"),
        CallKind::Completion => {
            let reference = params.object("ref").ok_or_else(|| Refusal::needs("a `ref`"))?;
            let unambiguous = reference.ensure_unambiguous(&["type", "name", "uri"]);
            unambiguous.map_err(|ambiguous| Refusal::InvalidParams(ambiguous.to_string()))?;
            match reference.text("type").as_deref() {
                Some("ref/prompt") => named(ListKind::Prompts, &reference, "name"),
                Some("ref/resource") => named(ListKind::Templates, &reference, "uri"),
                _ => Err(Refusal::needs("a `ref` of type `ref/prompt` or `ref/resource`")),
            }
        }
    }
}
