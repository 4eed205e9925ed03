//! What must hold for any input. The fuzzer runs these, and so do the tests, on `fuzz/seeds/`.

mod envelope;
mod events;
mod importers;
mod names;
mod tokens;

/// Panics if the input shows a fault.
pub(crate) type Check = fn(&[u8]);

pub(crate) const ALL: [(&str, Check); 5] = [
    ("envelope", envelope::check),
    ("events", events::check),
    ("importers", importers::check),
    ("names", names::check),
    ("tokens", tokens::check),
];
