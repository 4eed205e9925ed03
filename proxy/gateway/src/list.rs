//! The four lists. They are served from the catalogs, and never ask an upstream.

use wyegate_wire::{Era, Json, ListKind, Object};

use crate::namespace::{ListKey, View};
use crate::{Refusal, Visit};

impl Visit {
    /// Everything of one kind that the caller may use, in one page: some clients read no more.
    pub async fn list(&self, kind: ListKind, params: &Object, era: Era) -> Result<Object, Refusal> {
        if params.get("cursor").is_some_and(|cursor| cursor.raw() != r#""""#) {
            return Err(Refusal::InvalidParams(
                "Invalid cursor: every list here is one page".into(),
            ));
        }
        let view = self.settled_view().await;
        let key = ListKey {
            kind,
            era,
            rights: self.tenant.policy.rights(&self.identity.caller),
            personal: view.personal(),
        };
        let items = view.base.lists.get_with(key, || self.concatenate(&view, kind, era));
        Ok(Object::new().with(kind.member(), items))
    }

    fn concatenate(&self, view: &View, kind: ListKind, era: Era) -> Json {
        let mut items = Vec::new();
        for section in view.sections() {
            let downgrade = (kind, era) == (ListKind::Tools, Era::Legacy);
            for entry in section
                .list(kind)
                .values()
                .filter(|entry| self.may_use(section, kind, &entry.original))
            {
                let downgraded = downgrade.then(|| without_modern_schema(&entry.json)).flatten();
                items.push(downgraded.unwrap_or_else(|| entry.json.clone()));
            }
        }
        Json::array(&items)
    }
}

/// A legacy client refuses the whole list if one output schema is not of an object.
fn without_modern_schema(tool: &Json) -> Option<Json> {
    let mut tool = tool.mentions("outputSchema").then(|| tool.object())??;
    let schema = tool.take("outputSchema")?.object().unwrap_or_default();
    (schema.text("type").as_deref() != Some("object")).then(|| tool.to_json())
}
