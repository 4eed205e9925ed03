//! The keys of `_meta` that the proxy reads or writes, and its own name and version.

use std::sync::LazyLock;

use rmcp::model::Implementation;

use crate::Json;

/// The member of `params` and of results that holds the keys below.
pub const META: &str = "_meta";
/// Marks a result that comes from the cache.
pub const CACHED: &str = "wyegate/cached";
/// Marks the first result from a session or child that has replaced one with earlier calls.
pub const RESTARTED: &str = "wyegate/restarted";
/// Lists the steps that a fallback has tried.
pub const ATTEMPTS: &str = "wyegate/attempts";
/// Lists the hops that a request has passed and that could lead back to themselves, to detect
/// loops.
pub const VIA: &str = "wyegate/via";
/// In the definition of a REST API's tool: the method and the path of its operation.
pub const OPERATION: &str = "wyegate/operation";
/// In the result of a REST API's tool: the response's status, and the headers that are passed on.
pub const HTTP: &str = "wyegate/http";
/// W3C trace context, under the same names as in HTTP.
pub const TRACE_KEYS: [&str; 2] = ["traceparent", "tracestate"];
/// The revision of a modern request.
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// The capabilities of a modern client.
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// The name and version of a modern client.
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// The name and version of a modern server.
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// The least severe log message that a modern request wants.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// The listen request that a notification belongs to.
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
/// The upstream that a relayed request is from.
pub const UPSTREAM: &str = "wyegate/upstream";
/// Holds the [`RefusalDetails`](crate::RefusalDetails) of a refusal.
pub const REFUSAL: &str = "wyegate/refusal";
/// Asks for progress, and names the request in each report of it.
pub const PROGRESS_TOKEN: &str = "progressToken";

/// The proxy's name.
pub const OWN_NAME: &str = "wyegate";

/// The proxy's name and version, as a client and as a server.
pub fn own_info() -> Json {
    static INFO: LazyLock<Json> = LazyLock::new(|| {
        serde_json::json!(Implementation::new(OWN_NAME, env!("CARGO_PKG_VERSION"))).into()
    });
    INFO.clone()
}
