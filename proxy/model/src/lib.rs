//! Completions from a language model's server.
//!
//! A [`Prompt`] and a [`Completion`] are in MCP's terms (`chat`). `openai` and `ollama` say them in
//! a server's, and a [`Model`] keeps the queue.

mod chat;
mod model;
mod ollama;
mod openai;
mod stream;

pub use chat::{Completion, Prompt, blocks};
pub use model::{Model, ModelError};
