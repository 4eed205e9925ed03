//! Keeps a key or a token that was pasted into a field for names off the page that answers.

use wyegate_auth::FormParams;
use wyegate_gateway::RequestContext;

/// The fields that hold names or words to search for, which pages repeat in their answers and forms.
const NAME_FIELDS: [&str; 7] = ["q", "group", "tool", "user", "groups", "issuer", "endpoint"];
/// What stands in for a key or a token in one of those fields.
pub(crate) const HIDDEN_CREDENTIAL: &str = "(a key or token)";

/// Replaces every name that is a key or a token, before any page reads it.
pub(crate) fn hide(context: &RequestContext, params: &mut FormParams) {
    let authenticator = context.tenant().authenticator();
    for field in NAME_FIELDS {
        if params.get(field).is_some_and(|value| authenticator.looks_like_credential(value)) {
            params.set(field, HIDDEN_CREDENTIAL);
        }
    }
}
