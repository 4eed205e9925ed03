//! The four lists. They are served from the catalogs, and never ask an upstream.

use wyegate_policy::Target;
use wyegate_wire::{Era, Json, ListKind, Object, Topic};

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

    /// The topics on which this caller's lists differ from those of an earlier visit.
    pub(crate) fn changes_since(&self, earlier: &Self) -> Vec<Topic> {
        let (now, before) = (self.view(), earlier.view());
        let differs =
            |kind: &ListKind| !self.visible(&now, *kind).eq(earlier.visible(&before, *kind));
        let key = [(self, &now), (earlier, &before)].map(|(visit, view)| {
            (visit.tenant.policy.rights(&visit.identity.caller), view.personal())
        });
        now.base.changes.get_with(key, || {
            let mut topics: Vec<_> =
                ListKind::ALL.into_iter().filter(differs).map(ListKind::topic).collect();
            topics.dedup();
            topics
        })
    }

    pub(crate) fn visible<'v>(
        &'v self,
        view: &'v View,
        kind: ListKind,
    ) -> impl Iterator<Item = Json> {
        let chains = if kind == ListKind::Tools { self.chains() } else { &[] };
        let chains: Vec<_> = chains
            .iter()
            .filter_map(|chain| Some((chain.name.as_str(), self.chain_definition(view, chain)?)))
            .collect();
        let (names, definitions): (Vec<_>, Vec<_>) = chains.into_iter().unzip();
        let sections =
            view.sections().filter(|section| self.sees(&section.upstream, Target::Upstream));
        let entries = sections.flat_map(move |section| {
            section.list(kind).iter().map(move |(name, entry)| (section, name, entry))
        });
        let own = entries.filter(move |(section, name, entry)| {
            self.may_see(section, kind, &entry.original) && !names.contains(&name.as_str())
        });
        own.map(|(_, _, entry)| entry.json.clone()).chain(definitions)
    }

    fn concatenate(&self, view: &View, kind: ListKind, era: Era) -> Json {
        let downgrade = (kind, era) == (ListKind::Tools, Era::Legacy);
        let item =
            |json: Json| downgrade.then(|| without_modern_schema(&json)).flatten().unwrap_or(json);
        let items: Vec<_> = self.visible(view, kind).map(item).collect();
        Json::array(&items)
    }
}

/// A legacy client refuses the whole list if one output schema is not of an object.
fn without_modern_schema(tool: &Json) -> Option<Json> {
    let mut tool = tool.mentions("outputSchema").then(|| tool.object())??;
    let schema = tool.take("outputSchema")?.object().unwrap_or_default();
    (schema.text("type").as_deref() != Some("object")).then(|| tool.to_json())
}
