//! What stands between the generator and the upstream.

use std::net::SocketAddr;
use std::path::Path;

use clap::ValueEnum;

use crate::catalog::Catalog;
use crate::cores::Cores;

/// A program whose cost is measured.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Contender {
    /// nginx from the PATH, as a plain reverse proxy.
    Nginx,
    /// Wyegate, with an API key and a grant.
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
    pub(crate) catalog: Catalog,
    pub(crate) cores: Cores,
    /// An empty directory for the contender's files.
    pub(crate) directory: &'a Path,
}

/// Where a running contender takes requests.
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    pub(crate) path: &'static str,
    /// What the contender puts before the upstream's tool names.
    pub(crate) tool_prefix: &'static str,
}
