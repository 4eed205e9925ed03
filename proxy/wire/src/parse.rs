//! Bytes to messages.

use std::fmt;

use bytes::Bytes;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::lossy::Lossy;
use crate::object::{Members, folds_onto};
use crate::{AmbiguousKey, Code, Json, Message, Notification, Request, RpcError, Text, salvage};

const MAX_BATCH: usize = 100;
const ENVELOPE_KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

/// What one HTTP body, line or event holds.
#[derive(Debug, PartialEq, Eq)]
pub enum Payload {
    /// One message.
    One(Message),
    /// An array of messages, which only 2025-03-26 allows.
    Batch(Vec<Message>),
}

/// Bytes that are not a JSON-RPC message.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Malformed {
    /// What is wrong.
    pub problem: Problem,
    /// The message's id, or `null` if that could not be read.
    pub id: Json,
    /// Whether it was meant as a response, so that whoever waits for it can be told.
    pub is_response: bool,
}

/// Why bytes are not a JSON-RPC message. None of these quotes the input.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// Not text.
    #[error("the message is not UTF-8")]
    NotUtf8,
    /// Not JSON.
    #[error("the message is not JSON: {0}")]
    NotJson(serde_json::Error),
    /// Past the limit on nesting.
    #[error("the message nests deeper than {0} levels (bounds.nesting)")]
    TooDeep(usize),
    /// Open to two readings.
    #[error(transparent)]
    Ambiguous(#[from] AmbiguousKey),
    /// JSON of the wrong shape.
    #[error("the message is not JSON-RPC 2.0: {0}")]
    Shape(&'static str),
}

impl Malformed {
    /// The error to answer with.
    pub fn to_error(&self) -> RpcError {
        match self.problem {
            Problem::NotUtf8 | Problem::NotJson(_) => RpcError::new(Code::PARSE_ERROR, self),
            _ => RpcError::new(Code::INVALID_REQUEST, self),
        }
    }
}

impl Payload {
    /// Reads a message or a batch that nests at most `max_depth` levels.
    pub fn parse(bytes: Bytes, max_depth: usize) -> Result<Self, Malformed> {
        Self::read(bytes.clone(), max_depth).map_err(|problem| {
            let (id, is_response) = salvage::outline(&bytes).unwrap_or((Json::NULL, false));
            Malformed { problem, id, is_response }
        })
    }

    fn read(bytes: Bytes, max_depth: usize) -> Result<Self, Problem> {
        let text = on_one_line(bytes)?;
        if !text.starts_with('[') {
            return message(&text, max_depth).map(Self::One);
        }
        let count = serde_json::from_str::<Vec<IgnoredAny>>(&text).map_err(Problem::NotJson)?.len();
        if !(1..=MAX_BATCH).contains(&count) {
            return Err(Problem::Shape("a batch holds 1 to 100 messages"));
        }
        let items: Vec<&RawValue> = serde_json::from_str(&text).map_err(Problem::NotJson)?;
        let messages = items.iter().map(|item| message(&text.slice_ref(item.get()), max_depth));
        messages.collect::<Result<_, _>>().map(Self::Batch)
    }

    /// The messages, in order.
    pub fn into_messages(self) -> impl Iterator<Item = Message> {
        let (one, batch) = match self {
            Self::One(message) => (Some(message), Vec::new()),
            Self::Batch(messages) => (None, messages),
        };
        one.into_iter().chain(batch)
    }
}

fn on_one_line(bytes: Bytes) -> Result<Text, Problem> {
    let text = Text::from_utf8(bytes).map_err(|_| Problem::NotUtf8)?;
    let trimmed = text.trim_start_matches('\u{feff}').trim_ascii();
    if memchr::memchr2(b'\r', b'\n', trimmed.as_bytes()).is_none() {
        return Ok(text.slice_ref(trimmed));
    }
    // Checked first, because a break inside a string is an error that a space would hide.
    serde_json::from_str::<IgnoredAny>(trimmed).map_err(Problem::NotJson)?;
    Ok(trimmed.replace(['\r', '\n'], " ").into())
}

fn message(text: &Text, max_depth: usize) -> Result<Message, Problem> {
    let mut envelope = Envelope::default();
    let mut parser = serde_json::Deserializer::from_str(text);
    match parser.deserialize_map(&mut envelope).and_then(|()| parser.end()) {
        Err(error) if error.is_data() => Err(Problem::Shape(
            "it, and its params, result or error, must be an object of at most 10,000 members",
        )),
        Err(error) => Err(Problem::NotJson(error)),
        Ok(()) if nests_deeper(text.as_bytes(), max_depth) => Err(Problem::TooDeep(max_depth)),
        Ok(()) => envelope.into_message(text),
    }
}

fn nests_deeper(json: &[u8], max_depth: usize) -> bool {
    // With too few brackets to nest that deep, there is no need to find the strings.
    if memchr::memchr2_iter(b'{', b'[', json).nth(max_depth).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0usize, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string && depth == max_depth => return true,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// A message's members, with `params`, `result` and `error` opened in the same pass.
#[derive(Default)]
struct Envelope<'a> {
    version: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<Members<'a>>,
    result: Option<Members<'a>>,
    error: Option<Members<'a>>,
    ambiguous: Option<AmbiguousKey>,
}

impl Envelope<'_> {
    fn into_message(self, text: &Text) -> Result<Message, Problem> {
        if let Some(key) = self.ambiguous {
            return Err(key.into());
        }
        if self.version.map(RawValue::get) != Some(r#""2.0""#) {
            return Err(Problem::Shape(r#"`jsonrpc` must be "2.0""#));
        }
        let id = self.id.map(|id| Json::trusted(text.slice_ref(id.get())));
        let open = |members: Members<'_>| members.into_object(text);
        let Some(method) = self.method else {
            let outcome = match (self.result, self.error) {
                (Some(result), None) => Ok(open(result)),
                (None, Some(error)) => Err(RpcError(open(error))),
                _ => return Err(Problem::Shape("it needs one of `method`, `result` and `error`")),
            };
            return Ok(Message::response(id.unwrap_or(Json::NULL), outcome));
        };
        if self.result.is_some() || self.error.is_some() {
            return Err(Problem::Shape("a request has no `result` or `error`"));
        }
        let method = Json::trusted(text.slice_ref(method.get())).text();
        let method = method.ok_or(Problem::Shape("`method` must be a string"))?;
        let params = self.params.map(open).unwrap_or_default();
        match id {
            None => Ok(Message::Notification(Notification { method, params })),
            Some(id) if id.is_token() => Ok(Message::Request(Request { id, method, params })),
            Some(_) => Err(Problem::Shape("`id` must be a string or a number")),
        }
    }
}

impl<'de> Visitor<'de> for &mut Envelope<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut seen = [false; ENVELOPE_KEYS.len()];
        while let Some(Lossy(name)) = map.next_key()? {
            let mut known = ENVELOPE_KEYS.into_iter().zip(&mut seen);
            if let Some((key, seen)) = known.find(|(key, _)| folds_onto(&name, key))
                && (std::mem::replace(seen, true) || name != key)
            {
                self.ambiguous = Some(AmbiguousKey(key));
            }

            match &*name {
                "jsonrpc" => self.version = Some(map.next_value()?),
                "id" => self.id = Some(map.next_value()?),
                "method" => self.method = Some(map.next_value()?),
                "params" => self.params = map.next_value()?,
                "result" => self.result = map.next_value()?,
                "error" => self.error = map.next_value()?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
