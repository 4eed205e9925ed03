//! The keys of an upstream that is a REST API, described by an OpenAPI document.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use url::Url;
use wyegate_openapi::{RestApi, default_server_url};

use super::proxy_files::ProxyOwnFilePaths;
use super::remote::http_url;
use crate::model::upstream::RawUpstreamConfig;
use crate::read::secrets::DetectedSecret;
use crate::read::{ConfigReader, ConfigResult, Spanned, YamlScalar};

const DEFAULT_REFRESH: Duration = Duration::from_secs(60);
/// How often a local document is looked at. That reads only its size and its time of change.
const FILE_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Where a REST API's document is, and which of its operations become tools.
#[derive(Clone)]
pub struct OpenApiConfig {
    /// The document's `http`, `https` or `file` URL.
    pub document: Url,
    /// How often the proxy looks whether the document has changed.
    pub refresh: Duration,
    /// Only the operations with one of these tags become tools; `None` for all.
    pub tags: Option<Vec<String>>,
    /// The path parameters whose values may have a slash.
    pub slashes_in: Vec<String>,
    /// The files that a `$ref` must not lead to.
    pub proxy_files: Arc<ProxyOwnFilePaths>,
}

impl OpenApiConfig {
    /// Returns the settings, and the API's base URL: `url`, or else the server that a local
    /// document names.
    pub(crate) fn read(
        openapi: &YamlScalar,
        file: &RawUpstreamConfig,
        secrets: &mut Vec<DetectedSecret>,
        reader: &ConfigReader,
    ) -> ConfigResult<(Self, YamlScalar)> {
        let tags = match &file.tags {
            Some(tags) if tags.value.is_empty() => {
                return Err(reader.error(tags, "an empty `tags` selects no operation; name a tag"));
            }
            tags => tags.as_ref().map(|tags| reader.all_non_empty(&tags.value)).transpose()?,
        };
        let location = reader.non_empty(openapi)?;
        let (document, refresh, base) = if location.contains("://") {
            let base = file.url.clone().ok_or_else(|| {
                let rule = "a fetched document must not choose where credentials go, so give the \
                    API's base in `url`";
                reader.error(openapi, rule)
            })?;
            let refresh = reader.duration(&file.openapi_refresh)?.unwrap_or(DEFAULT_REFRESH);
            (http_url(openapi, &None, secrets, reader)?.0, refresh, base)
        } else {
            if let Some(refresh) = &file.openapi_refresh {
                let rule = "`openapi_refresh` is for a URL; a file is read again when it changes";
                return Err(reader.error(refresh, rule));
            }
            let path = reader.private_path(&location);
            let document = file_url(&path).map_err(|cause| reader.error(openapi, cause))?;
            let base = file.url.clone().map_or_else(|| named_server(openapi, &path, reader), Ok)?;
            (document, FILE_POLL_INTERVAL, base)
        };
        let slashes_in = reader.all_non_empty(&file.slashes_in)?;
        Ok((Self { document, refresh, tags, slashes_in, proxy_files: Arc::default() }, base))
    }

    /// The document's path, if it is a file.
    pub fn path(&self) -> Option<PathBuf> {
        self.document.to_file_path().ok().filter(|_| self.document.scheme() == "file")
    }
}

fn file_url(path: &Path) -> Result<Url, String> {
    let unreadable = |cause: std::io::Error| format!("cannot read {}: {cause}", path.display());
    let found = path.metadata().map_err(unreadable)?;
    if !found.is_file() || found.len() > RestApi::MAX_DOCUMENT_BYTES as u64 {
        let most = RestApi::MAX_DOCUMENT_BYTES >> 20;
        return Err(format!("{} is not a plain file of at most {most} MiB", path.display()));
    }
    let url = Url::from_file_path(std::path::absolute(path).map_err(unreadable)?).ok();
    // Parsing removes `..`, as resolving a `$ref` will.
    url.and_then(|url| url.as_str().parse().ok()).ok_or_else(|| "this is no valid path".to_owned())
}

/// The server that the document at `path` names, as if it were the value of `url`. The document is
/// watched with the configuration from now on, so that a change of its server is followed.
fn named_server(
    openapi: &YamlScalar,
    path: &Path,
    reader: &ConfigReader,
) -> ConfigResult<YamlScalar> {
    let refuse = |problem: String| reader.error(openapi, format!("the document {problem}"));
    let text = reader.read(path).map_err(|cause| refuse(format!("cannot be read: {cause}")))?;
    let server = default_server_url(&text).map_err(|cause| refuse(cause.to_string()))?;
    let server = server.ok_or_else(|| {
        refuse("names no server with a whole URL, so give the API's base in `url`".into())
    })?;
    // A document must not be able to refer to the proxy's variables and files.
    let literal = server.as_str().replace('$', "%24");
    Ok(Spanned::new(literal, openapi.referenced, openapi.defined))
}
