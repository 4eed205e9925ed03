//! A request to an identity.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use moka::sync::Cache;
use wyegate_config::{Addresses, Auth, KeyDigest};
use wyegate_net::TlsError;
use wyegate_policy::{Caller, UserId};

use crate::api_key::{self, ApiKey, only_value};
use crate::claims::Claims;
use crate::issuer::Issuer;
use crate::{Context, Identity, Login, Unauthenticated, login};

const MOST_VERIFIED: u64 = 50_000;
const FORGET_UNUSED_AFTER: Duration = Duration::from_secs(900);

/// Recognises one tenant's callers.
pub struct Authenticator {
    tenant: String,
    context: Arc<Context>,
    /// Set if the tenant has no `auth`.
    anonymous: Option<Arc<Identity>>,
    keys: HashMap<KeyDigest, ApiKey>,
    issuers: Vec<Issuer>,
    login: Option<Arc<Login>>,
    verified: Cache<KeyDigest, Verified>,
}

#[derive(Clone)]
struct Verified {
    identity: Arc<Identity>,
    /// When an opaque token must be asked about again.
    stale: Option<SystemTime>,
    /// How often, by then, a provider had withdrawn a key or the store had lost its sign-ins.
    withdrawals: u64,
}

impl Authenticator {
    /// With no `auth`, every request is the tenant's anonymous user.
    pub fn new(
        tenant: &str,
        auth: Option<Auth>,
        addresses: &Addresses,
        context: &Arc<Context>,
    ) -> Result<Self, TlsError> {
        let anonymous = Caller::new(UserId::anonymous(tenant), Vec::new());
        let anonymous = auth.is_none().then(|| Arc::new(Identity::lasting(anonymous)));
        let Auth { api_keys, issuers, login } = auth.unwrap_or_default();
        let issuer =
            |settings| Ok(Issuer::new(tenant, addresses, settings, context.fetchers()?.providers));
        Ok(Self {
            tenant: tenant.to_owned(),
            context: context.clone(),
            anonymous,
            keys: api_keys.into_iter().map(|key| (key.digest, ApiKey::new(tenant, key))).collect(),
            issuers: issuers.into_iter().map(issuer).collect::<Result<_, TlsError>>()?,
            login: login
                .map(|settings| Login::new(tenant, addresses, settings, context))
                .transpose()?,
            verified: Cache::builder()
                .max_capacity(MOST_VERIFIED)
                .time_to_idle(FORGET_UNUSED_AFTER)
                .build(),
        })
    }

    /// Starts fetching the providers' keys, in the background.
    pub fn start(&self) {
        self.issuers.iter().for_each(|issuer| issuer.provider.start());
        self.login.iter().for_each(|login| login.start());
    }

    /// The tenant's only user, if it has no `auth`.
    pub fn anonymous(&self) -> Option<&UserId> {
        self.anonymous.as_ref().map(|identity| &identity.caller.user)
    }

    /// The tenant's authorization server, if the proxy is that.
    pub fn login(&self) -> Option<&Arc<Login>> {
        self.login.as_ref()
    }

    /// Where a client can get a token. Clients take the first.
    pub fn authorization_servers(&self) -> impl Iterator<Item = &str> {
        let issuers = self.issuers.iter().map(|issuer| issuer.provider.settings.issuer.as_str());
        self.login.iter().map(|login| login.issuer()).chain(issuers)
    }

    /// What it should ask the first of them for.
    pub fn scopes(&self) -> &[String] {
        self.issuers.first().filter(|_| self.login.is_none()).map_or(&[], |issuer| &issuer.scopes)
    }

    /// Who is calling `endpoint`. A bearer token, if there is one, goes before the connection's
    /// certificate: that may be an ingress's.
    pub async fn authenticate(
        &self,
        headers: &HeaderMap,
        certificate: Option<&Arc<Identity>>,
        endpoint: &str,
    ) -> Result<Arc<Identity>, Unauthenticated> {
        if let Some(anonymous) = &self.anonymous {
            return Ok(anonymous.clone());
        }
        let identity = match bearer_token(headers)? {
            None => certificate.ok_or(Unauthenticated::NoToken)?.clone(),
            Some(token) => {
                let digest = KeyDigest::of(token.as_bytes());
                if let Some(key) = self.keys.get(&digest) {
                    return key.identify(headers);
                }
                let is_fresh = |known: &Verified| {
                    known.withdrawals == self.withdrawals()
                        && known.stale.is_none_or(|stale| SystemTime::now() < stale)
                };
                match self.verified.get(&digest) {
                    Some(known) if is_fresh(&known) => known.identity,
                    known => {
                        Box::pin(self.verify_and_remember(token, digest, known.is_some())).await?
                    }
                }
            }
        };
        let flaw = match () {
            () if identity.caller.user.parts()[0] != self.tenant => {
                "the certificate is another tenant's"
            }
            () if !identity.holds(&self.context.store) => {
                "the credential has expired or been revoked"
            }
            () if !identity.reaches(endpoint) => "the token is for another endpoint of this tenant",
            () => return Ok(identity),
        };
        Err(Unauthenticated::invalid(flaw))
    }

    fn withdrawals(&self) -> u64 {
        let of_keys: u64 = self.issuers.iter().map(|issuer| issuer.provider.withdrawals()).sum();
        of_keys + self.login.as_ref().map_or(0, |_| self.context.store.losses())
    }

    async fn verify_and_remember(
        &self,
        token: &str,
        digest: KeyDigest,
        was_good: bool,
    ) -> Result<Arc<Identity>, Unauthenticated> {
        let withdrawals = self.withdrawals();
        let (identity, stale) = self.verify(token, was_good).await?;
        let identity = Arc::new(identity);
        self.verified.insert(digest, Verified { identity: identity.clone(), stale, withdrawals });
        Ok(identity)
    }

    async fn verify(
        &self,
        token: &str,
        was_good: bool,
    ) -> Result<(Identity, Option<SystemTime>), Unauthenticated> {
        if let Some(login) = self.login.as_ref().filter(|_| token.starts_with(login::ACCESS_PREFIX))
        {
            return Ok((login.identify(token).await?, None));
        }
        // Only to choose whose keys to check it with.
        if let Ok(unverified) = jsonwebtoken::dangerous::insecure_decode_claims::<Claims>(token) {
            let name = unverified
                .text("iss")
                .ok_or_else(|| Unauthenticated::invalid("the claim `iss` is missing"))?;
            let issuer = self
                .issuers
                .iter()
                .find(|issuer| issuer.provider.settings.names().any(|own| own == name));
            let issuer = issuer.ok_or_else(|| {
                Unauthenticated::Invalid(format!(
                    "the issuer `{name:.200}` is not one of this tenant's"
                ))
            })?;
            return Ok((issuer.verify_jwt(token).await?, None));
        }
        let is_own = token.is_empty()
            || [api_key::PREFIX, login::ACCESS_PREFIX, login::REFRESH_PREFIX]
                .iter()
                .any(|own| token.starts_with(own));
        for issuer in self.issuers.iter().filter(|_| !is_own) {
            if let Some(answer) = issuer.verify_opaque(token, was_good).await {
                return answer.map(|(identity, stale)| (identity, Some(stale)));
            }
        }
        Err(Unauthenticated::invalid("the token is neither a JWT nor a key of this tenant"))
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<Option<&str>, Unauthenticated> {
    let Some(value) = only_value(headers, &AUTHORIZATION)? else { return Ok(None) };
    let value = str::from_utf8(value)
        .map_err(|_| Unauthenticated::invalid("the Authorization header is not text"))?;
    let (scheme, token) = value.split_once(' ').unwrap_or((value, ""));
    Ok(scheme.eq_ignore_ascii_case("bearer").then(|| token.trim()))
}
