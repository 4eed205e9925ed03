//! Which certificate authorities a client believes.

use std::sync::{Arc, LazyLock};

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;

use crate::TlsError;

/// A set of certificate authorities.
#[derive(Clone, Debug)]
pub struct Trust(pub(crate) Arc<RootCertStore>);

impl Trust {
    /// For a configured server: its `own` authorities or else the system's, and the common ones.
    pub fn towards(
        url: &url::Url,
        own: Option<&[CertificateDer<'static>]>,
        outbound: &wyegate_config::Outbound,
    ) -> Result<Self, rustls::Error> {
        let trust = match own {
            Some(own) => Self::none().and(own)?,
            None if url.scheme() == "https" => Self::system(),
            None => Self::none(),
        };
        trust.and(&outbound.authorities)
    }

    /// No authority at all.
    pub fn none() -> Self {
        Self(Arc::new(RootCertStore::empty()))
    }

    /// The operating system's authorities, read when they are first needed.
    pub fn system() -> Self {
        static SYSTEM: LazyLock<Trust> = LazyLock::new(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            Trust(Arc::new(roots))
        });
        SYSTEM.clone()
    }

    /// These authorities as well.
    pub fn and(mut self, authorities: &[CertificateDer<'static>]) -> Result<Self, TlsError> {
        authorities
            .iter()
            .try_for_each(|authority| Arc::make_mut(&mut self.0).add(authority.clone()))?;
        Ok(self)
    }
}
