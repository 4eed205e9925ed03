//! Fallbacks: one published tool that tries several tools in turn.
//!
//! A fallback has no rights of its own. Each step is a call like any other, and a step that a
//! caller does not see is no part of the fallback for them.

mod attempt;
pub(crate) mod run;

use std::sync::Arc;

use wyegate_config::FallbackToolConfig;
use wyegate_upstream::Upstream;
use wyegate_wire::{Json, JsonObject, ListKind, Text};

use crate::namespace::NamespaceView;
use crate::namespace::route::sees_item;
use crate::request::context::RequestContext;

/// A fallback's tool definition: that of the first step which the caller sees, with the fallback's
/// names for the arguments. `None` if the caller sees no step.
pub(crate) fn fallback_definition(
    context: &RequestContext,
    view: &NamespaceView,
    fallback: &FallbackToolConfig,
) -> Option<Json> {
    let (step, tool) = fallback.steps.iter().find_map(|step| {
        let (section, entry) = view.find(ListKind::Tools, &step.tool)?;
        sees_item(context, section, ListKind::Tools, &entry.upstream_name)
            .then_some((step, entry.json.object()?))
    })?;
    let mut schema = tool.object("inputSchema")?;
    schema.set_or_remove(
        "properties",
        schema.object("properties").map(|properties| {
            with_renamed_keys(&properties, |name| step.fallback_argument_name(name))
        }),
    );
    if let Some(required) = schema.get("required").and_then(Json::decode::<Vec<String>>) {
        schema.set(
            "required",
            Json::array(
                &required
                    .iter()
                    .map(|name| step.fallback_argument_name(name).into())
                    .collect::<Vec<_>>(),
            ),
        );
    }
    // No annotation or output schema, since the other steps need not keep to them.
    let mut definition = JsonObject::new().with("name", fallback.name.as_str());
    definition.set_or_remove(
        "description",
        fallback.description.as_deref().map(Json::from).or(tool.get("description").cloned()),
    );
    Some(definition.with("inputSchema", schema).to_json())
}

/// Logs, once, a step that no upstream has. Otherwise a misspelt step would show only in the outage
/// that it was meant for.
fn warn_if_missing(context: &RequestContext, view: &NamespaceView, tool: &str) {
    let may_have_it = |upstream: &Arc<Upstream>| {
        (upstream.has_per_user_tokens() || upstream.catalog().is_none())
            && context.endpoint.own_name(upstream, ListKind::Tools, tool).is_some()
    };
    if context.endpoint.toolset.is_none()
        && !context.endpoint.upstreams.iter().any(may_have_it)
        && view.find(ListKind::Tools, tool).is_none()
        && context.tenant.missing_steps.lock().insert(tool.to_owned())
    {
        tracing::warn!(tenant = context.tenant.name(), tool, "no upstream has a fallback's step");
    }
}

/// An object with its keys renamed. Where a key is renamed to one that the object also has, the
/// renamed member stays.
pub(crate) fn with_renamed_keys<'a>(
    object: &'a JsonObject,
    rename: impl Fn(&'a str) -> &'a str,
) -> Json {
    let taken: Vec<_> = object
        .iter()
        .map(|(key, _)| (key, rename(key)))
        .filter(|(key, new)| key != new)
        .map(|(_, new)| new)
        .collect();
    let members = object
        .iter()
        .filter(|(key, _)| rename(key) != key.as_str() || !taken.contains(&key.as_str()));
    members
        .map(|(key, value)| (Text::from(rename(key)), value.clone()))
        .collect::<JsonObject>()
        .into()
}
