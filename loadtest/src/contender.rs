//! What stands between the generator and the upstream.

use std::net::SocketAddr;
use std::path::Path;

use clap::ValueEnum;
use tokio_rustls::TlsConnector;

use crate::cores::Cores;
use crate::issuer::Issuer;
use crate::proxy::API_KEY;
use crate::tls::Tls;
use crate::workload::Workload;

/// A program whose cost is measured.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Contender {
    /// nginx from the PATH, as a plain reverse proxy.
    Nginx,
    /// Wyegate, with a credential to check and a grant.
    Proxy,
}

impl Contender {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Nginx => "nginx",
            Self::Proxy => "proxy",
        }
    }
}

/// What a contender needs in order to start.
pub(crate) struct Setup<'a> {
    pub(crate) upstream: SocketAddr,
    pub(crate) workload: Workload,
    pub(crate) issuer: &'a Issuer,
    /// Its URL, in the workload that has one.
    pub(crate) redis: &'a str,
    pub(crate) tls: &'a Tls,
    pub(crate) cores: Cores,
    /// For the contender's files. It starts with only the certificate and its key.
    pub(crate) directory: &'a Path,
}

impl Setup<'_> {
    /// How to connect, if the workload has TLS.
    pub(crate) fn connector(&self) -> Option<&TlsConnector> {
        (self.workload == Workload::CallTls).then_some(&self.tls.connector)
    }

    /// What the generator sends in `Authorization`, to nginx too.
    pub(crate) fn bearer_token(&self) -> &str {
        if self.workload == Workload::CallJwt { &self.issuer.token } else { API_KEY }
    }
}

/// Where a running contender takes requests.
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    pub(crate) path: &'static str,
    /// What the contender puts before the upstream's tool names.
    pub(crate) tool_prefix: &'static str,
}
