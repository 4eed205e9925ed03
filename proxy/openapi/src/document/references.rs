//! Follows `$ref`s, within a file and through the loader.

use std::collections::HashMap;
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use url::Url;

use super::limits::{MAX_FILES, ReadBudget, ReadError, too_large};
use super::node::Node;
use super::syntax::{self, ParseError};
use super::text::{quoted_url, shortened};
use super::{DocumentError, DocumentLoader, RestApi};

/// The most references that lead only to another reference. A longer chain is taken for a loop.
pub(super) const MAX_CHAIN: usize = 64;
/// The longest URL of a file or in an `$id`.
const MAX_URL_BYTES: usize = 4096;

/// A file, or a schema with an `$id`, which the references in it are relative to.
struct ReferenceScope {
    url: Url,
    root: Node,
    /// The scope of the whole file.
    file: usize,
    anchors: HashMap<Rc<str>, Node>,
}

/// The document and the files that it has led to.
pub(super) struct DocumentFiles<'a> {
    load: DocumentLoader<'a>,
    pub(super) budget: &'a ReadBudget,
    scopes: Vec<ReferenceScope>,
    /// The scope at each URL, or why the file there cannot be used.
    by_url: HashMap<Url, Result<usize, String>>,
    files: usize,
    bytes: usize,
}

impl<'a> DocumentFiles<'a> {
    pub(super) fn new(
        text: &[u8],
        location: &Url,
        load: DocumentLoader<'a>,
        budget: &'a ReadBudget,
    ) -> Result<Self, DocumentError> {
        let mut files =
            Self { load, budget, scopes: Vec::new(), by_url: HashMap::new(), files: 1, bytes: 0 };
        let mut url = location.clone();
        url.set_fragment(None);
        files.add_file(text, url)?;
        Ok(files)
    }

    pub(super) fn root(&self) -> Node {
        self.scopes[0].root.clone()
    }

    /// The object that `node` is or refers to. Members beside a `$ref` replace those of its target
    /// if `overrides` takes their keys.
    pub(super) fn resolve(
        &mut self,
        node: &Node,
        overrides: impl Fn(&str) -> bool,
    ) -> Result<Node, ReadError> {
        let (mut current, mut beside) = (node.clone(), Vec::new());
        for _ in 0..MAX_CHAIN {
            self.budget.add_steps(1 + current.members().len())?;
            let Some(target) = self.target(&current)? else {
                if beside.is_empty() {
                    return Ok(current);
                }
                let members = current.members().iter().cloned().chain(beside.into_iter().rev());
                return Ok(Node::object(members.collect(), 0));
            };
            let members = current.members().iter();
            beside.extend(members.filter(|(key, _)| &**key != "$ref" && overrides(key)).cloned());
            current = target;
        }
        Err(endless_chain(node))
    }

    /// Where the `$ref` of `node` leads, if it has one.
    pub(super) fn target(&mut self, node: &Node) -> Result<Option<Node>, ReadError> {
        let (Node::Object(object), Some(reference)) = (node, reference_of(node)) else {
            return Ok(None);
        };
        self.budget.add_text(reference)?;
        let fault = |why: &str| {
            ReadError::Operation(format!("the `$ref` to {} {why}", quoted_url(reference)))
        };
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let own = object.scope.get();
        let scopes = match address {
            // Many documents give a schema an `$id`, and still write `#/components/...` in it.
            "" => [own, self.scopes[own].file],
            _ => [self.scope_at(address, own)?.map_err(|why| fault(&why))?; 2],
        };
        let found = scopes.into_iter().find_map(|scope| self.scopes[scope].find(fragment));
        found.map(Some).ok_or_else(|| fault("leads to nothing"))
    }

    /// The inner error is the rest of a sentence about the reference.
    fn scope_at(
        &mut self,
        address: &str,
        from: usize,
    ) -> Result<Result<usize, String>, DocumentError> {
        let from = &self.scopes[from];
        self.budget.add_text(from.url.as_str())?;
        if let Some(known) = from.url.join(address).ok().and_then(|url| self.by_url.get(&url)) {
            return Ok(known.clone());
        }
        // An `$id` only names a schema. A file is looked for beside the file that refers to it.
        let url = self.scopes[from.file].url.join(address).ok();
        let Some(url) = url.filter(|url| url.as_str().len() <= MAX_URL_BYTES) else {
            return Ok(Err("is not a valid URL".into()));
        };
        if let Some(known) = self.by_url.get(&url) {
            return Ok(known.clone());
        }
        self.files += 1;
        if self.files > MAX_FILES {
            return Err(DocumentError(format!("is spread over more than {MAX_FILES} files")));
        }
        let scope = match (self.load)(&url).map(|text| self.add_file(&text, url.clone())) {
            Ok(Ok(scope)) => Ok(scope),
            Ok(Err(ParseError::Syntax(why))) => Err(format!("leads to a file that {why}")),
            Ok(Err(ParseError::Limit(why))) => {
                return Err(DocumentError(format!("together with {} {why}", quoted_url(address))));
            }
            Err(why) => Err(format!("cannot be followed: {}", shortened(&why, 500))),
        };
        self.by_url.insert(url, scope.clone());
        Ok(scope)
    }

    fn add_file(&mut self, text: &[u8], url: Url) -> Result<usize, ParseError> {
        self.bytes += text.len();
        if self.bytes > RestApi::MAX_DOCUMENT_BYTES {
            return Err(too_large("").into());
        }
        let file = self.scopes.len();
        let root = syntax::parse(text, file, self.budget)?;
        self.add_scope(url, &root, file);
        self.add_identifiers(&root, file)?;
        Ok(file)
    }

    fn add_scope(&mut self, url: Url, root: &Node, file: usize) -> usize {
        let scope = self.scopes.len();
        self.by_url.entry(url.clone()).or_insert(Ok(scope));
        self.scopes.push(ReferenceScope { url, root: root.clone(), file, anchors: HashMap::new() });
        scope
    }

    /// Finds each `$id` and `$anchor`.
    fn add_identifiers(&mut self, node: &Node, mut scope: usize) -> Result<(), DocumentError> {
        if let Node::Object(object) = node {
            let id = node.get("$id").as_str().filter(|id| !id.starts_with('#'));
            let url = id.and_then(|id| self.scopes[scope].url.join(id).ok());
            if let Some(mut url) = url.filter(|url| url.as_str().len() <= MAX_URL_BYTES) {
                self.budget.add_steps(16 + url.as_str().len() / 8)?;
                url.set_fragment(None);
                scope = self.add_scope(url, node, self.scopes[scope].file);
            }
            object.scope.set(scope);
            for key in ["$anchor", "$dynamicAnchor"] {
                if let Node::String(name) = node.get(key) {
                    self.scopes[scope].anchors.entry(name.clone()).or_insert_with(|| node.clone());
                }
            }
        }
        let mut children = node.members().iter().map(|(_, value)| value).chain(node.items());
        children.try_for_each(|child| self.add_identifiers(child, scope))
    }
}

impl ReferenceScope {
    fn find(&self, fragment: &str) -> Option<Node> {
        // Some generators do not escape a `%` in a name.
        let decoded = percent_decode_str(fragment).decode_utf8_lossy();
        self.find_decoded(&decoded).or_else(|| self.find_decoded(fragment)).cloned()
    }

    fn find_decoded(&self, fragment: &str) -> Option<&Node> {
        if matches!(fragment, "" | "/") {
            return Some(&self.root);
        }
        if let Some(anchored) = self.anchors.get(fragment) {
            return Some(anchored);
        }
        let mut steps = fragment.strip_prefix('/').unwrap_or(fragment).split('/');
        steps.try_fold(&self.root, |node, step| match node {
            Node::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ if step.contains('~') => node.member(&step.replace("~1", "/").replace("~0", "~")),
            _ => node.member(step),
        })
    }
}

/// The text of an object's `$ref`. A `$dynamicRef` is read as a plain one.
pub(super) fn reference_of(node: &Node) -> Option<&str> {
    node.get("$ref").as_str().or_else(|| node.get("$dynamicRef").as_str())
}

pub(super) fn endless_chain(start: &Node) -> ReadError {
    ReadError::Operation(format!(
        "the `$ref` to {} begins a loop, or a chain of more than {MAX_CHAIN} references",
        quoted_url(reference_of(start).unwrap_or_default())
    ))
}
