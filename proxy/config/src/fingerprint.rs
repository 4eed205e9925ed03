//! Tells whether a part of the file still means what it did, so that a reload can leave it running.

use serde_json::Value;

use crate::KeyDigest;
use crate::reader::Reader;

/// Equal for two parts with the same keys and values, after references are replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(KeyDigest);

impl Fingerprint {
    /// Of any text.
    pub fn of(text: impl AsRef<[u8]>) -> Self {
        Self(KeyDigest::of(text.as_ref()))
    }
}

impl Reader<'_> {
    /// Of the part at a JSON pointer, less one of its keys.
    pub(crate) fn fingerprint(&self, pointer: &str, less: &str) -> Fingerprint {
        let Some(tree) = self.tree.get_or_init(|| serde_saphyr::from_str(self.source).ok()) else {
            return Fingerprint::of(self.source);
        };
        let mut part: Value = tree.pointer(pointer).cloned().unwrap_or_default();
        part.as_object_mut().map(|members| members.remove(less));
        self.resolve("", &mut part);
        Fingerprint::of(part.to_string())
    }

    fn resolve(&self, key: &str, part: &mut Value) {
        match part {
            Value::String(text) => {
                *text = self.expand(text).map(|expanded| expanded.text).unwrap_or_default();
                if key == "ca_file" {
                    *text = self.read(&self.folder.join(&*text)).unwrap_or_default();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.resolve("", item)),
            Value::Object(members) => {
                members.iter_mut().for_each(|(key, member)| self.resolve(key, member))
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}
