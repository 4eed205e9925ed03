//! Splits valid JSON into values. `serde_json` checks the syntax first, but would round numbers.

use std::borrow::Cow;

use wyegate_wire::Json;

use super::builder::TreeBuilder;
use crate::document::DocumentError;
use crate::document::node::Node;

pub(super) fn parse_valid(text: &str, mut builder: TreeBuilder) -> Result<Node, DocumentError> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'{' | b'[' => builder.begin(byte == b'{')?,
            b'}' | b']' => _ = builder.end(),
            b'"' => {
                while let Some(&byte) = bytes.get(at).filter(|&&byte| byte != b'"') {
                    at += if byte == b'\\' { 2 } else { 1 };
                }
                at += 1;
                let string = unescaped(&text[start..at]);
                match builder.expects_key() {
                    true => builder.key(&string)?,
                    false => _ = builder.scalar(Node::String(string.into()))?,
                }
            }
            b't' | b'f' | b'n' | b'-' | b'0'..=b'9' => {
                at += bytes[at..].iter().take_while(|byte| !b",]} \t\r\n".contains(byte)).count();
                builder.scalar(match byte {
                    b'n' => Node::Null,
                    b't' | b'f' => Node::Bool(byte == b't'),
                    _ => Node::Number(text[start..at].into()),
                })?;
            }
            _ => {}
        }
    }
    Ok(builder.finish())
}

fn unescaped(literal: &str) -> Cow<'_, str> {
    if !literal.contains('\\') {
        return literal[1..literal.len() - 1].into();
    }
    // `Json` also reads half of a surrogate pair, which a cut description may end in.
    let lossy = || Some(Json::parse(literal)?.text()?.to_string());
    serde_json::from_str::<String>(literal).ok().or_else(lossy).unwrap_or_default().into()
}
