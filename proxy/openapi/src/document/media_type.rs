//! Ranks the media types of bodies and responses.

use http::HeaderValue;

use super::limits::ReadError;
use super::listing::ListedOperation;
use super::node::Node;
use super::references::DocumentFiles;

const MAX_MEDIA_TYPE_BYTES: usize = 200;
/// The most media types in an `Accept` header.
const MAX_ACCEPTED: usize = 8;

/// How a body is written, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MediaKind {
    Json,
    Form,
    Multipart,
    Text,
    Binary,
}

#[derive(Clone)]
pub(super) struct MediaType {
    pub(super) kind: MediaKind,
    /// The type and the subtype, in lower case. It may have a wildcard.
    pub(super) essence: String,
    /// The parameters other than a boundary, each after `; `.
    parameters: String,
}

impl MediaType {
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_MEDIA_TYPE_BYTES || text.contains(|c| !matches!(c, ' '..='~')) {
            return None;
        }
        // Of a list that is written as one string, the first counts.
        let mut parts = text.split(',').next()?.split(';').map(str::trim);
        let essence = parts.next()?.to_ascii_lowercase();
        let (top, sub) = essence.split_once('/').filter(|_| !essence.contains(' '))?;
        let kind = match (top, sub.rsplit('+').next()?) {
            ("", _) | (_, "") => return None,
            (_, "json") | ("*" | "application", "*") => MediaKind::Json,
            ("application", "x-www-form-urlencoded") => MediaKind::Form,
            ("multipart", _) => MediaKind::Multipart,
            ("text", _) | (_, "xml" | "yaml" | "x-yaml" | "toml" | "graphql" | "sql" | "jwt") => {
                MediaKind::Text
            }
            (_, "x-ndjson" | "ndjson" | "jsonl" | "javascript" | "csv" | "sdp") => MediaKind::Text,
            _ => MediaKind::Binary,
        };
        let parameters = parts.filter_map(|parameter| {
            match &*parameter.split_once('=')?.0.trim().to_ascii_lowercase() {
                "boundary" | "q" => None,
                // The proxy writes text in UTF-8, whatever the document says.
                "charset" if kind != MediaKind::Binary => Some("; charset=utf-8".into()),
                _ => Some(format!("; {parameter}")).filter(|it| !it.contains('*')),
            }
        });
        Some(Self { kind, parameters: parameters.collect(), essence })
    }

    pub(super) fn of_kind(kind: MediaKind) -> Self {
        let essence = match kind {
            MediaKind::Json => "application/json",
            MediaKind::Form => "application/x-www-form-urlencoded",
            MediaKind::Multipart => "multipart/form-data",
            MediaKind::Text => "text/plain",
            MediaKind::Binary => "application/octet-stream",
        };
        Self { kind, essence: essence.into(), parameters: String::new() }
    }

    pub(super) fn has_wildcard(&self) -> bool {
        self.essence.contains('*')
    }

    /// Lower is better.
    pub(super) fn rank(&self) -> (MediaKind, u8) {
        let within_kind = match &*self.essence {
            "application/json" | "multipart/form-data" => 0,
            // Beside other types, this one often shares a schema that is not a list of patches.
            "application/json-patch+json" => 2,
            _ if self.has_wildcard() => 3,
            _ => 1,
        };
        (self.kind, within_kind)
    }

    /// The value of a `Content-Type`, in which a wildcard is replaced by the kind's usual type.
    pub(super) fn to_header(&self) -> HeaderValue {
        let concrete = if self.has_wildcard() { &Self::of_kind(self.kind) } else { self };
        HeaderValue::from_str(&format!("{}{}", concrete.essence, self.parameters))
            .unwrap_or(HeaderValue::from_static("application/octet-stream"))
    }
}

/// Swagger's `consumes` or `produces` for an operation.
pub(super) fn swagger_media_types(
    listed: &ListedOperation,
    root: &Node,
    key: &str,
) -> Vec<MediaType> {
    let list = listed.operation.member(key).unwrap_or(root.get(key)).one_or_many();
    list.iter().take(64).filter_map(|name| MediaType::parse(name.as_str()?)).collect()
}

/// The `Accept` header for an operation's successful responses.
pub(super) fn accept_header(
    listed: &ListedOperation,
    files: &mut DocumentFiles,
) -> Result<Option<HeaderValue>, ReadError> {
    let mut types = swagger_media_types(listed, &files.root(), "produces");
    let responses = listed.operation.get("responses").members();
    files.budget.add_steps(responses.len())?;
    let has_success = responses.iter().any(|(status, _)| status.starts_with('2'));
    let prefix = if has_success { "2" } else { "default" };
    for (_, response) in responses.iter().filter(|(status, _)| status.starts_with(prefix)) {
        let response = match files.resolve(response, |_| false) {
            // A call works without the header.
            Err(ReadError::Operation(_)) => return Ok(None),
            response => response?,
        };
        let content = response.get("content").members();
        files.budget.add_steps(4 * content.len())?;
        types.extend(content.iter().filter_map(|(name, _)| MediaType::parse(name)));
    }
    types.sort_by_key(|it| (it.has_wildcard(), it.rank()));
    let is_json = |it: &MediaType| it.kind == MediaKind::Json && !it.has_wildcard();
    let has_json = types.first().is_some_and(is_json);
    let mut accepted = Vec::new();
    for media_type in &types {
        let weight = if has_json && !is_json(media_type) { ";q=0.9" } else { "" };
        let entry = format!("{}{}{weight}", media_type.essence, media_type.parameters);
        if accepted.len() < MAX_ACCEPTED && !accepted.contains(&entry) {
            accepted.push(entry);
        }
    }
    Ok(HeaderValue::from_str(&accepted.join(", ")).ok().filter(|value| !value.is_empty()))
}
