//! Reads YAML with the scalars of version 1.2, so that `on`, `no` and dates are strings.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, Tag};

use super::builder::{SizedNode, TreeBuilder};
use super::{ParseError, json_number};
use crate::document::DocumentError;
use crate::document::node::Node;

/// `is_enough` hears the key of each top-level member, and can end the reading there.
pub(super) fn parse(
    text: &str,
    mut builder: TreeBuilder,
    mut is_enough: impl FnMut(&str) -> bool,
) -> Result<Node, ParseError> {
    builder.merges = true;
    let mut anchors = YamlAnchors::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            ParseError::Syntax(format!("is not valid YAML {}", place(error.marker())))
        })?;
        if builder.is_complete() && event.is_node() {
            // A file may end in `---`.
            if event.scalar().is_some_and(|(text, _)| matches!(text, "" | "~")) {
                continue;
            }
            return Err(ParseError::Syntax(format!(
                "has a second YAML document {}",
                place(&span.start)
            )));
        }
        anchors
            .apply(event, &mut builder)
            .map_err(|why| DocumentError(format!("{why} {}", place(&span.start))))?;
        if builder.finished_top_level_key().is_some_and(&mut is_enough) {
            break;
        }
    }
    Ok(builder.finish())
}

/// The values that aliases can name. The parser numbers anchors from 1.
#[derive(Default)]
struct YamlAnchors {
    finished: HashMap<usize, SizedNode>,
    /// The anchor of each collection that has not ended yet.
    open: Vec<usize>,
}

impl YamlAnchors {
    fn apply(&mut self, event: Event, builder: &mut TreeBuilder) -> Result<(), DocumentError> {
        let (anchor, value) = match event {
            Event::Scalar { value, anchor_id, .. } if builder.expects_key() => {
                builder.key(&value)?;
                if anchor_id == 0 {
                    return Ok(());
                }
                (anchor_id, SizedNode::scalar(Node::String(value.into())))
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                (anchor_id, builder.scalar(scalar(&value, style, tag.as_deref()))?)
            }
            Event::MappingStart { anchor_id, .. } => {
                self.open.push(anchor_id);
                return builder.begin(true);
            }
            Event::SequenceStart { anchor_id, .. } => {
                self.open.push(anchor_id);
                return builder.begin(false);
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                (self.open.pop().unwrap_or_default(), builder.end())
            }
            Event::Alias { anchor_id, .. } => {
                let endless = || DocumentError("has a YAML alias inside its own anchor".into());
                let value = self.finished.get(&anchor_id).ok_or_else(endless)?;
                return match value.node.text().filter(|_| builder.expects_key()) {
                    Some(key) => builder.key(key),
                    None => builder.repeat(value),
                };
            }
            _ => return Ok(()),
        };
        if anchor != 0 {
            self.finished.insert(anchor, value);
        }
        Ok(())
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Node {
    let is_string = match tag.and_then(Tag::core_suffix) {
        Some(kind) => !matches!(kind, "null" | "bool" | "int" | "float"),
        None => !matches!(style, ScalarStyle::Plain { .. }),
    };
    match text {
        _ if is_string => Node::String(text.into()),
        "" | "~" | "null" | "Null" | "NULL" => Node::Null,
        "true" | "True" | "TRUE" => Node::Bool(true),
        "false" | "False" | "FALSE" => Node::Bool(false),
        _ if json_number(text).is_some() => Node::Number(text.into()),
        _ => Node::String(text.into()),
    }
}

fn place(marker: &Marker) -> String {
    format!("at line {} column {}", marker.line(), marker.col() + 1)
}
