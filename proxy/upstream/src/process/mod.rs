//! Child processes: how they start, how many there may be, and how they end.

mod child;
mod keeper;
mod slots;

pub(crate) use child::{Child, Pipes};
pub(crate) use keeper::Keeper;
pub use keeper::{KEEPER_COMMAND, keep_children};
pub(crate) use slots::Slots;
