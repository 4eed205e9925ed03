//! The bounds on reading a document, and the errors that tell a bad operation from a bad document.

use std::cell::Cell;

use super::{DocumentError, RestApi};

/// The most objects and arrays within each other.
pub(super) const MAX_DEPTH: usize = 200;
/// The most files, the document itself included.
pub(super) const MAX_FILES: usize = 5_000;
/// The most values in all files. What a YAML alias stands for counts at each use.
const MAX_VALUES: usize = 4_000_000;
/// The most work in following references. A step is about one member of an object.
const MAX_STEPS: usize = 10_000_000;

/// Why an operation cannot be read.
#[derive(Clone, Debug)]
pub(super) enum ReadError {
    /// Only this operation is left out. The text is a clause, such as "its path has ...".
    Operation(String),
    /// A limit of the whole document is passed.
    Document(DocumentError),
}

impl From<DocumentError> for ReadError {
    fn from(error: DocumentError) -> Self {
        Self::Document(error)
    }
}

/// What reading a document has cost so far.
#[derive(Default)]
pub(super) struct ReadBudget {
    values: Cell<usize>,
    text_bytes: Cell<usize>,
    steps: Cell<usize>,
}

impl ReadBudget {
    /// Counts parsed values, and the bytes of their strings.
    pub(super) fn add_values(&self, values: usize, text_bytes: usize) -> Result<(), DocumentError> {
        if add(&self.values, values) > MAX_VALUES {
            return Err(DocumentError(format!(
                "has more than {MAX_VALUES} values, counting each use of a YAML alias"
            )));
        }
        if add(&self.text_bytes, text_bytes) > RestApi::MAX_DOCUMENT_BYTES {
            return Err(too_large(", counting each use of a YAML alias"));
        }
        Ok(())
    }

    /// Counts work that references can multiply.
    pub(super) fn add_steps(&self, steps: usize) -> Result<(), DocumentError> {
        if add(&self.steps, steps) > MAX_STEPS {
            return Err(DocumentError("expands too far through its `$ref`s and `allOf`s".into()));
        }
        Ok(())
    }

    /// Counts the work of copying or comparing a text.
    pub(super) fn add_text(&self, text: &str) -> Result<(), DocumentError> {
        self.add_steps(1 + text.len() / 32)
    }
}

pub(super) fn too_large(counting: &str) -> DocumentError {
    DocumentError(format!("is larger than {} MiB{counting}", RestApi::MAX_DOCUMENT_BYTES >> 20))
}

fn add(total: &Cell<usize>, more: usize) -> usize {
    total.set(total.get().saturating_add(more));
    total.get()
}
