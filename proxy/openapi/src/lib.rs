//! Turns a REST API into tools. It does no I/O.
//!
//! - `document` reads a Swagger 2.0 or OpenAPI 3 document into a [`RestApi`], which has one
//!   [`RestOperation`] for each tool.
//! - `request` turns a call's arguments into the HTTP request of its operation.
//! - `reply` turns the HTTP response into the call's result.

mod document;
mod operation;
mod reply;
mod request;

pub use document::{
    DocumentError, DocumentLoader, DocumentOptions, RestApi, ToolListBounds, default_server_url,
};
pub use operation::{
    BodyEncoding, FormField, ObjectKeys, Parameter, ParameterLocation, ParameterStyle, RequestBody,
    RestOperation,
};
pub use reply::{RestResponse, refusal_result};
pub use request::{ArgumentError, RestRequest, RouteTable};
