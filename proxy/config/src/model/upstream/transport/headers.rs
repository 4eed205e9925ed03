//! Reads the `headers` that are sent to an upstream or a model.

use http::header::ACCEPT;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::read::secrets::{DetectedSecret, secrets_in_likely_place};
use crate::read::{ConfigReader, ConfigResult, YamlKey, YamlMap, YamlScalar};

/// Headers that frame or negotiate a hop, which only the proxy can get right.
const RESERVED_HEADERS: [&str; 7] = [
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "last-event-id",
    "transfer-encoding",
];

pub(crate) fn headers(
    file: &YamlMap<YamlScalar>,
    secrets: &mut Vec<DetectedSecret>,
    reader: &ConfigReader,
) -> ConfigResult<HeaderMap> {
    read_headers(file, |key| header_name(key, reader), secrets, reader)
}

/// The `headers` of a REST API. They may have `Accept`, by which some APIs choose their version.
pub(crate) fn rest_api_headers(
    file: &YamlMap<YamlScalar>,
    secrets: &mut Vec<DetectedSecret>,
    reader: &ConfigReader,
) -> ConfigResult<HeaderMap> {
    let name = |key: &YamlScalar| match key.value.eq_ignore_ascii_case("accept") {
        true => Ok(ACCEPT),
        false => header_name(key, reader),
    };
    read_headers(file, name, secrets, reader)
}

fn read_headers(
    file: &YamlMap<YamlScalar>,
    read_name: impl Fn(&YamlScalar) -> ConfigResult<HeaderName>,
    secrets: &mut Vec<DetectedSecret>,
    reader: &ConfigReader,
) -> ConfigResult<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (YamlKey(key), value) in file.iter() {
        let name = read_name(key)?;
        let text = reader.text_with_secrets(value, secrets)?;
        let mut header = HeaderValue::from_str(text.trim()).map_err(|_| {
            reader.error(value, "a header cannot hold a line break or a control character")
        })?;
        header.set_sensitive(true);
        secrets.extend(secrets_in_likely_place(name.as_str(), &text));
        if !matches!(headers.try_insert(name, header), Ok(None)) {
            return Err(reader.error(key, "this header is already set; set each header only once"));
        }
    }
    Ok(headers)
}

pub(crate) fn header_name(value: &YamlScalar, reader: &ConfigReader) -> ConfigResult<HeaderName> {
    let name: HeaderName = reader.parsed(value, "a header name", |text| text.parse().ok())?;
    if is_reserved_header(name.as_str()) {
        return Err(
            reader.error(value, format!("the proxy sets `{name}` itself; remove this header"))
        );
    }
    Ok(name)
}

/// Whether only the proxy may set this header. `name` is in lower case.
pub fn is_reserved_header(name: &str) -> bool {
    RESERVED_HEADERS.contains(&name) || name.starts_with("mcp-")
}
