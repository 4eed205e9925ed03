//! A schema in JSON Schema 2020-12, whose subschemas are numbers in a [`super::SchemaGraph`].

use std::rc::Rc;

use crate::document::node::Node;
use crate::document::text::shortened;

/// The longest description of an argument or a property.
const MAX_DESCRIPTION_BYTES: usize = 2000;
const MAX_TITLE_BYTES: usize = 200;
/// The longest `default`, and the longest example.
pub(super) const MAX_SAMPLE_BYTES: usize = 1000;
const MAX_EXAMPLES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::document) struct SchemaId(pub(super) usize);

/// A set of JSON Schema's types.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::document) struct TypeSet(u8);

impl TypeSet {
    pub(in crate::document) const STRING: Self = Self(1);
    const INTEGER: Self = Self(2);
    /// Every integer is a number.
    const NUMBER: Self = Self(2 | 4);
    const BOOLEAN: Self = Self(8);
    pub(in crate::document) const OBJECT: Self = Self(16);
    pub(in crate::document) const ARRAY: Self = Self(32);
    pub(in crate::document) const NULL: Self = Self(64);

    /// The types that a `type` names, unless one is unknown.
    pub(super) fn of(value: &Node) -> Option<Self> {
        let named = |name: &Node| {
            let name = if name.is_null() { "null" } else { name.as_str()? };
            Some(match &*name.get(..name.len().min(8))?.to_ascii_lowercase() {
                "string" | "file" => Self::STRING,
                "integer" | "int" | "long" => Self::INTEGER,
                "number" | "float" | "double" => Self::NUMBER,
                "boolean" | "bool" => Self::BOOLEAN,
                "object" => Self::OBJECT,
                "array" => Self::ARRAY,
                "null" => Self::NULL,
                _ => return None,
            })
        };
        let mut names = value.one_or_many().iter().take(16);
        names.try_fold(Self(0), |all, name| Some(all.with(named(name)?))).filter(|all| all.0 != 0)
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(in crate::document) fn common(self, other: Self) -> Option<Self> {
        Some(Self(self.0 & other.0)).filter(|common| common.0 != 0)
    }

    /// Whether the set is `other`, apart from `null`.
    pub(in crate::document) fn is(self, other: Self) -> bool {
        self.with(Self::NULL) == other.with(Self::NULL)
    }

    pub(super) fn to_json(self) -> String {
        let has = |other: Self| self.with(other) == self;
        let names = [
            (has(Self::STRING), r#""string""#),
            (has(Self::INTEGER) && !has(Self::NUMBER), r#""integer""#),
            (has(Self::NUMBER), r#""number""#),
            (has(Self::BOOLEAN), r#""boolean""#),
            (has(Self::OBJECT), r#""object""#),
            (has(Self::ARRAY), r#""array""#),
            (has(Self::NULL), r#""null""#),
        ];
        let names: Vec<_> = names.into_iter().filter_map(|(has, it)| has.then_some(it)).collect();
        if let [name] = names[..] { name.into() } else { format!("[{}]", names.join(",")) }
    }
}

/// What a schema says that rules out no value.
#[derive(Clone, Default, PartialEq)]
pub(in crate::document) struct SchemaAnnotations {
    pub(in crate::document) title: Option<Rc<str>>,
    pub(in crate::document) description: Option<Rc<str>>,
    /// As JSON.
    pub(in crate::document) default: Option<Rc<str>>,
    /// As a JSON array.
    pub(in crate::document) examples: Option<Rc<str>>,
    pub(in crate::document) is_deprecated: bool,
}

impl SchemaAnnotations {
    /// Reads those of a schema, a parameter or a body.
    pub(in crate::document) fn of(node: &Node) -> Self {
        let text = |key, max_bytes| {
            let text = shortened(node.get(key).text()?, max_bytes);
            (!text.is_empty()).then(|| text.into())
        };
        // A schema lists its examples, and a parameter names them.
        let named = node.get("examples").members().iter().map(|(_, example)| example.get("value"));
        let examples: Vec<String> = (node.member("example").into_iter())
            .chain(node.get("examples").items())
            .chain(named)
            .take(MAX_EXAMPLES)
            .filter(|example| !example.is_null())
            .filter_map(|example| example.to_json(MAX_SAMPLE_BYTES))
            .collect();
        let default = node.member("default").map(|value| as_declared_type(node, value));
        Self {
            title: text("title", MAX_TITLE_BYTES),
            description: text("description", MAX_DESCRIPTION_BYTES),
            default: default.and_then(|value| value.to_json(MAX_SAMPLE_BYTES)).map(Rc::from),
            examples: (!examples.is_empty()).then(|| format!("[{}]", examples.join(",")).into()),
            is_deprecated: node.get("deprecated").is_true(),
        }
    }

    /// These, with the gaps filled from `inner`.
    pub(in crate::document) fn or(self, inner: &Self) -> Self {
        Self {
            title: self.title.or_else(|| inner.title.clone()),
            description: self.description.or_else(|| inner.description.clone()),
            default: self.default.or_else(|| inner.default.clone()),
            examples: self.examples.or_else(|| inner.examples.clone()),
            is_deprecated: self.is_deprecated || inner.is_deprecated,
        }
    }

    /// Adds a sentence to the description.
    pub(in crate::document) fn explain(&mut self, sentence: &str) {
        self.description = Some(match &self.description {
            Some(description) => format!("{description}\n\n{sentence}").into(),
            None => sentence.into(),
        });
    }

    pub(super) fn size(&self) -> usize {
        let texts = [&self.title, &self.description, &self.default, &self.examples];
        texts.into_iter().flatten().map(|text| text.len()).sum()
    }
}

/// Mends a value whose quotes do not fit the schema's type, such as `1.0` in an `enum` of strings.
pub(super) fn as_declared_type(schema: &Node, value: &Node) -> Node {
    let (Some(types), Some(text)) = (TypeSet::of(schema.get("type")), value.text()) else {
        return value.clone();
    };
    let is_numeric = types.is(TypeSet::INTEGER) || types.is(TypeSet::NUMBER);
    match (value, value.flag()) {
        (Node::Number(_) | Node::Bool(_), _) if types.is(TypeSet::STRING) && text.len() < 100 => {
            Node::String(text.into())
        }
        // Text that is no number is written as a string again.
        (Node::String(text), _) if is_numeric => Node::Number(text.clone()),
        (_, Some(flag)) if types.is(TypeSet::BOOLEAN) => Node::Bool(flag),
        _ => value.clone(),
    }
}

#[derive(Clone, PartialEq)]
pub(in crate::document) enum KeywordValue {
    /// JSON that holds no schema.
    Data(Rc<str>),
    One(SchemaId),
    List(Vec<SchemaId>),
    Map(Vec<(Rc<str>, SchemaId)>),
}

impl KeywordValue {
    pub(in crate::document) fn subschemas(&self) -> impl Iterator<Item = SchemaId> {
        let (list, map): (&[_], &[_]) = match self {
            Self::Data(_) => (&[], &[]),
            Self::One(id) => (std::slice::from_ref(id), &[]),
            Self::List(ids) => (ids, &[]),
            Self::Map(named) => (&[], named),
        };
        list.iter().copied().chain(map.iter().map(|(_, id)| *id))
    }
}

pub(in crate::document) type Keyword = (&'static str, KeywordValue);

#[derive(Clone, Default, PartialEq)]
pub(in crate::document) struct Schema {
    pub(in crate::document) annotations: SchemaAnnotations,
    /// The schema that this one only annotates. Such a schema has no types and no keywords.
    pub(in crate::document) base: Option<SchemaId>,
    pub(in crate::document) types: Option<TypeSet>,
    pub(in crate::document) keywords: Vec<Keyword>,
    /// Whether the document means raw bytes, which JSON cannot hold.
    pub(in crate::document) is_binary: bool,
}

impl Schema {
    pub(in crate::document) fn of_type(types: TypeSet) -> Self {
        Self { types: Some(types), ..Self::default() }
    }

    pub(in crate::document) fn with(mut self, keyword: &'static str, value: KeywordValue) -> Self {
        self.keywords.push((keyword, value));
        self
    }

    pub(in crate::document) fn keyword(&self, name: &str) -> Option<&KeywordValue> {
        self.keywords.iter().find(|(keyword, _)| *keyword == name).map(|(_, value)| value)
    }

    /// Whether the schema allows every value.
    pub(in crate::document) fn is_open(&self) -> bool {
        self.base.is_none() && self.types.is_none() && self.keywords.is_empty()
    }

    /// About how many bytes the schema takes, without its subschemas.
    pub(super) fn size(&self) -> usize {
        let size = |(keyword, value): &Keyword| {
            keyword.len()
                + match value {
                    KeywordValue::Data(json) => json.len(),
                    KeywordValue::One(_) => 2,
                    KeywordValue::List(ids) => 3 * ids.len(),
                    KeywordValue::Map(named) => named.iter().map(|(name, _)| name.len() + 6).sum(),
                }
        };
        self.annotations.size() + self.keywords.iter().map(size).sum::<usize>()
    }
}

/// Whether a keyword's subschemas apply to the value itself, and not to a part of it.
pub(super) fn applies_in_place(keyword: &str) -> bool {
    matches!(keyword, "allOf" | "anyOf" | "not" | "if" | "then" | "else" | "dependentSchemas")
}
