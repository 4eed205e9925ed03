//! Keeps a caller's own keys from becoming parameters that the caller was not given.
//!
//! An exploded object's keys are sent as names of their own, and so are a form's fields. Many
//! frameworks look a name up in the path, the query, the cookies and the form alike.

use std::cell::OnceCell;
use std::collections::HashSet;

use wyegate_policy::FoldedArgumentName;

use crate::{BodyEncoding, ObjectKeys, ParameterLocation, RestOperation};

/// The names that have a meaning in one operation's request.
pub(super) struct RequestNames<'a> {
    operation: &'a RestOperation,
    /// The parameters that the proxy sends itself.
    configured: &'a [(ParameterLocation, String)],
    /// Made only for a call that has keys of its own, which few do.
    folded: OnceCell<HashSet<FoldedArgumentName>>,
}

impl<'a> RequestNames<'a> {
    pub(super) fn new(
        operation: &'a RestOperation,
        configured: &'a [(ParameterLocation, String)],
    ) -> Self {
        Self { operation, configured, folded: OnceCell::new() }
    }

    /// Whether an object may be sent with `key` as a name. `described` is what its schema says.
    pub(super) fn allow(&self, key: &str, described: &ObjectKeys) -> bool {
        match described {
            ObjectKeys::Only(names) => {
                names.iter().any(|name| name == key) && !self.is_configured(key)
            }
            ObjectKeys::Any => self.is_free(key),
        }
    }

    /// Whether no server would take `key` for one of the request's own names.
    pub(super) fn is_free(&self, key: &str) -> bool {
        let taken = self.folded.get_or_init(|| self.all().map(FoldedArgumentName::of).collect());
        // Some frameworks take the request's method from `_method`.
        let is_method = !key.starts_with(char::is_alphanumeric)
            && FoldedArgumentName::of("method").is_spelt_by(key);
        !is_method && FoldedArgumentName::readings_of(key).all(|name| !taken.contains(&name))
    }

    fn is_configured(&self, key: &str) -> bool {
        self.configured.iter().any(|(_, name)| FoldedArgumentName::of(name).is_spelt_by(key))
    }

    fn all(&self) -> impl Iterator<Item = &str> {
        let RestOperation { parameters, body, path, .. } = self.operation;
        let fields = match body.as_ref().map(|body| &body.encoding) {
            Some(BodyEncoding::Form(fields) | BodyEncoding::Multipart(fields)) => &fields[..],
            _ => &[],
        };
        let parameters = parameters.iter().map(|it| (&it.name, &it.spread_keys));
        let described = parameters.chain(fields.iter().map(|it| (&it.name, &it.spread_keys)));
        let described = described.flat_map(|(name, keys)| match keys {
            ObjectKeys::Only(keys) => keys.iter().chain([name]),
            ObjectKeys::Any => [].iter().chain([name]),
        });
        let fixed = path.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
        let names = described.chain(self.configured.iter().map(|(_, name)| name));
        names.map(String::as_str).chain(fixed.filter_map(|pair| pair.split('=').next()))
    }
}
