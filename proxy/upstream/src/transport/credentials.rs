//! What a link adds to each request to an upstream, or to its child's environment: a token, and who
//! is calling.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use http::HeaderMap;
use wyegate_auth::SubjectToken;
use wyegate_credential::{IdentityInjector, UpstreamTokenCache, UpstreamTokenSource};
use wyegate_policy::{Caller, UserId};
use wyegate_wire::SecretSet;

/// The caller that requests are made for, at an upstream that needs more than their user id.
#[derive(Clone)]
pub struct OnBehalfOfCaller {
    /// The user and their groups.
    pub caller: Arc<Caller>,
    /// The token from their identity provider, if it is exchanged for the upstream's.
    pub subject: Option<SubjectToken>,
}

/// One upstream's sources of tokens (`oauth` or `user_secret`) and of identity headers (`identity`).
pub(crate) struct UpstreamCredentials {
    pub(crate) source: Option<UpstreamTokenSource>,
    /// The tokens that all links use, unless each user has their own.
    pub(crate) common_tokens: Option<Arc<UpstreamTokenCache>>,
    pub(crate) identity: Option<Arc<IdentityInjector>>,
}

/// The token and the identity that one link's requests carry.
pub(crate) struct LinkCredentials {
    pub(crate) tokens: Option<Arc<UpstreamTokenCache>>,
    identity: Option<Arc<IdentityInjector>>,
    /// On a user's link, the caller for whom the requests that belong to no call are made.
    last_caller: ArcSwapOption<Caller>,
}

impl UpstreamCredentials {
    pub(crate) fn new(
        source: Option<UpstreamTokenSource>,
        identity: Option<IdentityInjector>,
        has_per_user_tokens: bool,
    ) -> Self {
        let common = source.as_ref().filter(|_| !has_per_user_tokens);
        let common_tokens = common.map(|source| UpstreamTokenCache::new(source, None));
        Self { source, common_tokens, identity: identity.map(Arc::new) }
    }

    /// The credentials for a link of `user`'s, or for a shared one. `None` if the upstream has
    /// neither tokens nor `identity`.
    pub(crate) fn for_link(&self, user: Option<&UserId>) -> Option<Arc<LinkCredentials>> {
        let user_tokens =
            || Some(UpstreamTokenCache::new(self.source.as_ref()?, Some(user?.clone())));
        let tokens = self.common_tokens.clone().or_else(user_tokens);
        (tokens.is_some() || self.identity.is_some()).then(|| {
            let identity = self.identity.clone();
            Arc::new(LinkCredentials { tokens, identity, last_caller: ArcSwapOption::empty() })
        })
    }

    /// The headers that name the caller of one call. Empty if the upstream has no `identity`.
    pub(crate) fn identity_headers(&self, on_behalf_of: Option<&OnBehalfOfCaller>) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if let (Some(identity), Some(on_behalf_of)) = (&self.identity, on_behalf_of) {
            identity.inject(Some(&on_behalf_of.caller), &mut headers);
        }
        headers
    }
}

impl LinkCredentials {
    /// Remembers the latest groups and provider token of the link's own user.
    pub(crate) fn remember_caller(&self, on_behalf_of: &OnBehalfOfCaller) {
        self.last_caller.store(Some(on_behalf_of.caller.clone()));
        if let (Some(tokens), Some(subject)) = (&self.tokens, &on_behalf_of.subject) {
            tokens.set_subject_token(subject);
        }
    }

    /// Adds the identity headers, unless the request's call has brought its own.
    pub(crate) fn add_identity(&self, headers: &mut HeaderMap) {
        if let Some(identity) = self.identity.as_ref().filter(|it| !it.is_injected(headers)) {
            identity.inject(self.last_caller.load().as_deref(), headers);
        }
    }

    /// The tokens that the upstream has been sent lately, to be redacted in what it says.
    pub(crate) fn recent_tokens(&self) -> Option<Arc<SecretSet>> {
        self.tokens.as_ref()?.recent_tokens()
    }
}
