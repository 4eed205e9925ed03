//! `audit`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::file::Value;
use crate::reader::{Checked, Reader};
use crate::spanned::Spanned;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuditFile {
    path: Option<Value>,
    arguments: Option<Value>,
    #[schemars(extend("examples" = ["refuse", "drop"]))]
    on_failure: Option<Value>,
}

/// The `audit` section.
#[derive(Clone, Debug)]
pub struct Audit {
    /// `None` for standard output.
    pub path: Option<PathBuf>,
    /// Whether a call's record has its arguments.
    pub arguments: bool,
    /// Whether calls are refused while they cannot be recorded. If not, the loss is counted.
    pub refuses: bool,
}

impl Audit {
    pub(crate) fn read(section: &Spanned<AuditFile>, reader: &Reader) -> Checked<Self> {
        let file = &section.value;
        let path = file.path.as_ref().ok_or_else(|| {
            reader.error(section, "`audit` needs `path`: a file, or \"-\" for standard output")
        });
        let path =
            Some(reader.word(path?)?).filter(|path| !matches!(path.as_str(), "-" | "/dev/stdout"));
        Ok(Self {
            path: path.map(|path| reader.folder.join(path)),
            arguments: reader.flag(&file.arguments)?.unwrap_or(false),
            refuses: reader
                .choice(&file.on_failure, &[("refuse", true), ("drop", false)])?
                .unwrap_or(true),
        })
    }
}
