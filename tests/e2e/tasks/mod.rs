//! The tasks extension.
