//! Applies an upstream's `overrides` to its tools.
//!
//! When a catalog is published, each override is fitted to its tool's definition. That gives the
//! definition that clients see, and an [`ArgumentShaper`] for the shape stage of each call. New
//! names are given in `namespace/names.rs`.

pub(crate) mod arguments;
pub(crate) mod faults;
mod lookup;
mod references;
mod schema;

use std::sync::Arc;

use wyegate_config::{ArgumentOverride, ArgumentSource, ToolOverride};
use wyegate_wire::{HeaderMirrors, Json, meta};

use self::arguments::{ArgumentShaper, LocatedArgument};
use self::faults::nearest_name_hint;
use self::lookup::{ArgumentLookup, look_up};
use self::references::{SchemaReader, SchemaTooComplex, mend_references};
use self::schema::{PropertyEdit, edit_schema};

/// A tool with its override applied, but for its name.
pub(crate) struct OverriddenTool {
    /// The definition that clients see.
    pub(crate) definition: Json,
    /// The arguments that a client mirrors into headers, by that definition.
    pub(crate) client_mirrors: HeaderMirrors,
    /// `None` if the override leaves the arguments alone.
    pub(crate) shaper: Option<Arc<ArgumentShaper>>,
    /// What the operator should know about an override that is applied only in part, or widely.
    warnings: Vec<String>,
}

impl OverriddenTool {
    /// Fits an override to a tool's definition and its header `mirrors`. The error says why the tool
    /// must be withheld.
    pub(crate) fn new(
        settings: &ToolOverride,
        definition: &Json,
        mirrors: &HeaderMirrors,
    ) -> Result<Self, String> {
        let mut definition = definition.object().ok_or(SchemaTooComplex)?;
        if let Some(description) = &settings.description {
            definition.set("description", description.as_str());
        }
        let (mut client_mirrors, mut shaper, mut warnings) = (mirrors.clone(), None, Vec::new());
        let original = definition.get("inputSchema").cloned().unwrap_or(Json::EMPTY_OBJECT);
        let (reader, mut located) = (SchemaReader::new(&original), Vec::new());
        let mut schema = original.clone();
        if definition.object("_meta").is_some_and(|meta| meta.get(meta::OPERATION).is_some()) {
            refuse_open_namesakes(&reader, settings)?;
        }
        for argument in &settings.arguments {
            if let Some(found) = locate(&reader, argument, &mut warnings)? {
                schema = edit_schema(&reader, &schema, &found.path, &edit_for(argument))?;
                located.push(found);
            }
        }
        if !located.is_empty() {
            let schema = mend_references(&reader, &schema)?;
            client_mirrors = HeaderMirrors::of(&schema).map_err(|invalid| invalid.to_string())?;
            definition.set("inputSchema", schema);
            shaper = Some(Arc::new(ArgumentShaper::new(located, mirrors.clone())));
        }
        Ok(Self { definition: definition.to_json(), client_mirrors, shaper, warnings })
    }
}

/// Of two parameters of a REST API with one name, the later is called `{in}_{name}`. So when a
/// document gains such a parameter, an override may come to set another one than it was written for.
fn refuse_open_namesakes(reader: &SchemaReader, settings: &ToolOverride) -> Result<(), String> {
    for set in settings.arguments.iter().filter(|argument| argument.is_set_by_proxy()) {
        for other in ["query", "header", "cookie"].map(|place| format!("{place}_{}", set.key)) {
            if matches!(look_up(reader, &other)?, ArgumentLookup::Found { .. })
                && settings.arguments.iter().all(|argument| argument.key != other)
            {
                return Err(format!(
                    "`{other}` is a second parameter called `{}`; give it a `value` or a `default` too",
                    set.key
                ));
            }
        }
    }
    Ok(())
}

/// Finds an argument in the tool's schema. `None` is for a default that has no argument.
///
/// An argument that the proxy sets must be there. If the upstream has renamed it, the value would
/// be ignored, and callers could set the argument under its new name.
fn locate(
    reader: &SchemaReader,
    argument: &ArgumentOverride,
    warnings: &mut Vec<String>,
) -> Result<Option<LocatedArgument>, String> {
    let key = &argument.key;
    let why = match look_up(reader, key)? {
        ArgumentLookup::Found { path, other_spellings } => {
            let hidden = other_spellings.iter().filter(|_| argument.is_set_by_proxy());
            warnings.extend(hidden.map(|other| {
                format!(
                    "callers cannot give `{other:.100}` either, since a server may take it for `{key}`"
                )
            }));
            return Ok(Some(LocatedArgument::new(argument, path)));
        }
        ArgumentLookup::Missing { known } => {
            let hint = nearest_name_hint(key, known.iter().map(String::as_str));
            format!("it has no argument `{key}`{hint}")
        }
        ArgumentLookup::Ambiguous => {
            format!("its schema does not say whether `{key}` is one name or leads into an object")
        }
    };
    if argument.is_set_by_proxy() {
        return Err(why);
    }
    warnings.push(format!("a default is not used, because {why}"));
    Ok(None)
}

fn edit_for(argument: &ArgumentOverride) -> PropertyEdit<'_> {
    match &argument.source {
        ArgumentSource::Fixed(_) | ArgumentSource::Computed(_) => PropertyEdit::Remove,
        ArgumentSource::Default(value) => {
            PropertyEdit::MakeOptional(Some(value).filter(|_| !argument.has_secret))
        }
    }
}
