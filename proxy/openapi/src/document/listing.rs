//! Finds a document's operations. Webhooks and callbacks are requests that the API itself makes.

use std::collections::BTreeSet;
use std::rc::Rc;

use http::Method;

use super::node::Node;
use super::references::DocumentFiles;
use super::text::{quoted, shortened};
use super::{DocumentError, leave_out_if_unreadable};

/// The most paths, and the most operations, whether or not they are selected.
const MAX_OPERATIONS: usize = 100_000;
const METHODS: [&str; 9] =
    ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];

/// An operation as the document has it.
pub(super) struct ListedOperation {
    pub(super) method: Method,
    /// The key in `paths`.
    pub(super) path: Rc<str>,
    pub(super) path_item: Node,
    pub(super) operation: Node,
}

impl ListedOperation {
    /// The method and the path, in backticks.
    pub(super) fn label(&self) -> String {
        quoted(&format!("{} {}", self.method, shortened(&self.path, 200)))
    }

    pub(super) fn tags(&self) -> BTreeSet<&str> {
        self.operation.get("tags").one_or_many().iter().filter_map(Node::text).collect()
    }

    /// A member of the operation, or else of its path item.
    pub(super) fn inherited(&self, key: &str) -> &Node {
        match self.operation.get(key) {
            Node::Array(items) if items.is_empty() => self.path_item.get(key),
            Node::Null => self.path_item.get(key),
            own => own,
        }
    }
}

pub(super) fn list_operations(
    files: &mut DocumentFiles,
    left_out: &mut Vec<String>,
) -> Result<Vec<ListedOperation>, DocumentError> {
    let (root, mut listed) = (files.root(), Vec::new());
    // Azure's documents keep the paths that have a query in `x-ms-paths`.
    for key in ["paths", "x-ms-paths"] {
        let paths = files.resolve(root.get(key), |_| true);
        let Some(paths) = leave_out_if_unreadable(paths, &quoted(key), left_out)? else { continue };
        if !paths.is_object() && !paths.one_or_many().is_empty() {
            return Err(DocumentError(format!("has `{key}` that is not an object")));
        }
        for (path, item) in paths.members().iter().filter(|(path, _)| !path.starts_with("x-")) {
            let item = files.resolve(item, |_| true);
            if let Some(item) = leave_out_if_unreadable(item, &quoted(path), left_out)? {
                list_path_item(path, &item, files, &mut listed, left_out)?;
            }
            if listed.len() + left_out.len() > MAX_OPERATIONS {
                return Err(DocumentError(format!("has more than {MAX_OPERATIONS} operations")));
            }
        }
    }
    Ok(listed)
}

fn list_path_item(
    path: &Rc<str>,
    item: &Node,
    files: &mut DocumentFiles,
    listed: &mut Vec<ListedOperation>,
    left_out: &mut Vec<String>,
) -> Result<(), DocumentError> {
    let is_method = |key: &str| METHODS.iter().any(|method| method.eq_ignore_ascii_case(key));
    let usual = item.members().iter().filter(|(key, _)| is_method(key));
    for (key, operation) in usual.chain(item.get("additionalOperations").members()) {
        files.budget.add_steps(16 + (key.len() + path.len()) / 16)?;
        let name = if is_method(key) { key.to_ascii_uppercase() } else { key.to_string() };
        let label = quoted(&format!("{name} {path}"));
        let method = Method::from_bytes(name.as_bytes()).ok();
        let Some(method) = method.filter(|_| !name.eq_ignore_ascii_case("CONNECT")) else {
            left_out.push(format!("{label}: its method cannot be sent"));
            continue;
        };
        // No version allows a `$ref` here, but documents that are split into files have them.
        let operation = files.resolve(operation, |_| true);
        match leave_out_if_unreadable(operation, &label, left_out)? {
            Some(operation) if operation.is_object() => {
                let texts = operation.get("tags").one_or_many().iter();
                for text in texts.chain([operation.get("operationId")]) {
                    files.budget.add_text(text.text().unwrap_or_default())?;
                }
                let (path, path_item) = (path.clone(), item.clone());
                listed.push(ListedOperation { method, path, path_item, operation });
            }
            Some(Node::Null) | None => {}
            Some(_) => left_out.push(format!("{label}: it is not an object")),
        }
    }
    Ok(())
}
