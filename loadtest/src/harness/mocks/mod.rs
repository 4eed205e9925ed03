//! The mock upstreams and identity provider, and the data that they serve.

pub(crate) mod catalog;
pub(crate) mod issuer;
pub(crate) mod rest_api;
pub(crate) mod tool;
pub(crate) mod topic;
pub(crate) mod upstream;
