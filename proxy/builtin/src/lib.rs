//! Servers that run in the proxy, and the ranking of tool search.
//!
//! A [`Builtin`] is an rmcp server like any other, behind a pair of channels. So it knows nothing
//! of grants or limits, and does whatever needs its caller's rights through the [`Host`] of a call.

pub mod finder;
mod gist;
mod host;
mod model_tools;
mod rank;
mod reply;
mod server;
mod skills;

pub use host::{Generated, Hear, Host, Hosting, Setback};
pub use rank::Terms;
pub use server::{Builtin, Port};
pub use skills::{APPLY_TOOL, Findings, Skills};
