//! REST APIs as upstreams. The crate `wyegate_openapi` makes the tools and the requests, and this
//! module does the I/O.
//!
//! - `sources` reads the files or URLs that a document consists of.
//! - `document` keeps the API that they describe up to date, for all of an upstream's links.
//! - `sender` is a link's transport, which answers a call with one HTTP request.

pub(crate) mod document;
pub(crate) mod sender;
mod sources;
