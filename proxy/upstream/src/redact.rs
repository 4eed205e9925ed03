//! Keeps an upstream's credentials out of errors and logs.

use std::cmp::Reverse;

use secrecy::{ExposeSecret, SecretString};
use wyegate_wire::{Json, Object, RpcError};

use crate::Failure;

/// Shorter values, such as `1` or `true`, would blank ordinary words and hide nothing of worth.
const SHORTEST: usize = 6;
/// How much of an upstream's text goes into one log line.
const EXCERPT: usize = 1000;

pub(crate) struct Redactor {
    /// Longest first, so that no secret is left half visible by one that it contains.
    secrets: Vec<SecretString>,
}

impl Redactor {
    pub(crate) fn new(secrets: &[SecretString]) -> Self {
        // A child's output is logged line by line, so each line of a secret is one too.
        let lines = secrets.iter().flat_map(|secret| secret.expose_secret().lines().map(str::trim));
        // A child that logs JSON writes a quote or a backslash escaped.
        let escaped = |line: &str| {
            Json::from(line).raw().strip_prefix('"')?.strip_suffix('"').map(str::to_owned)
        };
        let lines = lines.filter(|line| line.len() >= SHORTEST);
        let mut forms: Vec<String> =
            lines.flat_map(|line| escaped(line).into_iter().chain([line.to_owned()])).collect();
        forms.dedup();
        forms.sort_by_key(|form| Reverse(form.len()));
        Self { secrets: forms.into_iter().map(SecretString::from).collect() }
    }

    /// `text` without its secrets, if it has any.
    fn changed(&self, text: &str) -> Option<String> {
        let secrets = self.secrets.iter().map(ExposeSecret::expose_secret);
        secrets.filter(|secret| text.contains(secret)).fold(None, |clean, secret| {
            Some(clean.as_deref().unwrap_or(text).replace(secret, "[redacted]"))
        })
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

    pub(crate) fn object(&self, object: Object) -> Object {
        if self.secrets.is_empty() {
            return object;
        }
        let members = object.iter();
        members
            .map(|(key, value)| (key.clone(), value.map_strings(|text| self.changed(text))))
            .collect()
    }

    /// A task, whose successful result is no more searched than a call's.
    pub(crate) fn task(&self, mut task: Object) -> Object {
        let failed = |result: &Json| {
            result.mentions("isError")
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

    pub(crate) fn failure(&self, failure: Failure) -> Failure {
        let error = |error: RpcError| RpcError(self.object(error.0));
        match failure {
            Failure::NotSent(cause) => Failure::NotSent(self.text(cause)),
            Failure::Unanswered(cause) => Failure::Unanswered(self.text(cause)),
            Failure::Malformed(cause) => Failure::Malformed(self.text(cause)),
            Failure::LaterRound(cause) => Failure::LaterRound(self.text(cause)),
            Failure::NoInput(cause) => Failure::NoInput(self.text(cause)),
            Failure::Status(status, detail) => Failure::Status(status, detail.map(error)),
            Failure::ForNow(cause, wait) => self.failure(*cause).retry_after(wait),
            Failure::Error(own) => Failure::Error(error(own)),
            Failure::Busy(_)
            | Failure::NoCredential(_)
            | Failure::SessionLost
            | Failure::StaleHeaders
            | Failure::TimedOut(_) => failure,
        }
    }
}
