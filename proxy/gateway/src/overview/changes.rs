//! Finds the definitions and instructions that differ from those in the lock file.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use similar::TextDiff;
use wyegate_config::PinnedItemKind;
use wyegate_upstream::{Catalog, Upstream, UpstreamHealth};

use super::TenantAdminView;
use crate::accounts::load_account_catalogs;
use crate::namespace::pinning::{definitions_to_pin, matches_pin, pinned_kinds};

/// How a tenant's upstreams compare with the lock file.
#[derive(Default)]
pub struct LockFileComparison {
    /// The definitions that differ.
    pub changes: Vec<DefinitionChange>,
    /// Each upstream that may have changes beyond those, with the reason.
    pub unchecked: Vec<(String, String)>,
    /// When the oldest of the compared lists was fetched.
    pub oldest_check: Option<SystemTime>,
}

/// One definition that is new, changed or gone.
pub struct DefinitionChange {
    /// How `wyegate pin` names it, such as `github/get_issue`.
    pub label: String,
    /// What kind of item it is.
    pub kind: PinnedItemKind,
    /// Whether each user has a catalog of their own at its upstream.
    pub is_personal: bool,
    /// Whether such a catalog is read with an account or a secret from the vault.
    pub needs_account: bool,
    /// The definition as it was approved, unless it is new.
    pub before: Option<Value>,
    /// The definition as it is now, unless it is gone.
    pub after: Option<Value>,
}

impl TenantAdminView<'_> {
    /// Whether changed definitions are withheld.
    pub fn is_pinning(&self) -> bool {
        self.context.tenant.merged.pins.is_some()
    }

    /// Fetches the catalogs of the admin's own accounts, so that every replica reports the same.
    pub async fn load_own_accounts(&self) {
        load_account_catalogs(self.context).await;
    }

    /// Compares the upstreams with the lock file. `None` if nothing has been approved, so that there
    /// is nothing to compare with.
    pub fn compare_with_lock_file(&self) -> Option<LockFileComparison> {
        if self.context.tenant.pins.is_empty() && !self.is_pinning() {
            return None;
        }
        let mut comparison = LockFileComparison::default();
        for upstream in self.context.tenant.upstreams() {
            let catalog = self.pinnable_catalog(upstream);
            if let Some(catalog) = &catalog {
                for kind in pinned_kinds(upstream) {
                    comparison.changes.extend(self.changes_of(upstream, catalog, kind));
                }
            }
            match why_unchecked(upstream, catalog.as_deref()) {
                Some(why) => comparison.unchecked.push((upstream.settings().name.clone(), why)),
                None => {
                    let checks = comparison.oldest_check.into_iter().chain(upstream.last_check());
                    comparison.oldest_check = checks.min();
                }
            }
        }
        Some(comparison)
    }

    /// The catalog that `wyegate pin` would read: the base one, or that of the admin's account.
    fn pinnable_catalog(&self, upstream: &Upstream) -> Option<Arc<Catalog>> {
        let user = self.context.user();
        match upstream.has_per_user_tokens() {
            true => {
                upstream.user_catalog(user, None).filter(|_| upstream.has_catalog_for(user, None))
            }
            false => upstream.catalog(),
        }
    }

    fn changes_of(
        &self,
        upstream: &Upstream,
        catalog: &Catalog,
        kind: PinnedItemKind,
    ) -> Vec<DefinitionChange> {
        let Some(listed) = definitions_to_pin(catalog, kind) else { return Vec::new() };
        let settings = upstream.settings();
        let change = |name: &str, before: Option<&Value>, after| DefinitionChange {
            label: kind.label(&settings.name, name),
            kind,
            is_personal: upstream.has_per_user_tokens(),
            needs_account: settings.has_personal_accounts(),
            before: before.cloned(),
            after,
        };
        let pins = self.context.tenant.pins.get(kind, &settings.name);
        let mut changes = Vec::new();
        for (name, definition) in &listed {
            let pin = pins.and_then(|pins| pins.get(name.as_str()));
            if pin.is_none_or(|pin| !matches_pin(definition, pin)) {
                changes.push(change(name, pin, Some(definition.decode().unwrap_or_default())));
            }
        }
        let names: HashSet<_> = listed.iter().map(|(name, _)| name.as_str()).collect();
        let gone = pins.into_iter().flatten().filter(|(name, _)| !names.contains(name.as_str()));
        changes.extend(gone.map(|(name, pin)| change(name, Some(pin), None)));
        changes
    }
}

/// Why `catalog` may not be all that `upstream` has now, if there is a reason.
fn why_unchecked(upstream: &Upstream, catalog: Option<&Catalog>) -> Option<String> {
    let is_personal = upstream.has_per_user_tokens();
    let Some(catalog) = catalog else {
        return Some(match upstream.health() {
            _ if is_personal => {
                "Each person has their own tools there, and you have no working account.".into()
            }
            UpstreamHealth::Down(cause) => format!("It has not listed its tools: {cause}."),
            _ => "It has not listed its tools yet.".into(),
        });
    };
    let mut kinds = pinned_kinds(upstream);
    let missing = kinds.find(|&kind| definitions_to_pin(catalog, kind).is_none());
    match (upstream.health(), missing) {
        (UpstreamHealth::Down(cause), _) => {
            Some(format!("It is down, so only its earlier lists were compared: {cause}."))
        }
        (UpstreamHealth::Degraded(cause), _) => {
            Some(format!("One of its lists could not be fetched: {cause}."))
        }
        (UpstreamHealth::Starting, _) => {
            Some("It is starting, so only its earlier lists were compared.".into())
        }
        (_, Some(kind)) => Some(format!("It has not listed its {}.", kind.plural())),
        _ if is_personal => {
            Some("Each person has their own tools there. Only yours were compared.".into())
        }
        _ => None,
    }
}

/// The lines that differ and those around them, each after `-`, `+` or a space.
pub fn definition_diff(before: Option<&Value>, after: &Value) -> Vec<String> {
    // A description has its own lines, or a change in one of them would be hard to find.
    let text = |pin: &Value| format!("{pin:#}\n").replace("\\n", "\\n\n      ");
    let (before, after) = (before.map(text).unwrap_or_default(), text(after));
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_millis(50))
        .diff_lines(&before, &after);
    let mut lines = Vec::new();
    for hunk in diff.unified_diff().context_radius(2).iter_hunks() {
        lines.extend(
            hunk.iter_changes().map(|change| {
                format!("{} {}", change.tag(), change.value().trim_end_matches('\n'))
            }),
        );
    }
    lines
}
