//! Where a configuration comes from, and the two ways of loading it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::file::{File, Value};
use crate::reader::{Checked, Reader};
use crate::{Access, Config, Diagnostic, Inputs, front, tenant};

/// The version of the file's format. A file that states none has version 1.
const VERSION: &str = "1";

/// Where a configuration comes from.
pub struct Source<'a> {
    /// The file. Paths in it are relative to its folder.
    pub path: &'a Path,
    /// Overrides the file's `listen`.
    pub listen: Option<SocketAddr>,
    /// Looks up an environment variable.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

/// A valid configuration.
pub struct Loaded<T = Config> {
    /// The settings.
    pub config: T,
    /// What is allowed but surely not meant.
    pub warnings: Vec<Diagnostic>,
}

/// The keys that say where a proxy listens, at the top level or further down.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ports {
    listen: Option<Value>,
    tls: Option<IgnoredAny>,
    admin: Option<Box<Ports>>,
    tenants: HashMap<String, Ports>,
}

impl Source<'_> {
    /// Reads and checks the file, without connecting to anything.
    pub fn load(&self) -> Result<Loaded, Diagnostic> {
        self.load_after(&Inputs::default()).0
    }

    /// The same, falling back on the policy files of an `earlier` load. It also returns what it read.
    pub fn load_after(&self, earlier: &Inputs) -> (Result<Loaded, Diagnostic>, Inputs) {
        let inputs = RefCell::new(Inputs::after(earlier));
        let loaded =
            self.read(&inputs, |file, reader| Config::read(file, self.listen, earlier, reader));
        (loaded, inputs.into_inner().finish())
    }

    /// Reads only who may use what in each tenant, which takes no secret.
    pub fn load_access(&self) -> Result<Loaded<Vec<Access>>, Diagnostic> {
        self.read(&RefCell::default(), |mut file, reader| tenant::read_access(&mut file, reader))
    }

    /// Reads only where the probes are answered, and whether with TLS. It prefers the admin port.
    /// It takes no secret, and passes over the mistakes that a running proxy rides out.
    pub fn load_probe(&self) -> Result<(SocketAddr, bool), Diagnostic> {
        let (inputs, text) = (RefCell::default(), self.text(&mut Inputs::default())?);
        let reader = Reader::new(self.path, &text, Some(self.variable), &inputs);
        let file: Ports = reader.parse()?;
        let has_tls =
            file.tls.is_some() || file.tenants.values().any(|tenant| tenant.tls.is_some());
        Ok(match front::address(&file.admin.unwrap_or_default().listen, &reader)? {
            Some(admin) => (admin, false),
            None => {
                (front::address(&file.listen, &reader)?.unwrap_or(front::USUAL_ADDRESS), has_tls)
            }
        })
    }

    fn text(&self, inputs: &mut Inputs) -> Checked<String> {
        let unreadable =
            |error| Diagnostic::new(self.path, None, format!("cannot read the file: {error}"));
        inputs.read(self.path).map_err(unreadable)
    }

    fn read<T>(
        &self,
        inputs: &RefCell<Inputs>,
        read: impl FnOnce(File, &Reader) -> Checked<T>,
    ) -> Checked<Loaded<T>> {
        let text = self.text(&mut inputs.borrow_mut())?;
        let reader = Reader::new(self.path, &text, Some(self.variable), inputs);
        let file: File = reader.parse()?;
        reader.choice(&file.version, &[(VERSION, ())])?;
        Ok(Loaded { config: read(file, &reader)?, warnings: reader.warnings.take() })
    }
}
