//! Finds the id of a message that cannot be parsed, so that whoever waits for it can be told.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Json;

/// How far from either end of broken JSON its id is looked for.
const REACH: usize = 64;

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
}

/// The message's id, and whether it is a response.
pub(crate) fn outline(bytes: &[u8]) -> Option<(Json, bool)> {
    let bytes = bytes.trim_ascii();
    if bytes.starts_with(b"{")
        && let Ok(Outline { id, method }) = serde_json::from_slice(bytes)
    {
        return Some((Json::parse(id.get()).filter(Json::is_token)?, method.is_none()));
    }
    // Not even JSON, as with `NaN` or Latin-1. Writers put a response's id first or last.
    let squeezed = |part: &[u8]| String::from_utf8_lossy(part).replace(' ', "");
    let head = squeezed(&bytes[..bytes.len().min(REACH)]).replace(r#""jsonrpc":"2.0","#, "");
    let tail =
        squeezed(&bytes[bytes.len().saturating_sub(REACH)..]).replace(r#","jsonrpc":"2.0""#, "");
    let answers =
        |members: &str| members.starts_with(r#""result":"#) || members.starts_with(r#""error":"#);
    let members = head.strip_prefix('{')?;
    let id = match members.strip_prefix(r#""id":"#) {
        Some(rest) => rest.split_once(',').filter(|(_, rest)| answers(rest))?.0,
        None => tail.strip_suffix('}')?.rsplit_once(r#","id":"#).filter(|_| answers(members))?.1,
    };
    Some((Json::from(id.parse::<u64>().ok()?), true))
}
