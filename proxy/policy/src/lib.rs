//! Callers, rules and the one access decision.
