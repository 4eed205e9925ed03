//! Reads YAML into values with positions, replaces references, and reports what is wrong.
//!
//! Nothing here depends on a particular section of the file.

pub(crate) mod diagnostic;
pub(crate) mod digest;
pub(crate) mod fingerprint;
pub(crate) mod json_value;
pub(crate) mod pem;
pub(crate) mod reader;
pub(crate) mod secrets;
pub(crate) mod size_limit;
pub(crate) mod substitute;
pub(crate) mod unusual_spaces;
pub(crate) mod watched_files;
mod yaml;

pub(crate) use self::reader::{ConfigReader, ConfigResult};
pub(crate) use self::yaml::{
    HasYamlLocation, NarrowingList, Spanned, YamlKey, YamlMap, YamlScalar, even_if_empty,
    narrowing_list, or_empty,
};
