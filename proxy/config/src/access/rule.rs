//! An entry of `grants` or `denials`, and the lists that rules, limits and toolsets share.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use wyegate_policy::{Audience, Condition, Covers, Effect, Globs, Rule};

use super::Reach;
use crate::diagnostic::UNQUOTED_TAG;
use crate::file::{Value, even_if_empty};
use crate::reader::{Checked, Reader};
use crate::spanned::Spanned;

/// A list that narrows. With its items left out or commented out it is empty, and not absent.
pub(crate) type List = Option<Spanned<Vec<Value>>>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RuleFile {
    name: Option<Value>,
    #[serde(deserialize_with = "list")]
    groups: List,
    #[serde(deserialize_with = "list")]
    users: List,
    #[serde(deserialize_with = "list")]
    upstreams: List,
    #[serde(deserialize_with = "list")]
    tools: List,
    #[serde(deserialize_with = "list")]
    prompts: List,
    #[serde(deserialize_with = "list")]
    resources: List,
    #[serde(deserialize_with = "even_if_empty")]
    when: Option<Value>,
}

pub(super) fn list<'de, D: Deserializer<'de>>(input: D) -> Result<List, D::Error> {
    let list = serde_saphyr::Spanned::<Option<Vec<Value>>>::deserialize(input)?;
    Ok(Some(Spanned::new(list.value.unwrap_or_default(), list.referenced, list.defined)))
}

pub(super) fn read(
    entry: &Spanned<RuleFile>,
    effect: Effect,
    reach: &Reach,
    reader: &Reader,
) -> Checked<Rule> {
    let file = &entry.value;
    if !reach.has_auth {
        return Err(
            reader.error(entry, "grants and denials need `auth`: without it nobody has a name")
        );
    }
    let audience = match (words(&file.users, reader)?, words(&file.groups, reader)?, effect) {
        (None, None, Effect::Denial) => Audience::everyone(),
        (None, None, Effect::Grant) => {
            return Err(reader.error(
                entry,
                "a grant needs `groups` or `users`; for everybody write `users: [\"*\"]`",
            ));
        }
        (users, groups, _) => {
            Audience { users: users.unwrap_or_default(), groups: groups.unwrap_or_default() }
        }
    };
    if let Some(groups) = file.groups.as_ref().filter(|_| audience.groups.contains("*")) {
        return Err(reader.error(groups, "`*` is no group; for everybody write `users: [\"*\"]`"));
    }
    let condition = |value: &Value| {
        if reader.follows_bang(value) {
            return Err(reader.error(value, UNQUOTED_TAG));
        }
        Condition::new(&reader.word(value)?)
            .map_err(|why| reader.error(value, format!("this is not a usable condition: {why}")))
    };
    Ok(Rule {
        name: reader.optional_word(&file.name)?,
        place: reader.place(entry),
        effect,
        audience,
        upstreams: upstreams(&file.upstreams, reach, reader)?
            .map_or_else(|| reach.upstreams.to_vec(), Vec::from_iter),
        covers: covers([&file.tools, &file.prompts, &file.resources], reader)?,
        when: file.when.as_ref().map(condition).transpose()?,
    })
}

pub(crate) fn words(list: &List, reader: &Reader) -> Checked<Option<BTreeSet<String>>> {
    let Some(list) = list else { return Ok(None) };
    if list.value.is_empty() {
        reader.warn(reader.error(list, "an empty list covers nothing"));
    }
    reader.words(&list.value).map(Some)
}

pub(crate) fn upstreams(
    list: &List,
    reach: &Reach,
    reader: &Reader,
) -> Checked<Option<BTreeSet<String>>> {
    for value in list.iter().flat_map(|list| &list.value) {
        if !reach.upstreams.contains(&reader.text(value)?) {
            return Err(reader.error(
                value,
                match reach.is_confined {
                    true => format!(
                        "this file is confined to the upstreams {}",
                        reach.upstreams.join(", ")
                    ),
                    false => "this tenant has no upstream of this name".to_owned(),
                },
            ));
        }
    }
    words(list, reader)
}

pub(super) fn covers(lists: [&List; 3], reader: &Reader) -> Checked<Covers> {
    let [tools, prompts, resources] = lists.map(|list| globs(list, reader));
    Ok(Covers::new([tools?, prompts?, resources?]))
}

pub(crate) fn globs(list: &List, reader: &Reader) -> Checked<Option<Globs>> {
    let (Some(list), Some(patterns)) = (list, words(list, reader)?) else { return Ok(None) };
    if let Some(value) = list.value.iter().find(|value| reader.follows_bang(value)) {
        return Err(reader.error(value, UNQUOTED_TAG));
    }
    Globs::new(patterns.iter().map(String::as_str)).map(Some).map_err(|why| {
        let is_bad = |value: &&Value| {
            reader.text(value).is_ok_and(|text| Globs::new([text.as_str()]).is_err())
        };
        let message = format!("this is not a pattern: {why}");
        list.value
            .iter()
            .find(is_bad)
            .map_or_else(|| reader.error(list, &message), |value| reader.error(value, &message))
    })
}
