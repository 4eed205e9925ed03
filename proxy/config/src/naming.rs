//! How tools and prompts are named in the merged namespace.

use crate::file;
use crate::reader::{Checked, Reader};

/// The `naming` section.
#[derive(Clone, Debug)]
pub struct Naming {
    /// Holds `{upstream}` and `{name}` once each, among characters that are safe in a name.
    pub template: String,
    /// The longest name that is published as it is.
    pub max_length: usize,
}

impl Naming {
    pub(crate) fn read(file: &file::Naming, reader: &Reader) -> Checked<Self> {
        let expected = "`{upstream}` and `{name}` once each, among letters, digits, `_` and `-`";
        let template = reader.optional(&file.template, expected, |template| {
            let rest = template.replacen("{upstream}", "_", 1).replacen("{name}", "_", 1);
            let complete = template.contains("{upstream}") && template.contains("{name}");
            (complete && rest.chars().all(Self::is_safe)).then(|| template.to_owned())
        })?;
        Ok(Self {
            template: template.unwrap_or_else(|| "{upstream}__{name}".to_owned()),
            max_length: reader.count_within(&file.max_length, 16, 128)?.unwrap_or(48),
        })
    }

    /// The upstream's own name, if the template gives `name` for it with this prefix.
    pub fn invert<'n>(&self, prefix: &str, name: &'n str) -> Option<&'n str> {
        if prefix.is_empty() {
            return Some(name);
        }
        let template = self.template.replace("{upstream}", &prefix.replace('.', "_"));
        let (before, after) = template.split_once("{name}")?;
        name.strip_prefix(before)?.strip_suffix(after).filter(|own| !own.is_empty())
    }

    /// Whether every model API takes `c` in a tool's name.
    pub fn is_safe(c: char) -> bool {
        c.is_ascii_alphanumeric() || c == '_' || c == '-'
    }
}
