//! One namespace over many upstreams.
