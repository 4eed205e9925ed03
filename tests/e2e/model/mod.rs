//! The fallback model, in both dialects.
