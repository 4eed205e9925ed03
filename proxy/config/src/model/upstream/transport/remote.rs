//! The keys of an upstream at a URL.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, Uri};
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use url::Url;

use super::headers;
use super::openapi::OpenApiConfig;
use crate::AuthConfig;
use crate::model::upstream::RawUpstreamConfig;
use crate::model::upstream::identity::IdentityForwardingConfig;
use crate::model::upstream::oauth::UpstreamOAuthConfig;
use crate::model::upstream::user_secret::UserSecretConfig;
use crate::read::secrets::{DetectedSecret, url_secrets};
use crate::read::{ConfigReader, ConfigResult, YamlScalar, pem};

/// The settings of an upstream at a URL.
pub struct HttpUpstreamConfig {
    /// The MCP endpoint, or the REST API's base: `http` or `https`, with no user.
    pub url: Url,
    /// `url` in the form that the HTTP client takes.
    pub uri: Uri,
    /// The upstream's document, if it is a REST API.
    pub openapi: Option<OpenApiConfig>,
    /// The headers to send with every request.
    pub headers: HeaderMap,
    /// The HTTP transport that the upstream speaks; `None` to find out.
    pub transport: Option<HttpTransportKind>,
    /// The only certificate authorities to trust; `None` for the system's.
    pub authorities: Option<Vec<CertificateDer<'static>>>,
    /// The client certificate that the proxy presents in the TLS handshake.
    pub certificate: Option<ClientCertificateConfig>,
    /// How the proxy gets a token for the upstream.
    pub oauth: Option<UpstreamOAuthConfig>,
    /// Where each person's own secret goes.
    pub user_secret: Option<UserSecretConfig>,
    /// What the upstream is told about the caller.
    pub identity: Option<IdentityForwardingConfig>,
}

/// A TLS client certificate, from `client_cert` and `client_key`.
pub struct ClientCertificateConfig {
    /// The certificate chain, with the proxy's own certificate first.
    pub chain: Vec<CertificateDer<'static>>,
    /// The private key of the first certificate.
    pub key: PrivateKeyDer<'static>,
}

/// The two ways of speaking MCP over HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HttpTransportKind {
    /// Streamable HTTP.
    Http,
    /// The older HTTP+SSE.
    Sse,
}

impl HttpUpstreamConfig {
    /// The names of the headers that the proxy sets for this upstream.
    pub fn own_header_names(&self) -> impl Iterator<Item = &HeaderName> {
        let identity = self.identity.iter().flat_map(|identity| {
            identity.headers.iter().map(|(name, _)| name).chain(&identity.jwt_header)
        });
        let secret = self.user_secret.as_ref().and_then(UserSecretConfig::header);
        self.headers.keys().chain(identity).chain(secret)
    }

    pub(crate) fn read(
        url: &YamlScalar,
        openapi: Option<OpenApiConfig>,
        file: &RawUpstreamConfig,
        auth: Option<&AuthConfig>,
        secrets: &mut Vec<DetectedSecret>,
        reader: &ConfigReader,
    ) -> ConfigResult<Self> {
        let (parsed, uri) = http_url(url, &file.ca_file, secrets, reader)?;
        let transports = [
            ("auto", None),
            ("http", Some(HttpTransportKind::Http)),
            ("sse", Some(HttpTransportKind::Sse)),
        ];
        let headers = match openapi {
            Some(_) => headers::rest_api_headers(&file.headers, secrets, reader)?,
            None => headers::headers(&file.headers, secrets, reader)?,
        };
        if let Some(oauth) = file.oauth.as_ref().filter(|_| headers.contains_key(AUTHORIZATION)) {
            return Err(reader.error(
                &oauth.grant,
                "`oauth` sets Authorization, which `headers` sets too; remove that \
                     header, or remove `oauth`",
            ));
        }
        let user_secret = UserSecretConfig::read_for_url(file, &parsed, &headers, secrets, reader)?;
        let taken = (headers.keys().cloned())
            .chain(file.oauth.as_ref().map(|_| AUTHORIZATION))
            .chain(user_secret.as_ref().and_then(UserSecretConfig::header).cloned())
            .collect();
        Ok(Self {
            certificate: ClientCertificateConfig::read(file, &parsed, reader)?,
            oauth: file
                .oauth
                .as_ref()
                .map(|oauth| UpstreamOAuthConfig::read(oauth, auth, openapi.is_some(), reader))
                .transpose()?,
            identity: file
                .identity
                .as_ref()
                .map(|identity| IdentityForwardingConfig::read(identity, taken, reader))
                .transpose()?,
            user_secret,
            openapi,
            url: parsed,
            uri,
            headers,
            transport: reader.choice(&file.transport, &transports)?.flatten(),
            authorities: pem::ca_file(&file.ca_file, reader)?,
        })
    }
}

impl ClientCertificateConfig {
    fn read(
        file: &RawUpstreamConfig,
        url: &Url,
        reader: &ConfigReader,
    ) -> ConfigResult<Option<Self>> {
        let (cert, key) = match (&file.client_cert, &file.client_key) {
            (None, None) => return Ok(None),
            (Some(cert), Some(key)) if url.scheme() == "https" => (cert, key),
            (Some(cert), Some(_)) => {
                return Err(reader.error(cert, "`client_cert` does nothing for an http:// URL"));
            }
            (Some(only), None) | (None, Some(only)) => {
                return Err(reader.error(only, "give both `client_cert` and `client_key`"));
            }
        };
        let key = pem::private_key(key, reader)?;
        Ok(Some(Self { chain: pem::certificates(cert, reader)?, key }))
    }
}

/// Reads an `http` or `https` URL with no user. Refuses a `ca_file` beside an `http` one.
pub(crate) fn http_url(
    url: &YamlScalar,
    ca_file: &Option<YamlScalar>,
    secrets: &mut Vec<DetectedSecret>,
    reader: &ConfigReader,
) -> ConfigResult<(Url, Uri)> {
    let parsed = Url::parse(&reader.text_with_secrets(url, secrets)?).ok();
    let parsed = parsed.filter(|url| matches!(url.scheme(), "http" | "https"));
    let parsed = parsed.and_then(|url| Some((url.as_str().parse().ok()?, url)));
    let (uri, parsed) =
        parsed.ok_or_else(|| reader.error(url, "expected an http:// or https:// URL"))?;
    if parsed.authority().contains('@') {
        return Err(reader.error(
            url,
            "the URL must not contain a user or a password; put credentials in `headers`",
        ));
    }
    secrets.extend(url_secrets(&parsed));
    if let Some(ca_file) = ca_file.as_ref().filter(|_| parsed.scheme() != "https") {
        return Err(reader.error(ca_file, "`ca_file` does nothing for an http:// URL"));
    }
    Ok((parsed, uri))
}
