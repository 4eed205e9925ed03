//! Configuration files to checked settings.
