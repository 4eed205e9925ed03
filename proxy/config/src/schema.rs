//! The JSON Schema of the file, made from the types that it is parsed into.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use crate::file::File;

/// The keys and the shape of a configuration, and so of a policy file, whose keys are among them.
pub fn schema() -> Value {
    // The draft that every editor reads.
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(widen));
    let mut schema = settings.into_generator().into_root_schema_for::<File>();
    schema.insert("title".into(), "Wyegate configuration".into());
    schema.into()
}

/// Any scalar is read as text, and a section whose entries are all commented out is null.
fn widen(schema: &mut Schema) {
    let Some(kinds) = schema.get_mut("type") else { return };
    let mut all = match kinds.take() {
        Value::Array(all) => all,
        one => vec![one],
    };
    if all.iter().any(|kind| kind == "string") {
        all.extend(["number".into(), "boolean".into()]);
    } else if !all.iter().any(|kind| kind == "null") {
        all.push("null".into());
    }
    *kinds = all.into();
}
