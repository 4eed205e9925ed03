//! Keeps an upstream's secrets from its clients and out of the logs.
//!
//! Credentials are taken out of every message as it is parsed ([`parse_without`]). Errors and logs
//! then also lose the values that only may be secrets ([`Redactor`]).

use bytes::Bytes;
use secrecy::{ExposeSecret, SecretString};
use wyegate_wire::{
    Json, JsonObject, MalformedMessage, MessageOrBatch, RpcError, RpcMessage, SecretSet, Text,
};

use crate::UpstreamFailure;

/// Shorter values, such as `1` or `true`, would blank ordinary words and hide nothing of worth.
const SHORTEST: usize = 6;
/// How much of an upstream's text goes into one log line.
const EXCERPT: usize = 1000;
/// Members of a result that must go back to the upstream as they came. The proxy keeps or seals
/// them, so no client sees what is in them.
const OPAQUE_MEMBERS: [&str; 3] = ["nextCursor", "requestState", "taskId"];

/// Parses a message or a batch, with the secrets of `sets` redacted in all its strings.
pub(crate) fn parse_without<const N: usize>(
    sets: [Option<&SecretSet>; N],
    said: Bytes,
    nesting: usize,
) -> Result<MessageOrBatch, MalformedMessage> {
    let suspected = sets.map(|set| set.filter(|set| set.may_be_in(&said)));
    let mut payload = MessageOrBatch::parse_from_server(said, nesting)?;
    for set in suspected.into_iter().flatten() {
        let messages = match &mut payload {
            MessageOrBatch::One(message) => std::slice::from_mut(message),
            MessageOrBatch::Batch(messages) => messages,
        };
        for message in messages {
            let content = match message {
                RpcMessage::Request(request) => &mut request.params,
                RpcMessage::Notification(notification) => &mut notification.params,
                RpcMessage::Response(response) => match &mut response.outcome {
                    Ok(result) => result,
                    Err(error) => &mut error.0,
                },
            };
            *content = redact_members(content, set);
        }
    }
    Ok(payload)
}

fn redact_members(object: &JsonObject, set: &SecretSet) -> JsonObject {
    let redact = |(key, value): (&Text, &Json)| {
        let is_kept = OPAQUE_MEMBERS.contains(&&**key) || !set.may_be_in(value.raw().as_bytes());
        let value =
            if is_kept { value.clone() } else { value.map_strings(|text| set.redact(text)) };
        (set.redact(key).map_or_else(|| key.clone(), Text::from), value)
    };
    object.iter().map(redact).collect()
}

/// The secrets in one upstream's settings.
pub(crate) struct Redactor {
    credentials: Option<SecretSet>,
    /// The credentials, and the values that only may be secrets.
    secrets: Option<SecretSet>,
}

impl Redactor {
    /// `jwt_prefix` starts each identity JWT of the upstream, with which a caller could bypass the proxy.
    pub(crate) fn new(
        settings: &wyegate_config::UpstreamConfig,
        jwt_prefix: Option<String>,
    ) -> Self {
        let set_of = |secrets: &[SecretString]| {
            // A child's output is logged line by line, so each line of a secret is one too.
            let lines = secrets.iter().flat_map(|secret| secret.expose_secret().lines());
            let lines = lines.chain(jwt_prefix.as_deref());
            SecretSet::new(lines.map(str::trim).filter(|line| line.len() >= SHORTEST))
        };
        Self { credentials: set_of(&settings.credentials), secrets: set_of(&settings.secrets) }
    }

    pub(crate) fn credentials(&self) -> Option<&SecretSet> {
        self.credentials.as_ref()
    }

    /// `text` without its secrets, if it has any.
    fn changed(&self, text: &str) -> Option<String> {
        self.secrets.as_ref()?.redact(text)
    }

    fn text(&self, text: String) -> String {
        self.changed(&text).unwrap_or(text)
    }

    /// The start of an upstream's output, fit for a log.
    pub(crate) fn excerpt(&self, output: &[u8]) -> String {
        self.text(String::from_utf8_lossy(output.trim_ascii()).into())
            .chars()
            .take(EXCERPT)
            .collect()
    }

    /// Like [`excerpt`](Self::excerpt), and also without one link's `tokens`.
    pub(crate) fn excerpt_without(&self, tokens: Option<&SecretSet>, output: &[u8]) -> String {
        let text = String::from_utf8_lossy(output);
        let redacted = tokens.and_then(|tokens| tokens.redact(&text));
        self.excerpt(redacted.as_deref().unwrap_or(&text).as_bytes())
    }

    pub(crate) fn object(&self, object: JsonObject) -> JsonObject {
        match &self.secrets {
            Some(secrets) => redact_members(&object, secrets),
            None => object,
        }
    }

    /// A task. Its successful result loses only credentials, as a call's does.
    pub(crate) fn task(&self, mut task: JsonObject) -> JsonObject {
        let failed = |result: &Json| {
            result.contains_text("isError")
                && result
                    .object()
                    .is_some_and(|result| result.get("isError").is_some_and(Json::is_true))
        };
        for key in ["statusMessage", "error", "result"] {
            if let Some(value) = task.get(key).filter(|value| key != "result" || failed(value)) {
                task.set(key, value.map_strings(|text| self.changed(text)));
            }
        }
        task
    }

    pub(crate) fn failure(&self, failure: UpstreamFailure) -> UpstreamFailure {
        let error = |error: RpcError| RpcError(self.object(error.0));
        match failure {
            UpstreamFailure::NotSent(cause) => UpstreamFailure::NotSent(self.text(cause)),
            UpstreamFailure::Unanswered(cause) => UpstreamFailure::Unanswered(self.text(cause)),
            UpstreamFailure::Malformed(cause) => UpstreamFailure::Malformed(self.text(cause)),
            UpstreamFailure::LaterRound(cause) => UpstreamFailure::LaterRound(self.text(cause)),
            UpstreamFailure::NoInput(cause) => UpstreamFailure::NoInput(self.text(cause)),
            UpstreamFailure::Status(status, detail) => {
                UpstreamFailure::Status(status, detail.map(error))
            }
            UpstreamFailure::RetryAfter(cause, wait) => self.failure(*cause).retry_after(wait),
            UpstreamFailure::Error(own) => UpstreamFailure::Error(error(own)),
            UpstreamFailure::Busy(_)
            | UpstreamFailure::NoCredential(_)
            | UpstreamFailure::SessionLost
            | UpstreamFailure::StaleHeaders
            | UpstreamFailure::TimedOut(_) => failure,
        }
    }
}
