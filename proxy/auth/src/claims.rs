//! From a provider's claims to a caller.

use std::collections::HashSet;

use serde_json::{Map, Value};
use wyegate_config::Provider;
use wyegate_policy::{Caller, UserId};

use crate::Unauthenticated;

const LONGEST_NAME: usize = 1024;

/// The claims of a token whose origin has been verified.
#[derive(Clone, Default, serde::Deserialize)]
pub(crate) struct Claims(pub(crate) Map<String, Value>);

impl Claims {
    /// The claim with this name, or at this path with dots. A URL-shaped name has dots of its own.
    pub(crate) fn get(&self, path: &str) -> Option<&Value> {
        find(&self.0, path)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    /// A claim that is one value or a list of them.
    pub(crate) fn values(&self, path: &str) -> Result<Vec<String>, Unauthenticated> {
        let values = match self.get(path) {
            None => Some(Vec::new()),
            Some(Value::Array(values)) => values.iter().map(scalar).collect(),
            Some(value) => scalar(value).map(|value| vec![value]),
        };
        values.ok_or_else(|| {
            Unauthenticated::Invalid(format!(
                "the claim `{path}` is neither a value nor a list of values"
            ))
        })
    }

    /// The scopes, under RFC 9068's name or under Entra's and Okta's.
    pub(crate) fn scopes(&self) -> Result<HashSet<String>, Unauthenticated> {
        let lists = [self.values("scope")?, self.values("scp")?];
        Ok(lists.iter().flatten().flat_map(|scopes| scopes.split(' ')).map(str::to_owned).collect())
    }

    pub(crate) fn caller(
        &self,
        tenant: &str,
        provider: &Provider,
    ) -> Result<Caller, Unauthenticated> {
        let rules = &provider.claims;
        for (claim, value) in &rules.required {
            if !self.values(claim)?.contains(value) {
                return Err(Unauthenticated::Invalid(format!(
                    "the claim `{claim}` does not have its required value"
                )));
            }
        }
        let user = self.get(&rules.user).and_then(scalar).filter(|user| is_name(user));
        let user = user.ok_or_else(|| {
            Unauthenticated::Invalid(format!("the user claim `{}` is missing", rules.user))
        })?;
        // At many providers anyone can type any address.
        if rules.user == "email"
            && self
                .get("email_verified")
                .and_then(scalar)
                .is_some_and(|verified| verified == "false")
        {
            return Err(Unauthenticated::invalid("the user's email address is not verified"));
        }
        let points_elsewhere =
            self.0.get("_claim_names").is_some_and(|names| names.get(&rules.groups).is_some())
                || (rules.groups == "groups" && self.0.contains_key("hasgroups"));
        if points_elsewhere && self.get(&rules.groups).is_none() {
            return Err(Unauthenticated::GroupOverage);
        }
        let named = |id: String| rules.group_names.get(&id).cloned().unwrap_or(id);
        let groups = self.values(&rules.groups)?.into_iter().map(named);
        Ok(confined(
            UserId::new(tenant, &provider.issuer, &user),
            groups,
            rules.allowed_groups.as_ref(),
        ))
    }
}

/// A caller with only those of `groups` that their voucher is `allowed` to confer.
pub(crate) fn confined(
    user: UserId,
    groups: impl Iterator<Item = String>,
    allowed: Option<&HashSet<String>>,
) -> Caller {
    let groups = groups.filter(|group| allowed.is_none_or(|allowed| allowed.contains(group)));
    Caller { is_confined: allowed.is_some(), ..Caller::new(user, groups.collect()) }
}

/// A user's name is kept in tokens, tables and logs, so it is bounded.
pub(crate) fn is_name(text: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.len())
}

fn find<'c>(claims: &'c Map<String, Value>, path: &str) -> Option<&'c Value> {
    let nested = |(dot, _)| find(claims.get(&path[..dot])?.as_object()?, &path[dot + 1..]);
    claims
        .get(path)
        .or_else(|| path.match_indices('.').find_map(nested))
        .filter(|value| !value.is_null())
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}
