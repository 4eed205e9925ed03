//! Sealed tokens and shared state.
