//! The crate through its public API. One test binary, because each one costs a link.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "tests fail by panic")]

mod sealing;
