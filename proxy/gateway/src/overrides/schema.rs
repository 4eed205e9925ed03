//! Takes an argument out of a tool's input schema, or makes it optional.
//!
//! Where the schema ties other arguments to this one, the edit loosens the schema. A client then
//! never refuses a call that the upstream would take, and the upstream still checks the rest.

use wyegate_policy::FoldedArgumentName;
use wyegate_wire::{Json, JsonObject, Text};

use super::references::{SchemaReader, SchemaTooComplex};

/// The keywords that a `$ref` may have beside it, which then replace those of its target.
const ANNOTATIONS: [&str; 5] = ["default", "deprecated", "description", "examples", "title"];

/// What becomes of one property.
pub(super) enum PropertyEdit<'a> {
    /// The proxy sets it.
    Remove,
    /// It has a default, which is shown unless it is a secret.
    MakeOptional(Option<&'a Json>),
}

type Edited<T> = Result<T, SchemaTooComplex>;

/// `schema` with an edit to the property at `path`.
pub(super) fn edit_schema(
    reader: &SchemaReader,
    schema: &Json,
    path: &[Text],
    edit: &PropertyEdit,
) -> Edited<Json> {
    let Some((name, below)) = path.split_first() else { return Ok(schema.clone()) };
    SchemaEditor { reader, name, folded: FoldedArgumentName::of(name), below, edit }.edit(schema, 0)
}

/// Edits the schemas of one object, which has the property `name`.
struct SchemaEditor<'a> {
    reader: &'a SchemaReader<'a>,
    name: &'a Text,
    folded: FoldedArgumentName,
    /// The rest of the path, if the edit is to a member of that property.
    below: &'a [Text],
    edit: &'a PropertyEdit<'a>,
}

impl SchemaEditor<'_> {
    /// Returns the very same text if there is nothing to change.
    fn edit(&self, json: &Json, depth: usize) -> Edited<Json> {
        let Some(original) = self.reader.open(json, depth)? else { return Ok(json.clone()) };
        let mut schema = original.clone();
        self.edit_properties(&mut schema, depth)?;
        if self.below.is_empty() {
            self.edit_requirements(&mut schema);
        }
        self.edit_sample_values(&mut schema);
        self.edit_branches(&mut schema, depth + 1)?;
        // Other arguments may share the target, so the edit goes into a copy.
        if let Some(target) = self.reader.target_of(&schema)?
            && let Some(copy) = self.changed(&target, depth + 1)?
        {
            self.reader.note_copy(&copy)?;
            schema.take("$ref");
            merge(&mut schema, copy);
        }
        Ok(if schema == original { json.clone() } else { schema.to_json() })
    }

    fn changed(&self, schema: &Json, depth: usize) -> Edited<Option<Json>> {
        Ok(Some(self.edit(schema, depth)?).filter(|edited| edited != schema))
    }

    /// Whether `key` names a property that is taken out at this level.
    fn removes(&self, key: &str) -> bool {
        self.below.is_empty()
            && matches!(self.edit, PropertyEdit::Remove)
            && self.folded.is_spelt_by(key)
    }

    fn edit_properties(&self, schema: &mut JsonObject, depth: usize) -> Edited<()> {
        let Some(written) = schema.get("properties") else { return Ok(()) };
        let Some(original) = self.reader.open(written, depth)? else { return Ok(()) };
        let mut properties = original.clone();
        properties.retain(|key| !self.removes(key));
        if let Some(property) = properties.get(self.name) {
            let edited = match (self.below, self.edit) {
                ([], PropertyEdit::MakeOptional(default)) => {
                    let mut property = property.object().unwrap_or_default();
                    property.set_or_remove("default", default.cloned());
                    property.to_json()
                }
                _ => edit_schema(self.reader, property, self.below, self.edit)?,
            };
            properties.insert(self.name.clone(), edited);
        }
        if properties != original {
            schema.set("properties", properties);
        }
        Ok(())
    }

    /// Lets a client leave the property out.
    fn edit_requirements(&self, schema: &mut JsonObject) {
        let without_name = |list: &Json| {
            let is_it =
                |item: &Json| item.text().is_some_and(|it| it == *self.name || self.removes(&it));
            let items = list.items().filter(|items| items.iter().any(is_it))?;
            Some(items.into_iter().filter(|item| !is_it(item)).collect::<Vec<_>>())
        };
        if let Some(required) = schema.get("required").and_then(without_name) {
            schema
                .set_or_remove("required", (!required.is_empty()).then(|| Json::array(&required)));
        }
        if let Some(least) = schema.get("minProperties").and_then(Json::decode::<u64>) {
            schema.set("minProperties", least.saturating_sub(1));
        }
        for keyword in ["dependentRequired", "dependentSchemas", "dependencies"] {
            let Some(original) = schema.object(keyword) else { continue };
            let kept = original.iter().filter(|(key, _)| !self.removes(key)).map(|(key, list)| {
                (
                    key.clone(),
                    without_name(list).map_or_else(|| list.clone(), |it| Json::array(&it)),
                )
            });
            let kept: JsonObject = kept.collect();
            if kept != original {
                schema.set_or_remove(keyword, (!kept.is_empty()).then(|| kept.into()));
            }
        }
    }

    /// Takes a removed property out of the values that the schema shows for the whole object.
    fn edit_sample_values(&self, schema: &mut JsonObject) {
        if !matches!(self.edit, PropertyEdit::Remove) {
            return;
        }
        let path = [std::slice::from_ref(self.name), self.below].concat();
        for keyword in ["const", "default", "example"] {
            if let Some(value) = schema.get(keyword).and_then(|it| without_member(it, &path)) {
                schema.set(keyword, value);
            }
        }
        for keyword in ["enum", "examples"] {
            let Some(values) = schema.get(keyword).and_then(Json::items) else { continue };
            let edit = |value: &Json| without_member(value, &path).unwrap_or_else(|| value.clone());
            let edited: Vec<_> = values.iter().map(edit).collect();
            if edited != values {
                schema.set(keyword, Json::array(&edited));
            }
        }
    }

    fn edit_branches(&self, schema: &mut JsonObject, depth: usize) -> Edited<()> {
        for keyword in ["allOf", "anyOf", "oneOf"] {
            let Some(branches) = schema.get(keyword).and_then(Json::items) else { continue };
            let edited = branches.iter().map(|branch| self.edit(branch, depth));
            let edited = edited.collect::<Edited<Vec<_>>>()?;
            if edited == branches {
                continue;
            }
            if keyword == "oneOf" {
                // The property may have been all that told the branches apart.
                schema.take("oneOf");
                schema.take("discriminator");
                merge(schema, JsonObject::new().with("anyOf", Json::array(&edited)).into());
            } else {
                schema.set(keyword, Json::array(&edited));
            }
        }
        // A test of the property would come out otherwise without it.
        for keywords in [&["not"][..], &["if", "then", "else"]] {
            if let Some(test) = schema.get(keywords[0])
                && self.changed(test, depth)?.is_some()
            {
                self.drop_condition(schema, keywords, depth)?;
            }
        }
        for keyword in ["then", "else"] {
            if let Some(branch) = schema.get(keyword) {
                schema.set(keyword, self.edit(branch, depth)?);
            }
        }
        for keyword in ["dependentSchemas", "dependencies"] {
            let Some(original) = schema.object(keyword) else { continue };
            let edited = original.iter().map(|(key, it)| Ok((key.clone(), self.edit(it, depth)?)));
            let edited = edited.collect::<Edited<JsonObject>>()?;
            if edited != original {
                schema.set(keyword, edited);
            }
        }
        Ok(())
    }

    /// Removes a test. If it chose between `then` and `else`, either of them now does.
    fn drop_condition(
        &self,
        schema: &mut JsonObject,
        keywords: &[&str],
        depth: usize,
    ) -> Edited<()> {
        let taken: Vec<_> = keywords.iter().map(|keyword| schema.take(keyword)).collect();
        if let [_, Some(then), Some(otherwise)] = &taken[..] {
            let either = [self.edit(then, depth)?, self.edit(otherwise, depth)?];
            merge(schema, JsonObject::new().with("anyOf", Json::array(&either)).into());
        }
        Ok(())
    }
}

/// Makes `schema` require `other` too: by taking its keywords, or by `allOf` if they clash.
fn merge(schema: &mut JsonObject, other: Json) {
    let clashes = |(keyword, value): (&Text, &Json)| {
        !ANNOTATIONS.contains(&&**keyword) && schema.get(keyword).is_some_and(|own| own != value)
    };
    match other.object().filter(|other| !other.iter().any(clashes)) {
        Some(other) => {
            for (keyword, value) in other.iter() {
                if schema.get(keyword).is_none() {
                    schema.insert(keyword.clone(), value.clone());
                }
            }
        }
        None => {
            let all = schema.get("allOf").and_then(Json::items).unwrap_or_default();
            schema.set("allOf", Json::array(all.iter().chain([&other])));
        }
    }
}

/// `value` without the member at `path`. `None` if it has no such member.
fn without_member(value: &Json, path: &[Text]) -> Option<Json> {
    let (mut object, (name, below)) = (value.object()?, path.split_first()?);
    match below {
        [] => _ = object.take(name)?,
        _ => object.insert(name.clone(), without_member(object.get(name)?, below)?),
    }
    Some(object.to_json())
}
