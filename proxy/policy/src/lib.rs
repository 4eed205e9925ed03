//! Callers, rules and the one access decision. No I/O.
//!
//! [`Policy::authorize`] decides both what a caller sees and what they may use. It is the only
//! source of a [`Permit`], and nothing reaches an upstream without one.

mod caller;
mod decision;
mod filter;
mod globs;
mod grant;
mod limit;

pub use caller::{Caller, UserId};
pub use decision::{Denied, Permit, Policy, Rights, Rules, Target, UpstreamId};
pub use filter::ToolFilter;
pub use globs::Globs;
pub use grant::{AccessGrant, Audience, Permission, PrincipalType};
pub use limit::{Limit, Measure, Per, Rate, Scope};
