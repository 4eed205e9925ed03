//! How an upstream is reached: at a URL, as a child process, or not at all.

use std::path::PathBuf;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use url::Url;

use crate::file::{self, Name, Named, Value};
use crate::reader::{Checked, Reader};
use crate::{Auth, Disclosure, ModelTool, OAuth, Skills};

/// Headers that frame or negotiate a hop, which only the proxy can get right.
const OWN_HEADERS: [&str; 7] = [
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "last-event-id",
    "transfer-encoding",
];
/// A variable or a flag with one of these in its name is taken to hold a secret.
pub(crate) const SECRET_WORDS: [&str; 6] = ["key", "token", "secret", "pass", "auth", "credential"];

/// How an upstream is reached. It holds secrets, so it has no `Debug`.
pub enum Transport {
    /// Over HTTP.
    Remote(Box<Remote>),
    /// Over a child's standard input and output.
    Program(Arc<Program>),
    /// It is the proxy's own server of skills.
    Skills(Arc<Skills>),
    /// It is the proxy's own server of these tools.
    Tools(Arc<[ModelTool]>),
}

/// An upstream at a URL.
pub struct Remote {
    /// Its MCP endpoint: `http` or `https`, with no user.
    pub url: Url,
    /// The same, as HTTP takes it.
    pub uri: Uri,
    /// Sent with every request.
    pub headers: HeaderMap,
    /// Which HTTP transport it speaks; `None` to find out.
    pub transport: Option<RemoteTransport>,
    /// The only authorities to trust; `None` for the system's.
    pub authorities: Option<Vec<CertificateDer<'static>>>,
    /// What the proxy shows in the TLS handshake.
    pub certificate: Option<ClientCertificate>,
    /// How it gets a token.
    pub oauth: Option<OAuth>,
    /// What it says of who is calling.
    pub identity: Option<Disclosure>,
}

/// `client_cert` and `client_key`.
pub struct ClientCertificate {
    /// The proxy's own comes first.
    pub chain: Vec<CertificateDer<'static>>,
    /// The key of that.
    pub key: PrivateKeyDer<'static>,
}

/// The two ways of speaking MCP over HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemoteTransport {
    /// Streamable HTTP.
    Http,
    /// The older HTTP+SSE.
    Sse,
}

/// An upstream that the proxy starts.
pub struct Program {
    /// An absolute path, or a bare name to look up in `PATH`.
    pub command: PathBuf,
    /// Its arguments.
    pub args: Vec<String>,
    /// Added to the few variables that every child inherits.
    pub env: Vec<(String, String)>,
    /// Its working directory.
    pub cwd: PathBuf,
    /// How many copies may run at once.
    pub max_children: usize,
}

impl Remote {
    pub(crate) fn read(
        url: &Value,
        file: &file::Upstream,
        auth: Option<&Auth>,
        secrets: &mut Vec<String>,
        reader: &Reader,
    ) -> Checked<Self> {
        let (parsed, uri) = web_address(url, &file.ca_file, secrets, reader)?;
        let transports = [
            ("auto", None),
            ("http", Some(RemoteTransport::Http)),
            ("sse", Some(RemoteTransport::Sse)),
        ];
        let headers = headers(&file.headers, secrets, reader)?;
        if let Some(oauth) = file.oauth.as_ref().filter(|_| headers.contains_key(AUTHORIZATION)) {
            return Err(
                reader.error(&oauth.grant, "`oauth` sets Authorization, which `headers` has too")
            );
        }
        let taken =
            headers.keys().cloned().chain(file.oauth.as_ref().map(|_| AUTHORIZATION)).collect();
        Ok(Self {
            certificate: ClientCertificate::read(file, &parsed, reader)?,
            oauth: file.oauth.as_ref().map(|oauth| OAuth::read(oauth, auth, reader)).transpose()?,
            identity: file
                .identity
                .as_ref()
                .map(|identity| Disclosure::read(identity, taken, reader))
                .transpose()?,
            url: parsed,
            uri,
            headers,
            transport: reader.choice(&file.transport, &transports)?.flatten(),
            authorities: file.ca_file.as_ref().map(|path| authorities(path, reader)).transpose()?,
        })
    }
}

impl ClientCertificate {
    fn read(file: &file::Upstream, url: &Url, reader: &Reader) -> Checked<Option<Self>> {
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
        let (path, pem) = pem(key, reader)?;
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| {
            reader.error(
                key,
                format!("{} must hold an unencrypted private key in PEM form", path.display()),
            )
        })?;
        Ok(Some(Self { chain: authorities(cert, reader)?, key }))
    }
}

/// An `http` or `https` URL with no user, and which `ca_file` is not idle beside.
pub(crate) fn web_address(
    url: &Value,
    ca_file: &Option<Value>,
    secrets: &mut Vec<String>,
    reader: &Reader,
) -> Checked<(Url, Uri)> {
    let parsed = Url::parse(&reader.text_with_secrets(url, secrets)?).ok();
    let parsed = parsed.filter(|url| matches!(url.scheme(), "http" | "https"));
    let parsed = parsed.and_then(|url| Some((url.as_str().parse().ok()?, url)));
    let (uri, parsed) =
        parsed.ok_or_else(|| reader.error(url, "expected an http:// or https:// URL"))?;
    if parsed.authority().contains('@') {
        return Err(reader.error(url, "put credentials in `headers`, not before the host"));
    }
    secrets.extend(url_secrets(&parsed));
    if let Some(ca_file) = ca_file.as_ref().filter(|_| parsed.scheme() != "https") {
        return Err(reader.error(ca_file, "`ca_file` does nothing for an http:// URL"));
    }
    Ok((parsed, uri))
}

pub(crate) fn headers(
    file: &Named<Value>,
    secrets: &mut Vec<String>,
    reader: &Reader,
) -> Checked<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (Name(key), value) in file.iter() {
        let name = header_name(key, reader)?;
        let text = reader.text_with_secrets(value, secrets)?;
        let mut header = HeaderValue::from_str(text.trim()).map_err(|_| {
            reader.error(value, "a header cannot hold a line break or a control character")
        })?;
        header.set_sensitive(true);
        // An upstream may echo a token without its scheme.
        secrets.extend(text.split_whitespace().last().map(str::to_owned));
        secrets.push(text);
        if !matches!(headers.try_insert(name, header), Ok(None)) {
            return Err(reader.error(key, "this header is already set"));
        }
    }
    Ok(headers)
}

pub(crate) fn header_name(value: &Value, reader: &Reader) -> Checked<HeaderName> {
    let name: HeaderName = reader.parsed(value, "a header name", |text| text.parse().ok())?;
    if is_own_header(name.as_str()) {
        return Err(reader.error(value, format!("the proxy sets `{name}` itself")));
    }
    Ok(name)
}

/// `name` is in lower case.
pub(crate) fn is_own_header(name: &str) -> bool {
    OWN_HEADERS.contains(&name) || name.starts_with("mcp-")
}

fn pem(value: &Value, reader: &Reader) -> Checked<(PathBuf, String)> {
    let path = reader.folder.join(reader.text(value)?);
    let pem = std::fs::read_to_string(&path)
        .map_err(|error| reader.error(value, format!("cannot read {}: {error}", path.display())))?;
    // Files that were joined may each have brought a BOM.
    Ok((path, pem.replace('\u{feff}', "")))
}

pub(crate) fn authorities(value: &Value, reader: &Reader) -> Checked<Vec<CertificateDer<'static>>> {
    let (path, pem) = pem(value, reader)?;
    let found = CertificateDer::pem_slice_iter(pem.as_bytes());
    let found = found
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|found| !found.is_empty() && found.iter().all(|der| public_key(der).is_some()));
    found.ok_or_else(|| {
        reader.error(value, format!("{} must hold certificates in PEM form", path.display()))
    })
}

pub(crate) fn public_key(certificate: &CertificateDer) -> Option<Vec<u8>> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(parsed.public_key().raw.to_vec())
}

impl Program {
    pub(crate) fn read(
        command: &Value,
        file: &file::Upstream,
        secrets: &mut Vec<String>,
        reader: &Reader,
    ) -> Checked<Self> {
        let args = file.args.iter().map(|value| reader.text_with_secrets(value, secrets));
        let args: Vec<String> = args.collect::<Checked<_>>()?;
        secrets.extend(secrets_among(args.iter().map(String::as_str)));
        // A whole command line here is a common mistake, and the failure to start it quotes it.
        let line = reader.text_with_secrets(command, secrets)?;
        secrets.extend(secrets_among(line.split_whitespace()));
        let mut env = Vec::new();
        for (Name(key), value) in file.env.iter() {
            let is_name = |text: &str| !text.is_empty() && !text.contains(['=', '\0']);
            let name = reader
                .parsed(key, "a variable's name", |text| is_name(text).then(|| text.to_owned()))?;
            let content = reader.text_with_secrets(value, secrets)?;
            secrets.extend(secrets_in(&name, &content));
            env.push((name, content));
        }
        let command =
            reader.parsed(command, "the name or path of a program", |text| match text {
                "" => None,
                path if path.contains('/') => Some(reader.folder.join(path)),
                name => Some(name.into()),
            })?;
        let cwd = reader.optional(&file.cwd, "a folder", |path| Some(reader.folder.join(path)))?;
        let max_children = reader.count(&file.max_children)?.unwrap_or(64);
        Ok(Self {
            command,
            args,
            env,
            cwd: cwd.unwrap_or_else(|| reader.folder.clone()),
            max_children,
        })
    }
}

/// The secrets that flags among `args` have as their values, and that URLs hold.
fn secrets_among<'a>(args: impl Iterator<Item = &'a str>) -> Vec<String> {
    let (mut secrets, mut before) = (Vec::new(), "");
    for arg in args {
        let (name, content) = match arg.starts_with('-') {
            true => arg.split_once('=').unwrap_or(("", arg)),
            false if before.starts_with('-') && !before.contains('=') => (before, arg),
            false => ("", arg),
        };
        secrets.extend(secrets_in(name, content));
        before = arg;
    }
    secrets
}

/// The secrets in the `content` of a variable or a flag that was written into the file itself.
fn secrets_in(name: &str, content: &str) -> Vec<String> {
    let name = name.to_ascii_lowercase();
    let mut secrets = Url::parse(content).map(|url| url_secrets(&url)).unwrap_or_default();
    if SECRET_WORDS.iter().any(|word| name.contains(word)) {
        secrets.push(content.to_owned());
    }
    secrets
}

fn url_secrets(url: &Url) -> Vec<String> {
    let decoded = url.query_pairs().map(|(_, value)| value.into_owned());
    let as_sent = url.query().into_iter().flat_map(|query| query.split('&'));
    let as_sent = as_sent.filter_map(|pair| Some(pair.split_once('=')?.1)).chain(url.password());
    as_sent.map(str::to_owned).chain(decoded).collect()
}
