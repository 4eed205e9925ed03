//! Turns a REST API's response into the result of a tool's call.

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{Encoding, UTF_8};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, StatusCode};
use wyegate_wire::{Json, JsonObject, meta};

/// The URI of a binary body. It names no address, because the request's URL may hold a key.
const BINARY_BODY_URI: &str = "response:///body";

/// The headers that a caller needs for its next request.
const PASSED_HEADERS: [&str; 5] = ["content-range", "etag", "link", "location", "retry-after"];
/// Paging has no standard but `Link`, so a header is also passed on if its name has one of these words.
const PAGING_WORDS: [&str; 13] = [
    "continuation",
    "count",
    "cursor",
    "hasmore",
    "more",
    "next",
    "offset",
    "page",
    "pages",
    "pagination",
    "perpage",
    "prev",
    "total",
];
/// The images that models take. Any other is a binary body.
const IMAGE_TYPES: [&str; 4] = ["image/gif", "image/jpeg", "image/png", "image/webp"];

/// A REST API's response, read whole.
pub struct RestResponse<'a> {
    /// The response's status.
    pub status: StatusCode,
    /// The response's headers.
    pub headers: &'a HeaderMap,
    /// The response's body, after any decompression.
    pub body: &'a [u8],
}

impl RestResponse<'_> {
    /// The body as text, in the character set that its `Content-Type` names. `None` for a binary body.
    pub fn text(&self) -> Option<std::borrow::Cow<'_, str>> {
        let (media_type, charset) = self.media_type_and_charset();
        let is_media = ["image/", "audio/", "video/"].iter().any(|it| media_type.starts_with(it));
        if (is_media && !media_type.ends_with("+xml")) || media_type == "application/pdf" {
            return None;
        }
        let (text, encoding, has_errors) = charset.unwrap_or(UTF_8).decode(self.body);
        // Servers call any file `application/octet-stream`, whether or not it is text.
        let is_labelled = charset.is_some() || encoding != UTF_8 || media_type.starts_with("text/");
        (!has_errors && (is_labelled || !text.contains('\0'))).then_some(text)
    }

    /// The result of the call. A JSON object that nests deeper than `max_nesting` is only text.
    pub fn to_result(&self, max_nesting: usize) -> JsonObject {
        let (text, is_success) = (self.text(), self.status.is_success());
        let status = || format!("HTTP {}", self.status);
        let mut content = match &text {
            _ if self.body.is_empty() => vec![text_block(&status())],
            Some(text) if is_success => vec![text_block(text)],
            Some(text) => vec![text_block(&format!("{}\n\n{text}", status()))],
            None if is_success => vec![self.binary_block()],
            None => vec![text_block(&status()), self.binary_block()],
        };
        let (passed, mut headers) = (self.passed_headers(), None);
        if !passed.is_empty() {
            let lines: Vec<_> = passed.iter().map(|(name, it)| format!("{name}: {it}")).collect();
            content.push(text_block(&format!("Response headers:\n{}", lines.join("\n"))));
            let members =
                passed.iter().map(|(name, it)| (name.as_str().into(), it.as_str().into()));
            headers = Some(members.collect::<JsonObject>().to_json());
        }
        let mut result = JsonObject::new().with("content", Json::array(&content));
        let object = text.filter(|text| is_success && text.trim_ascii_start().starts_with('{'));
        let object = object.and_then(|text| Json::parse(&text)).map(with_whole_characters);
        result.set_or_remove("structuredContent", object.filter(|it| it.nests_within(max_nesting)));
        if headers.is_some() || self.status != StatusCode::OK {
            let mut http = JsonObject::new().with("status", u64::from(self.status.as_u16()));
            http.set_or_remove("headers", headers);
            result.set(meta::META, JsonObject::new().with(meta::HTTP, http));
        }
        result.with("isError", !is_success)
    }

    /// The media type in lower case, and the character set if one is named.
    fn media_type_and_charset(&self) -> (String, Option<&'static Encoding>) {
        let header = self.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let mut parts = header.unwrap_or("application/octet-stream").split(';');
        let media_type = parts.next().unwrap_or_default().trim().to_ascii_lowercase();
        let charset = parts.filter_map(|part| part.split_once('=')).find_map(|(name, value)| {
            let label = value.trim().trim_matches('"').as_bytes();
            Encoding::for_label(label).filter(|_| name.trim().eq_ignore_ascii_case("charset"))
        });
        (media_type, charset)
    }

    fn binary_block(&self) -> Json {
        let (media_type, _) = self.media_type_and_charset();
        let data = BASE64_STANDARD.encode(self.body);
        let typed = JsonObject::new().with("mimeType", media_type.as_str());
        if IMAGE_TYPES.contains(&media_type.as_str()) {
            return typed.with("type", "image").with("data", data.as_str()).into();
        }
        let resource = typed.with("uri", BINARY_BODY_URI).with("blob", data.as_str());
        JsonObject::new().with("type", "resource").with("resource", resource).into()
    }

    fn passed_headers(&self) -> Vec<(&HeaderName, String)> {
        let is_passed = |name: &&HeaderName| {
            PASSED_HEADERS.contains(&name.as_str())
                || name.as_str().split(['-', '_']).any(|word| PAGING_WORDS.contains(&word))
        };
        let joined = |name| {
            let values = self.headers.get_all(name).iter();
            let values: Vec<_> = values.map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
            (name, values.join(", "))
        };
        self.headers.keys().filter(is_passed).map(joined).collect()
    }
}

/// The result of a call whose arguments have made no request.
pub fn refusal_result(error: &crate::ArgumentError) -> JsonObject {
    let text = text_block(&format!("{error} The call did not run."));
    JsonObject::new().with("content", Json::array([&text])).with("isError", true)
}

/// Replaces half a surrogate pair, for which the Python SDK refuses a whole message.
fn with_whole_characters(json: Json) -> Json {
    match json.contains_text("\\ud") || json.contains_text("\\uD") {
        true => json.map_strings(|text| Some(text.to_owned())),
        false => json,
    }
}

fn text_block(text: &str) -> Json {
    JsonObject::new().with("type", Json::literal("\"text\"")).with("text", text).into()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn result(status: u16, headers: &[(&'static str, &str)], body: &[u8]) -> Value {
        let header =
            |&(name, value): &(_, &str)| (HeaderName::from_static(name), value.parse().unwrap());
        let (status, headers) = (status.try_into().unwrap(), headers.iter().map(header).collect());
        RestResponse { status, headers: &headers, body }.to_result(3).to_json().decode().unwrap()
    }

    #[test]
    fn only_a_valid_and_shallow_object_is_structured_content() {
        let structured = |body: &str| result(200, &[], body.as_bytes())["structuredContent"].take();

        assert_eq!(structured("\u{feff} {\r\n\"a\": [1]}\n"), json!({ "a": [1] }));
        assert_eq!(
            structured(r#"{"a":"\ud83d\ude00 \uD83D"}"#)["a"].as_str().unwrap()[..8],
            *"😀 \u{fffd}"
        );
        for body in ["[1]", "{\"a\":", "{\"a\":[[[1]]]}"] {
            assert_eq!(structured(body), Value::Null);
            assert_eq!(result(200, &[], body.as_bytes())["content"][0]["text"], body);
        }
    }

    #[test]
    fn text_is_read_in_its_charset_and_anything_else_arrives_whole() {
        let block = |media_type, body| {
            result(200, &[("content-type", media_type)], body)["content"][0].take()
        };

        assert_eq!(block("text/csv; Charset=\"ISO-8859-1\"", b"caf\xe9")["text"], "café");
        assert_eq!(block("application/octet-stream", b"plain")["text"], "plain");
        assert_eq!(block("text/plain", b"caf\xe9")["resource"]["blob"], "Y2Fm6Q==");
        assert_eq!(block("application/zip", b"PK\0\0")["resource"]["mimeType"], "application/zip");
        assert_eq!(block("image/PNG", b"png")["type"], "image");
    }

    #[test]
    fn error_has_its_status_and_only_paging_headers_are_passed_on() {
        let headers = [("x-total-count", "7"), ("set-cookie", "a=b"), ("x-account-id", "9")];

        let result = result(404, &headers, b"{\"message\":\"gone\"}");

        assert_eq!(result["isError"], true);
        assert_eq!(result["content"][0]["text"], "HTTP 404 Not Found\n\n{\"message\":\"gone\"}");
        assert_eq!(result["_meta"][meta::HTTP]["headers"], json!({ "x-total-count": "7" }));
    }
}
