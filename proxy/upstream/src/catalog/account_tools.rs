//! The `connect` and `disconnect` tools, for upstreams at which each user has a token of their own.
//!
//! The proxy has no link of its own to such an upstream. The base catalog holds at most `connect`,
//! and each user's link fetches that user's catalog when they first list.

use std::sync::Arc;

use serde_json::json;
use wyegate_wire::{HeaderMirrors, Json, ListKind, ProtocolRevision, Text};

use crate::{AccountConnectTool, Catalog, CatalogItem, ServerDescription};

/// Declared from the start, because a client cannot be told of a new capability once its user has
/// connected an account.
const ALL_CAPABILITIES: &str = concat!(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"#,
    r#""resources":{"listChanged":true,"subscribe":true},"logging":{}}"#,
);

/// The base catalog, which users see until their own has been fetched.
pub(crate) fn placeholder_catalog(settings: &wyegate_config::UpstreamConfig) -> Arc<Catalog> {
    let server = ServerDescription {
        revision: ProtocolRevision::LATEST_LEGACY,
        capabilities: Json::literal(ALL_CAPABILITIES).object().unwrap_or_default(),
        info: None,
        instructions: None,
    };
    let empty = Arc::new(Catalog::new(server, Default::default()));
    add_account_tool(settings, empty, AccountConnectTool::Connect)
}

/// Adds `tool` to `catalog`, if users connect their accounts at this upstream.
pub(crate) fn add_account_tool(
    settings: &wyegate_config::UpstreamConfig,
    catalog: Arc<Catalog>,
    tool: AccountConnectTool,
) -> Arc<Catalog> {
    if !settings.has_personal_accounts() {
        return catalog;
    }
    let upstream = &settings.name;
    let (mut name, description) = match tool {
        AccountConnectTool::Connect if settings.user_secret().is_some() => (
            "connect".to_owned(),
            format!(
                "Says where the user enters their own token for {upstream}. Its tools appear once they have. Never ask the user for the token."
            ),
        ),
        AccountConnectTool::Connect => (
            "connect".to_owned(),
            format!(
                "Gives the user a link to connect their {upstream} account. Its tools appear once they have."
            ),
        ),
        AccountConnectTool::Disconnect => (
            "disconnect".to_owned(),
            format!(
                "Disconnects the user's {upstream} account from this gateway. Use it only if they ask for that."
            ),
        ),
    };
    while catalog.list(ListKind::Tools).contains_key(&*name) {
        name.push_str("_account");
    }
    let schema = json!({ "type": "object", "properties": {} });
    let json = json!({ "name": name, "description": description, "inputSchema": schema });
    let item = CatalogItem { json: json.into(), mirrors: HeaderMirrors::default(), repair: None };
    Arc::new(catalog.with_account_tool(Text::from(name), item, tool))
}
