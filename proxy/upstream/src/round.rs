//! The modern era's round trip for input, on the upstream's side.

use wyegate_wire::{InputKind, Json, Object};

use crate::input::Asked;
use crate::{Call, Failure};

const MOST_REQUESTS: usize = 32;

/// Takes the requests out of an `input_required` result, and readies `call` for the next round.
pub(crate) fn read(result: &mut Object, call: &mut Call) -> Result<Vec<(Asked, Object)>, Failure> {
    let malformed = || Failure::Malformed("its `input_required` is not well formed".into());
    let requests =
        result.take("inputRequests").map(|requests| requests.object().ok_or_else(malformed));
    let (requests, state) =
        (requests.transpose()?.unwrap_or_default(), result.take("requestState"));
    if requests.is_empty() && state.is_none() {
        return Err(malformed());
    }
    if requests.iter().count() > MOST_REQUESTS {
        return Err(Failure::Malformed(format!(
            "it asks for more than {MOST_REQUESTS} inputs at once"
        )));
    }
    call.params.take("inputResponses");
    call.params.set_or_remove("requestState", state);

    let mut asked = Vec::new();
    for (key, request) in requests.iter() {
        let request = request.object().ok_or_else(malformed)?;
        let kind =
            request.text("method").and_then(|name| InputKind::of(&name)).ok_or_else(malformed)?;
        let params = request.object("params").unwrap_or_default();
        if !call.client.capabilities.can_answer(kind, &params) {
            return Err(Failure::NoInput(format!(
                "{} is not on offer in this call",
                kind.method()
            )));
        }
        asked.push((Asked { key: key.clone(), kind, id: Json::NULL }, params));
    }
    Ok(asked)
}

/// A client can volunteer answers to what was never asked, and roots widen a server's reach.
pub(crate) fn withhold_roots(params: &mut Object) {
    let Some(responses) = params.get("inputResponses") else { return };
    let has_roots = |response: Object| {
        response.ensure_unambiguous(&["roots"]).is_err() || response.get("roots").is_some()
    };
    let is_harmless = |response: &Json| {
        !response.is_object() || response.object().is_some_and(|opened| !has_roots(opened))
    };
    let kept = responses.object().map(|responses| {
        let kept = responses.iter().filter(|(_, response)| is_harmless(response));
        kept.map(|(key, response)| (key.clone(), response.clone())).collect::<Object>().into()
    });
    params.set_or_remove("inputResponses", kept);
}
