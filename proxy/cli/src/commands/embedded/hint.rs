//! Explains the usual failures of an upstream, each with its cause and a hint on what to do.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::iter::successors;
use std::path::Path;

use wyegate_config::{ChildProcessConfig, HttpTransportKind, HttpUpstreamConfig, UpstreamConfig};
use wyegate_credential::CredentialError;
use wyegate_upstream::UpstreamFailure;

const SEE_ITS_LOG: &str = "Look for the reason in the server's own log.";
const CHECK_THE_PATH: &str = "Check the path in `url`: most servers use /mcp, and older ones /sse.";

/// For each TLS failure: what the library says, what that means, and the hint.
const TLS_FAILURES: [(&str, &str, &str); 6] = [
    (
        "UnknownIssuer",
        "its certificate is from an authority that is not trusted here",
        "Put that authority's certificate in a PEM file, and name the file in `ca_file`.",
    ),
    (
        "not valid for name",
        "its certificate is for another name",
        "Use a host in `url` that the certificate names, or have one issued for this host.",
    ),
    (
        "certificate expired",
        "its certificate has expired",
        "Renew the server's certificate, or correct this machine's clock.",
    ),
    (
        "invalid peer certificate",
        "its certificate cannot be used",
        "Give the server a certificate from an authority, and name a file with that authority's \
         certificate in `ca_file`.",
    ),
    (
        "CertificateRequired",
        "it asks for a client certificate",
        "Name the files of a client certificate and its key in `client_cert` and `client_key`.",
    ),
    ("corrupt message", "it does not speak TLS at this port", "Start `url` with http://."),
];

pub(super) struct UpstreamFailureHint {
    pub(super) cause: String,
    pub(super) hint: String,
}

fn diagnosis(cause: impl Into<String>, hint: impl Into<String>) -> UpstreamFailureHint {
    UpstreamFailureHint { cause: cause.into(), hint: hint.into() }
}

/// Why no connection to `origin` could be opened.
pub(super) fn diagnose_connection(
    error: &(dyn Error + 'static),
    origin: &str,
) -> UpstreamFailureHint {
    let kind = successors(Some(error), |&error| error.source())
        .find_map(|error| Some(error.downcast_ref::<io::Error>()?.kind()));
    if kind == Some(ErrorKind::ConnectionRefused) {
        return diagnosis(
            format!("the connection to {origin} is refused"),
            "Start the server, or correct the port in `url`. In a container, 127.0.0.1 is the container itself.",
        );
    }
    diagnosis(
        format!("cannot reach {origin}: {}", wyegate_net::error_causes(error)),
        "Check the host in `url`, and that no firewall is in the way. Behind a proxy, set HTTPS_PROXY.",
    )
}

/// Why a REST API's document cannot be used.
pub(super) fn diagnose_document(failure: &UpstreamFailure) -> UpstreamFailureHint {
    diagnosis(
        format!("it {failure}"),
        "Check that `openapi` leads to the document itself, and not to a page that shows it.",
    )
}

/// Why a program has not started, if that is the failure.
pub(super) fn diagnose_start(
    failure: &UpstreamFailure,
    program: &ChildProcessConfig,
) -> Option<UpstreamFailureHint> {
    let cause = match failure {
        UpstreamFailure::NotSent(cause) if cause.starts_with("cannot start") => cause,
        _ => return None,
    };
    let is = |errno: rustix::io::Errno| cause.ends_with(&io::Error::from(errno).to_string());
    let hint = match &*program.command.to_string_lossy() {
        _ if !program.cwd.is_dir() => {
            "Correct `cwd`, which is relative to the configuration's folder."
        }
        _ if is(rustix::io::Errno::ACCESS) => "Make the program executable, with `chmod +x`.",
        _ if program.command.is_absolute() && program.command.exists() => {
            "Check that the program is for this machine, and that any interpreter after its `#!` exists."
        }
        "npx" | "node" => "Install Node.js, or give the program's full path in `command`.",
        "uvx" | "uv" => "Install uv, or give the program's full path in `command`.",
        _ if program.args.is_empty() && looks_like_a_command_line(&program.command) => {
            "Put only the program in `command`, and its arguments in `args`: no shell is involved."
        }
        _ => {
            "Install the program, or correct `command`: a name in PATH, or a path from the \
             configuration's folder."
        }
    };
    Some(diagnosis(cause.as_str(), hint))
}

/// Whether `command` has a space that is not in the name of a folder that exists.
fn looks_like_a_command_line(command: &Path) -> bool {
    let missing = command.ancestors().take_while(|path| !path.is_dir());
    missing.filter_map(Path::file_name).any(|name| name.as_encoded_bytes().contains(&b' '))
}

/// Why a handshake or a list has failed.
pub(super) fn diagnose_failure(
    failure: &UpstreamFailure,
    settings: &UpstreamConfig,
) -> UpstreamFailureHint {
    let cause = format!("it {failure}");
    let hint = match (failure.cause(), settings.remote()) {
        (UpstreamFailure::NoCredential(CredentialError::OperatorLoginRequired), _) => {
            return diagnosis(
                "nobody has signed in to it",
                format!("Run `wyegate login {}`.", settings.name),
            );
        }
        _ if settings.is_built_in() => "Run `wyegate check`, which names the file and the cause.",
        (UpstreamFailure::NoCredential(_), _) => "Check the client and the issuer under `oauth`.",
        (UpstreamFailure::Status(status, _), Some(remote))
            if matches!(status.as_u16(), 401 | 403) =>
        {
            return diagnosis(cause, unauthorized_hint(remote, &settings.name));
        }
        (UpstreamFailure::NotSent(detail) | UpstreamFailure::Unanswered(detail), Some(remote)) => {
            match TLS_FAILURES.iter().find(|(sign, ..)| detail.contains(sign)) {
                Some((_, meaning, hint)) => {
                    return diagnosis(format!("{meaning} ({detail})"), *hint);
                }
                None if remote.url.scheme() == "http" => {
                    "If the server uses TLS, start `url` with https://."
                }
                None => SEE_ITS_LOG,
            }
        }
        (UpstreamFailure::NotSent(_) | UpstreamFailure::Unanswered(_), None) => {
            "Run the command by hand. It inherits few environment variables, so put any that it \
             needs in `env`."
        }
        (UpstreamFailure::TimedOut(_), None) => {
            "Check that `args` makes the program speak MCP on stdio. If it is slow to start, \
             raise `connect_timeout`."
        }
        (UpstreamFailure::TimedOut(_), Some(_)) => {
            "Check that `url` is the server's MCP endpoint. If the server is only slow, raise \
             `connect_timeout`."
        }
        (UpstreamFailure::Status(status, _), _) if status.is_server_error() => SEE_ITS_LOG,
        (UpstreamFailure::Status(status, _), _) if status.as_u16() == 429 => "Wait, and try again.",
        (UpstreamFailure::Status(status, _), _) if status.is_redirection() => {
            "Set `url` to the address that the server redirects to."
        }
        (UpstreamFailure::Malformed(why), _) if why.contains("(bounds.") => {
            "Raise that bound, under `bounds` in the configuration."
        }
        (failure, remote) => protocol_mismatch_hint(failure, settings, remote),
    };
    diagnosis(cause, hint)
}

/// The hint for an upstream that answers, but not in the expected transport or protocol.
fn protocol_mismatch_hint(
    failure: &UpstreamFailure,
    settings: &UpstreamConfig,
    remote: Option<&HttpUpstreamConfig>,
) -> &'static str {
    match remote.and_then(|remote| remote.transport) {
        Some(HttpTransportKind::Sse) => {
            "Remove `transport: sse`, since the server may speak Streamable HTTP; or correct the \
             path in `url`."
        }
        Some(HttpTransportKind::Http) => {
            "Remove `transport: http`, since the server may speak the older HTTP+SSE; or correct \
             the path in `url`."
        }
        None if settings.protocol.is_some() => {
            "Remove `protocol`, so that the proxy detects the server's revision of MCP."
        }
        None if remote.is_some() && !matches!(failure, UpstreamFailure::Error(_)) => CHECK_THE_PATH,
        None => SEE_ITS_LOG,
    }
}

fn unauthorized_hint(remote: &HttpUpstreamConfig, name: &str) -> String {
    if remote.oauth.is_some() {
        "The server refuses the token. Check `oauth.scopes`, and the account's rights.".into()
    } else if !remote.headers.is_empty() {
        "Check the key in `headers`: it may be wrong, expired, or lack a right.".into()
    } else {
        format!(
            "The server needs a credential. Put a key in `headers`, or add `oauth: {{ grant: \
             shared }}` and run `wyegate login {name}`."
        )
    }
}
