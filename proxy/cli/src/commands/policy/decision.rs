//! Works out, offline, the decision that the proxy would make on one call.

use std::fmt;

use serde_json::{Value, json};
use wyegate_config::{AccessConfig, PolicyQuery, ToolsetConfig};
use wyegate_gateway::overview::ExplainedRule;
use wyegate_gateway::{ArgumentShaper, is_read_only};
use wyegate_policy::{
    CallArguments, Caller, CatalogItemKind, PolicyRefusal, PolicyRule, PolicyTarget,
};
use wyegate_wire::Json;

use super::catalog::{LockFileCatalog, UpstreamAndName};

/// Why a call is refused: the reason's short name, and the explanation.
type OfflineRefusal = (&'static str, String);

pub(super) struct OfflinePolicyDecision<'a> {
    found: Option<UpstreamAndName<'a>>,
    pub(super) refusal: Option<OfflineRefusal>,
    /// The rule that decided, as JSON. `by` names it in words.
    rule: Option<Value>,
    by: String,
    /// The condition of the grant that would have allowed the call.
    pub(super) unmet_condition: Option<String>,
}

impl<'a> LockFileCatalog<'a> {
    /// Decides one call. The error says why it cannot be decided offline.
    pub(super) fn decide(
        &self,
        caller: &Caller,
        query: &PolicyQuery,
    ) -> Result<OfflinePolicyDecision<'a>, String> {
        let toolset = self.toolset(query.toolset.as_deref())?;
        let refused = |found, reason, why: &str| OfflinePolicyDecision {
            found,
            refusal: Some((reason, why.to_owned())),
            rule: None,
            by: String::new(),
            unmet_condition: None,
        };
        let Some((upstream, name)) = self.find(query.kind, &query.name)? else {
            return Ok(refused(None, "unknown", "the name matches no upstream"));
        };
        let (target, found) =
            (PolicyTarget::new(query.kind, &name), Some((upstream, name.clone())));
        let sent = match self.sent_arguments(caller, query, upstream, &name)? {
            Ok(sent) => sent,
            Err((reason, why)) => return Ok(refused(found, reason, &why)),
        };
        let arguments = CallArguments::new(sent.as_deref());
        let decision = self.access.policy.authorize(caller, upstream, target, Some(&arguments));
        let is_absent = query.kind == CatalogItemKind::Tool
            && self.has_locked_tools(upstream)
            && self.definition(upstream, &name).is_none();
        if is_absent && !matches!(decision, Err(PolicyRefusal::Filtered)) {
            return Ok(refused(found, "unknown", "the lock file has no such tool"));
        }
        let decision = match (decision, toolset) {
            (Ok(_), Some(toolset)) if !self.is_in_toolset(toolset, upstream, target)? => {
                Err(PolicyRefusal::NotInToolset)
            }
            (decision, _) => decision,
        };
        let (rule, refusal) = match &decision {
            Ok(permit) => (Some(permit.rule()), None),
            Err(denied) => (
                denied.rule(),
                Some((denied.reason(), self.access.overrides.redact(denied.explanation()))),
            ),
        };
        let by = rule.map(|rule| format!("by {rule}")).unwrap_or_default();
        let unmet_condition = match &decision {
            Err(PolicyRefusal::NoGrant(Some((rule, _)))) => {
                rule.when.as_ref().map(|it| it.to_string())
            }
            _ => None,
        };
        Ok(OfflinePolicyDecision {
            found,
            refusal,
            rule: rule.map(rule_to_json),
            by,
            unmet_condition,
        })
    }

    /// The arguments that policy judges, which are those that `overrides` leaves, or the refusal of
    /// a call that does not get so far. The error says why that cannot be told offline.
    fn sent_arguments(
        &self,
        caller: &Caller,
        query: &PolicyQuery,
        upstream: &str,
        name: &str,
    ) -> Result<Result<Option<String>, OfflineRefusal>, String> {
        let AccessConfig { policy, overrides, .. } = self.access;
        let conditions = policy.argument_conditions(caller, upstream, query.kind, name);
        // A caller who does not see the tool is refused before any argument is looked at.
        let Some(conditions) = conditions.filter(|_| query.kind == CatalogItemKind::Tool) else {
            return Ok(Ok(query.arguments.clone()));
        };
        let definition = self.definition(upstream, name).cloned().map(Json::from);
        let shaper =
            match ArgumentShaper::for_explanation(overrides, upstream, name, definition.as_ref()) {
                Ok(Some(shaper)) => shaper,
                Ok(None) => return Ok(Ok(query.arguments.clone())),
                Err(why) => {
                    let why = format!("its override does not fit the lock file's tool: {why}");
                    return Ok(Err(("withheld", why)));
                }
            };
        let is_read = |key: &str| key.split('.').any(|part| conditions.contains(part));
        if let Some(unknown) = shaper.overrides().find(|it| it.is_unresolved && is_read(&it.key)) {
            return Err(format!(
                "a condition reads `{}`, whose value in `overrides` needs a variable or a file \
                 that is missing",
                unknown.key
            ));
        }
        let given = query.arguments.as_deref().and_then(Json::parse);
        Ok(match shaper.shape(given.as_ref(), caller, upstream, name) {
            Ok(sent) => Ok(Some(sent.raw().to_owned())),
            Err(error) => Err(("invalid", overrides.redact(error.to_string()))),
        })
    }

    pub(super) fn toolset(&self, name: Option<&str>) -> Result<Option<&'a ToolsetConfig>, String> {
        let find = |name| {
            self.access
                .toolsets
                .iter()
                .find(|toolset| toolset.name == name)
                .ok_or_else(|| format!("there is no toolset `{name}`"))
        };
        name.map(find).transpose()
    }

    pub(super) fn is_in_toolset(
        &self,
        toolset: &ToolsetConfig,
        upstream: &str,
        target: PolicyTarget,
    ) -> Result<bool, String> {
        let is_named = toolset.includes(upstream, target);
        match target {
            PolicyTarget::Tool(tool) if is_named && toolset.read_only => {
                let unknown = "`read_only` depends on a tool's annotations; run `wyegate pin` to \
                    record them in the lock file";
                Ok(is_read_only(&self.definition(upstream, tool).ok_or(unknown)?.clone().into()))
            }
            _ => Ok(is_named),
        }
    }
}

pub(super) fn rule_to_json(rule: &PolicyRule) -> Value {
    json!(ExplainedRule::from(rule))
}

impl OfflinePolicyDecision<'_> {
    pub(super) fn label(&self) -> &'static str {
        if self.refusal.is_none() { "allow" } else { "deny" }
    }

    pub(super) fn terms(&self) -> Option<&str> {
        self.rule.as_ref()?["terms"].as_str()
    }

    pub(super) fn to_json(&self) -> Value {
        let (upstream, name) = self.found.clone().unzip();
        let (reason, why) = self.refusal.clone().unzip();
        json!({ "decision": self.label(), "upstream": upstream, "name": name, "rule": self.rule, "reason": reason, "why": why })
    }
}

impl fmt::Display for OfflinePolicyDecision<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = self.found.as_ref().map(|(upstream, name)| format!("{upstream}/{name}"));
        let parts = [self.label(), found.as_deref().unwrap_or_default(), &self.by];
        f.write_str(
            &parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "),
        )?;
        self.refusal.iter().try_for_each(|(_, why)| write!(f, ": {why}"))
    }
}
