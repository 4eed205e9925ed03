//! A completion that arrives in pieces.

use bytes::{Bytes, BytesMut};
use wyegate_config::ModelApi;
use wyegate_wire::sse::Decoder;
use wyegate_wire::{Json, Text};

use crate::{Completion, ModelError, ollama, openai};

/// What one message of a stream adds.
pub(crate) struct Delta {
    pub(crate) text: Text,
    /// Why the answer is over, if it is.
    pub(crate) ending: Option<Text>,
    pub(crate) tokens: Option<u64>,
}

/// Puts a completion together from the chunks of a reply.
pub(crate) struct Assembly {
    api: ModelApi,
    framing: Framing,
    text: String,
    ending: Option<Text>,
    tokens: Option<u64>,
    /// Whether the last message has come. The server may still hold the connection open.
    pub(crate) is_over: bool,
}

enum Framing {
    Events(Decoder),
    /// With what has come of the next.
    Lines(BytesMut),
    /// The server has not streamed.
    Whole(BytesMut),
}

impl Assembly {
    pub(crate) fn new(api: ModelApi, is_event_stream: bool) -> Self {
        let framing = match (api, is_event_stream) {
            // The reply as a whole has a limit.
            (_, true) => Framing::Events(Decoder::new(usize::MAX)),
            (ModelApi::Ollama, false) => Framing::Lines(BytesMut::new()),
            (ModelApi::OpenAi, false) => Framing::Whole(BytesMut::new()),
        };
        Self { api, framing, text: String::new(), ending: None, tokens: None, is_over: false }
    }

    /// Returns the text that `chunk` adds.
    pub(crate) fn push(&mut self, chunk: &[u8]) -> Result<&str, ModelError> {
        let (before, mut messages) = (self.text.len(), Vec::<Bytes>::new());
        match &mut self.framing {
            Framing::Events(decoder) => {
                decoder.push(chunk);
                while let Some(event) = decoder.pop().map_err(|_| ModelError::Malformed)? {
                    messages.push(event.data);
                }
            }
            Framing::Lines(line) => {
                for part in chunk.split_inclusive(|&byte| byte == b'\n') {
                    line.extend_from_slice(part);
                    messages.extend(part.ends_with(b"\n").then(|| line.split().freeze()));
                }
            }
            Framing::Whole(reply) => reply.extend_from_slice(chunk),
        }
        messages.iter().try_for_each(|message| self.add(message))?;
        Ok(&self.text[before..])
    }

    /// Some servers end a stream without `[DONE]`, but none without a reason to stop.
    pub(crate) fn finish(mut self) -> Result<Completion, ModelError> {
        if let Framing::Lines(rest) | Framing::Whole(rest) = &mut self.framing {
            let rest = rest.split();
            self.add(&rest)?;
        }
        let ending = self.ending.ok_or(ModelError::BrokeOff)?;
        Ok(Completion {
            model: None,
            is_cut_short: ending == "length",
            is_filtered: ending == "content_filter",
            text: self.text.into(),
            tool_uses: Vec::new(),
            tokens: self.tokens,
        })
    }

    fn add(&mut self, message: &[u8]) -> Result<(), ModelError> {
        let message = match str::from_utf8(message.trim_ascii()) {
            _ if self.is_over => return Ok(()),
            Ok("") => return Ok(()),
            Ok("[DONE]") => {
                self.ending.get_or_insert_default();
                self.is_over = true;
                return Ok(());
            }
            text => text.ok().and_then(|text| Json::parse(text)?.object()),
        };
        let message = message.ok_or(ModelError::Malformed)?;
        if message.get("error").is_some() {
            return Err(ModelError::BrokeOff);
        }
        let delta = match self.api {
            ModelApi::OpenAi => openai::delta(&message),
            ModelApi::Ollama => ollama::delta(&message),
        };
        self.text.push_str(&delta.text);
        // OpenAI's usage follows its reason to stop.
        self.is_over = matches!(self.api, ModelApi::Ollama) && delta.ending.is_some();
        self.ending = delta.ending.or(self.ending.take());
        self.tokens = delta.tokens.or(self.tokens);
        Ok(())
    }
}
