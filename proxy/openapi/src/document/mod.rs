//! Reads a Swagger 2.0 or OpenAPI 3 document.

use bytes::Bytes;
use url::Url;

use crate::{ParameterLocation, RestOperation};

/// What a document describes.
#[derive(Debug, Default)]
pub struct RestApi {
    /// The document's `info.title`.
    pub title: Option<String>,
    /// The document's `info.version`.
    pub version: Option<String>,
    /// The operations that have become tools. No two have one name.
    pub operations: Vec<RestOperation>,
    /// Each operation that has not become a tool, and why, such as ``"`GET /a`: its ..."``.
    pub left_out: Vec<String>,
    /// How many operations the selected tags have passed over.
    pub unselected: usize,
}

/// What the operator has said about a document.
#[derive(Clone, Debug, Default)]
pub struct DocumentOptions {
    /// Only the operations with one of these tags become tools. `None` selects all.
    pub tags: Option<Vec<String>>,
    /// The parameters that the proxy fills in itself, which therefore are no arguments. A header's
    /// name matches in any letter case.
    pub configured: Vec<(ParameterLocation, String)>,
}

/// Reads the file or the URL that a `$ref` leads to, or says why it may not or cannot.
pub type DocumentLoader<'a> = &'a mut dyn FnMut(&Url) -> Result<Bytes, String>;

/// Why a document cannot be used at all. It reads as the end of "The document ...".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DocumentError(String);

impl RestApi {
    /// The most bytes in a document, together with all that it refers to.
    pub const MAX_DOCUMENT_BYTES: usize = 64 << 20;

    /// Reads the document `text`, which is at `location`.
    pub fn read(
        _text: &Bytes,
        _location: &Url,
        _options: &DocumentOptions,
        _load: DocumentLoader,
    ) -> Result<Self, DocumentError> {
        Err(DocumentError("cannot be read yet".into()))
    }
}

/// The first absolute `http` or `https` URL that a document names as its server.
pub fn default_server_url(_text: &str) -> Result<Option<Url>, DocumentError> {
    Ok(None)
}
