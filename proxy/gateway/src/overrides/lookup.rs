//! Finds the argument that an override's key names in a tool's input schema.

use std::collections::BTreeMap;

use wyegate_policy::FoldedArgumentName;
use wyegate_wire::{Json, JsonObject, Text};

use super::references::{SchemaReader, SchemaTooComplex};

/// What a schema says about a key such as `owner` or `body.owner`.
pub(super) enum ArgumentLookup {
    /// The schema has the argument, or takes arguments of any name.
    Found {
        /// The names from the top of the arguments down to this one.
        path: Vec<Text>,
        /// The properties beside it that some server takes for the same.
        other_spellings: Vec<Text>,
    },
    /// The schema has no such argument.
    Missing {
        /// The keys that it has in that place.
        known: Vec<String>,
    },
    /// The key has a dot, and the schema names no properties that would tell what the dot means.
    Ambiguous,
}

/// What all the branches of a schema say about the members of one value.
#[derive(Default)]
struct DeclaredMembers {
    /// Each property's schemas.
    properties: BTreeMap<Text, Vec<Json>>,
    /// Whether a branch has `properties`, even if that is empty.
    has_properties_keyword: bool,
    /// Whether `additionalProperties` allows more members, if any branch has that keyword.
    allows_additional: Option<bool>,
    /// Whether the value may be an object, if any branch has a `type`.
    allows_object: Option<bool>,
}

/// A property whose own name has a dot comes before a path.
pub(super) fn look_up(
    reader: &SchemaReader,
    key: &str,
) -> Result<ArgumentLookup, SchemaTooComplex> {
    let (mut path, mut rest, mut schemas) = (Vec::new(), key, vec![reader.root.clone()]);
    loop {
        let mut members = DeclaredMembers::default();
        schemas.iter().try_for_each(|schema| members.add(reader, schema, 0))?;
        if members.properties.contains_key(rest) || (members.is_open() && !rest.contains('.')) {
            let folded = FoldedArgumentName::of(rest);
            let others = members.properties.into_keys();
            let others = others.filter(|name| name != rest && folded.is_spelt_by(name));
            path.push(rest.into());
            return Ok(ArgumentLookup::Found { path, other_spellings: others.collect() });
        }
        let mut heads = rest.rmatch_indices('.').map(|(dot, _)| &rest[..dot]);
        let Some((head, inner)) = heads.find_map(|head| members.properties.remove_entry(head))
        else {
            if members.is_open() {
                return Ok(ArgumentLookup::Ambiguous);
            }
            let above = &key[..key.len() - rest.len()];
            let known = members.properties.keys().map(|name| format!("{above}{name}"));
            return Ok(ArgumentLookup::Missing { known: known.collect() });
        };
        (rest, schemas) = (&rest[head.len() + 1..], inner);
        path.push(head);
    }
}

impl DeclaredMembers {
    fn add(
        &mut self,
        reader: &SchemaReader,
        schema: &Json,
        depth: usize,
    ) -> Result<(), SchemaTooComplex> {
        let Some(schema) = reader.open(schema, depth)? else { return Ok(()) };
        if let Some(properties) = schema.get("properties") {
            self.has_properties_keyword = true;
            for (name, property) in reader.open(properties, depth)?.unwrap_or_default().iter() {
                self.properties.entry(name.clone()).or_default().push(property.clone());
            }
        }
        if let Some(additional) = schema.get("additionalProperties") {
            *self.allows_additional.get_or_insert(false) |= additional.raw() != "false";
        }
        if let Some(types) = schema.get("type") {
            *self.allows_object.get_or_insert(false) |= types.contains_text("\"object\"");
        }
        let mut branches = branches_of(&schema).chain(reader.target_of(&schema)?);
        branches.try_for_each(|branch| self.add(reader, &branch, depth + 1))
    }

    /// Whether the value is an object about whose members the schema says nothing. An empty
    /// `properties` is how servers say that a tool takes no arguments.
    fn is_open(&self) -> bool {
        self.properties.is_empty()
            && self.allows_object != Some(false)
            && self.allows_additional.unwrap_or(!self.has_properties_keyword)
    }
}

/// The schemas within `schema` that can declare members of the same value.
fn branches_of(schema: &JsonObject) -> impl Iterator<Item = Json> {
    let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|it| schema.get(it)?.items());
    let singles = ["then", "else"].into_iter().filter_map(|it| schema.get(it).cloned());
    let maps = ["dependentSchemas", "dependencies"].into_iter().filter_map(|it| schema.object(it));
    let dependents = maps.flat_map(|map| Vec::from_iter(map.iter().map(|(_, it)| it.clone())));
    lists.flatten().chain(singles).chain(dependents)
}
