//! The HTTP front door, for clients of both eras.
