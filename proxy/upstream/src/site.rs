//! What never changes about one upstream.

use std::sync::Arc;

use wyegate_config::{Bounds, Isolation};
use wyegate_policy::UpstreamId;
use wyegate_wire::{Capabilities, InputKind};

use crate::redact::Redactor;
use crate::{Hub, Supervisor};

/// An upstream's settings and surroundings, shared by everything that talks to it.
pub(crate) struct Site {
    pub(crate) id: UpstreamId,
    pub(crate) tenant: String,
    pub(crate) settings: wyegate_config::Upstream,
    pub(crate) redactor: Redactor,
    pub(crate) hub: Arc<Hub>,
    pub(crate) supervisor: Arc<Supervisor>,
}

impl Site {
    pub(crate) fn bounds(&self) -> &Bounds {
        &self.supervisor.bounds
    }

    /// A client's capabilities, less those that the operator has not enabled for this upstream.
    pub(crate) fn allowed(&self, mut capabilities: Capabilities) -> Capabilities {
        if !self.settings.roots {
            capabilities.remove(InputKind::Roots);
        }
        capabilities
    }

    /// What a legacy handshake declares. It outlasts any one client, so it cannot follow theirs.
    pub(crate) fn declared_to_legacy(&self) -> Capabilities {
        match self.settings.isolation {
            Some(Isolation::Shared) => Capabilities::default(),
            _ => self.allowed(Capabilities::all_inputs()),
        }
    }
}
