//! The keys of `_meta` that concern one hop, and what the proxy says of itself there.

use std::sync::LazyLock;

use rmcp::model::Implementation;

use crate::Json;

/// The member of `params` and of results that holds the keys below.
pub const META: &str = "_meta";
/// Marks a result that comes from the cache.
pub const CACHED: &str = "wyegate/cached";
/// What a fallback has tried.
pub const ATTEMPTS: &str = "wyegate/attempts";
/// The hops that a request has come by, of those that could lead back to themselves.
pub const VIA: &str = "wyegate/via";
/// W3C trace context, under the same names as in HTTP.
pub const TRACE: [&str; 2] = ["traceparent", "tracestate"];
/// The revision of a modern request.
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// What a modern client can be asked.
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
/// The facts of a refusal.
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
