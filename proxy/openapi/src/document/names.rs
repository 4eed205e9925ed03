//! Names the tools. Grants and pins go by name, so no name depends on the order of the operations
//! or on the selected tags, and none passes from one operation to another.

use std::collections::{BTreeMap, HashMap};

use super::limits::ReadError;
use super::listing::ListedOperation;
use super::text::quoted;

const MAX_NAME_BYTES: usize = 200;

/// The name of each operation. Of those that would share a name, none gets it: nothing in the
/// document says which had it first.
pub(super) fn tool_names(
    listed: &[ListedOperation],
    warnings: &mut Vec<String>,
) -> Vec<Result<String, ReadError>> {
    let mut names: Vec<String> = listed.iter().map(wanted_name).collect();
    let mut claims = BTreeMap::<String, Vec<usize>>::new();
    for (position, name) in names.iter().enumerate() {
        claims.entry(name.clone()).or_default().push(position);
    }
    for (name, rivals) in claims.iter().filter(|(_, rivals)| rivals.len() > 1) {
        for &rival in rivals {
            names[rival] = with_hash(name, &listed[rival]);
        }
        warnings.push(format!(
            "{} operations would be named {}, so each name ends in a hash: {} is {}",
            rivals.len(),
            quoted(name),
            listed[rivals[0]].label(),
            quoted(&names[rivals[0]]),
        ));
    }
    let mut counts = HashMap::<&str, usize>::new();
    for name in &names {
        *counts.entry(name).or_default() += 1;
    }
    let unique = |name: &String| match counts[&**name] {
        1 => Ok(name.clone()),
        _ => Err(ReadError::Operation(format!("another operation is also named {}", quoted(name)))),
    };
    names.iter().map(unique).collect()
}

fn wanted_name(listed: &ListedOperation) -> String {
    let id = listed.operation.get("operationId").text().map(str::trim);
    let name = match id.filter(|id| !id.is_empty()) {
        Some(id) => id.replace(char::is_control, "_"),
        None => {
            let method = listed.method.as_str().to_ascii_lowercase();
            let words = listed.path.split(|c: char| !c.is_alphanumeric());
            let words = words.filter(|word| !word.is_empty());
            [method.as_str()].into_iter().chain(words).collect::<Vec<_>>().join("_")
        }
    };
    match name.len() > MAX_NAME_BYTES {
        true => with_hash(&name[..name.floor_char_boundary(MAX_NAME_BYTES)], listed),
        false => name,
    }
}

/// Appends the 32-bit FNV-1a hash of `METHOD path`, which must be the same in every release. Policy
/// knows this form, and applies a restriction on `name` to it.
fn with_hash(name: &str, listed: &ListedOperation) -> String {
    let route = format!("{} {}", listed.method, listed.path);
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{name}~{:08x}", route.bytes().fold(0x811c_9dc5, step))
}
