//! The lock file: the tool definitions that somebody has approved.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::file::File;
use crate::reader::{Checked, Reader};
use crate::{Diagnostic, Inputs, Position};

const VERSION: NonZeroU64 = NonZeroU64::MIN;

/// One tenant's tools: by upstream, and then by the upstream's own name for each.
pub type Pins = BTreeMap<String, BTreeMap<String, Value>>;

/// The lock file, which is this in JSON.
#[derive(Deserialize, Serialize)]
pub struct Lock {
    version: NonZeroU64,
    /// By name.
    #[serde(default)]
    pub tenants: BTreeMap<String, Pins>,
}

#[derive(Deserialize)]
struct Stamp {
    version: NonZeroU64,
}

pub(crate) fn path(file: &File, reader: &Reader) -> Checked<PathBuf> {
    let name = reader.optional_word(&file.lock_file)?;
    Ok(reader.file.with_file_name(name.as_deref().unwrap_or("wyegate.lock")))
}

impl Lock {
    /// Reads it. One that does not exist approves nothing.
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        Self::read(path, &mut Inputs::default())
    }

    pub(crate) fn read(path: &Path, inputs: &mut Inputs) -> Checked<Self> {
        let wrong = |message| Diagnostic::new(path, None, message);
        let text = match inputs.read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self { version: VERSION, tenants: BTreeMap::new() });
            }
            text => text.map_err(|error| wrong(format!("cannot read the file: {error}")))?,
        };
        // First, since a later release may give the rest another shape.
        if serde_json::from_str(&text).is_ok_and(|Stamp { version }| version > VERSION) {
            return Err(wrong("the lock file is from a later release".into()));
        }
        match serde_json::from_str::<Self>(&text) {
            Ok(lock) => Ok(lock),
            Err(error) => Err(Diagnostic {
                position: Some(Position {
                    line: error.line() as u64,
                    column: error.column() as u64,
                }),
                ..wrong(
                    "the lock file is damaged; restore it, or remove it and run `wyegate pin`"
                        .into(),
                )
            }),
        }
    }
}
