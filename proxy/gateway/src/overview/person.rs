//! Finds the person whom an admin asks about, and the identity that their request would have.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wyegate_auth::{CallerIdentity, KnownPerson};
use wyegate_policy::{Caller, UserId};
use wyegate_store::StoreError;

use super::TenantAdminView;
use crate::request::context::RequestContext;

/// Whom an admin asks about: a person, any member of some groups, or a person with other groups.
#[derive(Default)]
pub struct CallerToExplain {
    /// The audit log's `user`, a name or an email address. Empty for somebody whom no rule names.
    pub user: String,
    /// The person's issuer, unless any will do.
    pub issuer: String,
    /// The groups to assume, in place of the person's own.
    pub groups: Option<Vec<String>>,
    /// The caller as the audit line has them, if the question comes from one.
    pub audited: Option<AuditedCaller>,
}

/// The caller of a recorded call.
pub struct AuditedCaller {
    /// The caller as policy saw them. It stands in for a record that cannot be found.
    pub caller: Caller,
    /// The name of the API key that the call came with.
    pub key: Option<String>,
}

/// The caller whom an answer is about.
#[derive(Clone, Deserialize, Serialize)]
pub struct ExplainedCaller {
    /// The caller's `user` in the audit log. Empty for any member of the groups.
    pub user: String,
    /// The caller's issuer, if it is known.
    pub issuer: String,
    /// The person's name.
    pub name: Option<String>,
    /// The groups that policy was given.
    pub groups: Vec<String>,
    /// Where those groups are from.
    pub groups_from: GroupSource,
    /// The groups that `allowed_groups` drops, which only denials and limits count.
    pub dropped_groups: Vec<String>,
    /// Whether the person has groups that are not known, so that a denial of any group applies.
    #[serde(rename = "unknown_groups")]
    pub has_unknown_groups: bool,
    /// Whether the person's issuer has `allowed_groups`, so that no grant goes by their name.
    #[serde(rename = "confined")]
    pub is_confined: bool,
    /// Whether the person's record was found.
    #[serde(rename = "known")]
    pub is_known: bool,
    /// Whether the record of people could not be read, so that the person may well have a record.
    #[serde(rename = "record_unreadable")]
    pub is_record_unreadable: bool,
    /// Whether the person is revoked.
    #[serde(rename = "revoked")]
    pub is_revoked: bool,
    /// The name of the configured API key that the person calls with.
    pub key: Option<String>,
    /// Whether that key has expired or been revoked.
    #[serde(rename = "key_ended")]
    pub has_key_ended: bool,
}

/// Where the groups in an answer are from.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupSource {
    /// The person's record, or their API key.
    Record,
    /// The question.
    Question,
    /// The audit line that the question came from.
    AuditLine,
}

/// Why a question cannot be answered.
#[derive(Deserialize, Serialize)]
pub struct NoExplanation {
    /// The cause, for a program to read.
    pub reason: NoExplanationReason,
    /// The cause and the remedy, in words.
    pub why: String,
    /// The people who fit the name, if several do.
    pub people: Vec<ExplainedCaller>,
}

/// The kinds of [`NoExplanation`].
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NoExplanationReason {
    /// The question is malformed.
    Invalid,
    /// Nobody of this name has a record, so their groups are not known.
    UnknownPerson,
    /// Several people fit the name.
    SeveralPeople,
    /// The record of people cannot be read.
    StoreUnavailable,
}

pub(super) struct FoundCaller {
    identity: Arc<CallerIdentity>,
    pub(super) description: ExplainedCaller,
}

/// A person's identity by their record, and the configured key that they call with.
struct RecordedIdentity<'a> {
    identity: CallerIdentity,
    key: Option<&'a CallerIdentity>,
}

impl TenantAdminView<'_> {
    pub(super) async fn find_caller(
        &self,
        who: &CallerToExplain,
    ) -> Result<FoundCaller, NoExplanation> {
        let tenant = &self.context.tenant;
        let made_up = |groups: &[String]| {
            let user = UserId::new(tenant.name(), &who.issuer, &who.user);
            CallerIdentity::without_expiry(Caller::new(user, groups.to_vec()))
        };
        let names = [&who.user, &who.issuer].into_iter().chain(who.groups.iter().flatten());
        self.refuse_credentials(names.map(String::as_str))?;
        if tenant.authenticator().is_anonymous() {
            return Ok(self.found(self.context.identity.clone(), GroupSource::Record, true));
        } else if who.user.is_empty() {
            let identity = made_up(who.groups.as_deref().unwrap_or_default());
            return Ok(self.found(identity, GroupSource::Question, false));
        }
        let recorded = self.recorded_identities(who).await;
        let is_unavailable = recorded.is_err();
        let mut identities = recorded.unwrap_or_default();
        if identities.len() > 1 {
            let describe = |it| self.found_in_record(it, GroupSource::Record).description;
            return Err(NoExplanation {
                reason: NoExplanationReason::SeveralPeople,
                why: format!("{} people fit `{}`, so choose one", identities.len(), who.user),
                people: identities.into_iter().map(describe).collect(),
            });
        }
        let mut found = match (identities.pop(), &who.groups, &who.audited) {
            (Some(recorded), None, _) => self.found_in_record(recorded, GroupSource::Record),
            (Some(mut recorded), Some(groups), _) => {
                let (groups, own) = (groups.clone(), recorded.identity.caller.clone());
                recorded.identity.caller = Caller { groups, has_unknown_groups: false, ..own };
                self.found_in_record(recorded, GroupSource::Question)
            }
            (None, Some(groups), _) => self.found(made_up(groups), GroupSource::Question, false),
            (None, None, Some(audited)) => {
                let identity = CallerIdentity::without_expiry(audited.caller.clone());
                self.found(identity, GroupSource::AuditLine, false)
            }
            (None, None, None) => {
                let is_blocked = made_up(&[]).is_revoked(self.context.store());
                return Err(NoExplanation::without_record(&who.user, is_unavailable, is_blocked));
            }
        };
        found.description.is_record_unreadable = is_unavailable;
        Ok(found)
    }

    /// An answer repeats the names in its question, so none of them may be a key or a token.
    pub(super) fn refuse_credentials<'a>(
        &self,
        mut names: impl Iterator<Item = &'a str>,
    ) -> Result<(), NoExplanation> {
        match names.any(|name| self.context.tenant.authenticator().looks_like_credential(name)) {
            true => Err(NoExplanation::invalid("that is a key or a token, and not a name")),
            false => Ok(()),
        }
    }

    /// The context that the caller's request would have at `/mcp` or `/mcp/{endpoint}`. `None` if
    /// that endpoint is hidden from them.
    pub(super) fn dry_run_context(
        &self,
        caller: &FoundCaller,
        endpoint: Option<&str>,
    ) -> Result<Option<RequestContext>, NoExplanation> {
        let tenant = &self.context.tenant;
        self.refuse_credentials(endpoint.into_iter())?;
        if let Some(name) = endpoint.filter(|&name| !tenant.named.contains_key(name)) {
            return Err(NoExplanation::invalid(&format!(
                "there is no toolset or upstream `{name}`"
            )));
        }
        let context = RequestContext::new(tenant, caller.identity.clone(), endpoint);
        Ok(context.map(|context| RequestContext { is_dry_run: true, ..context }))
    }

    async fn recorded_identities(
        &self,
        who: &CallerToExplain,
    ) -> Result<Vec<RecordedIdentity<'_>>, StoreError> {
        let authenticator = self.context.tenant.authenticator();
        let mut identities = Vec::new();
        for person in authenticator.find_people(&who.user).await? {
            // An audit line's `user` is exact. Somebody else may have it as their name.
            let is_other = who.audited.is_some() && person.user != who.user;
            if !is_other && (who.issuer.is_empty() || who.issuer == person.issuer) {
                let mut identity = authenticator.identity_of(&person).await?;
                let key = self.key_behind(&person, who.audited.as_ref());
                // The record has the groups of whichever key was used last.
                if let Some(key) = key.filter(|_| !identity.caller.is_delegated) {
                    identity.caller = key.caller.clone();
                }
                identities.push(RecordedIdentity { identity, key });
            }
        }
        Ok(identities)
    }

    /// The configured key that `person` calls with. Of several it is the recorded call's, and
    /// otherwise one that works.
    fn key_behind(
        &self,
        person: &KnownPerson,
        audited: Option<&AuditedCaller>,
    ) -> Option<&CallerIdentity> {
        let authenticator = self.context.tenant.authenticator();

        authenticator.keys_behind(person).max_by_key(|key| {
            let (name, groups) = (&key.profile.key, &key.caller.groups);
            let has_audited_name = audited.is_some_and(|it| it.key == *name);
            // Keys need no names, and then only their groups tell them apart.
            let has_audited_groups = audited.is_some_and(|it| it.caller.groups == *groups);
            let is_valid = key.is_valid(self.context.store());
            (has_audited_name, has_audited_groups, is_valid, *groups == person.groups, name, groups)
        })
    }

    fn found_in_record(&self, recorded: RecordedIdentity, groups_from: GroupSource) -> FoundCaller {
        let mut found = self.found(recorded.identity, groups_from, true);
        if let Some(key) = recorded.key {
            found.description.key = key.profile.key.clone();
            found.description.has_key_ended = !key.is_valid(self.context.store());
        }
        found
    }

    fn found(
        &self,
        identity: impl Into<Arc<CallerIdentity>>,
        groups_from: GroupSource,
        is_known: bool,
    ) -> FoundCaller {
        let identity = identity.into();
        let caller = &identity.caller;
        let description = ExplainedCaller {
            user: caller.user.subject().to_owned(),
            issuer: caller.user.issuer().to_owned(),
            name: identity.profile.name.clone(),
            groups: caller.groups.clone(),
            groups_from,
            dropped_groups: caller.dropped_groups.clone(),
            has_unknown_groups: caller.has_unknown_groups,
            is_confined: caller.is_confined,
            is_known,
            is_record_unreadable: false,
            is_revoked: identity.is_revoked(self.context.store()),
            key: None,
            has_key_ended: false,
        };
        FoundCaller { identity, description }
    }
}

impl NoExplanation {
    /// The answer to a malformed question.
    pub fn invalid(why: &str) -> Self {
        Self { reason: NoExplanationReason::Invalid, why: why.to_owned(), people: Vec::new() }
    }

    fn without_record(user: &str, is_unavailable: bool, is_blocked: bool) -> Self {
        let (reason, cause) = match is_unavailable {
            true => (NoExplanationReason::StoreUnavailable, "cannot read its record of"),
            false => (NoExplanationReason::UnknownPerson, "has no record of"),
        };
        let remedy = match is_blocked {
            true => "an admin has revoked this user, so every call under that name is refused",
            false => "give the groups to get an answer",
        };
        let why = format!("the proxy {cause} `{user}`, and does not know their groups; {remedy}");
        Self { reason, why, people: Vec::new() }
    }
}

impl ExplainedCaller {
    /// Why the proxy would not let the caller in at all, if it would not.
    pub fn why_shut_out(&self) -> Option<&'static str> {
        match (self.is_revoked, self.has_key_ended) {
            (true, _) => Some("an admin has revoked this user"),
            (false, true) => Some("the API key that they call with has expired or been revoked"),
            (false, false) => None,
        }
    }

    /// The person's name, user and issuer, such as `Ada Lovelace (2 at https://id.example)`.
    pub fn label(&self) -> String {
        let at = if self.issuer.is_empty() { "" } else { " at " };
        let id = format!("{}{at}{}", self.user, self.issuer);
        match self.name.as_ref().filter(|&name| *name != self.user) {
            Some(name) => format!("{name} ({id})"),
            None => id,
        }
    }
}

/// Writes whom the answer is about, and what it assumes of them, in sentences.
impl fmt::Display for ExplainedCaller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = match &self.groups[..] {
            [] => "no group".to_owned(),
            [one] => format!("the group {one}"),
            several => format!("the groups {}", several.join(", ")),
        };
        let who = self.label();
        let missing = if self.is_record_unreadable { "could not be read" } else { "was not found" };
        match (self.groups_from, self.is_known) {
            _ if self.user.is_empty() && self.groups.is_empty() => {
                write!(f, "For somebody in no group.")
            }
            _ if self.user.is_empty() => write!(f, "For somebody in only {groups}."),
            (GroupSource::Record, _) => write!(f, "For {who}, last known to be in {groups}."),
            (GroupSource::Question, true) => write!(f, "For {who}, if they were in only {groups}."),
            (GroupSource::Question, false) => {
                write!(f, "For {who}, whose record {missing}, if they are in only {groups}.")
            }
            (GroupSource::AuditLine, _) => {
                write!(f, "For {who}, whose record {missing}, and who was then in {groups}.")
            }
        }?;
        if let Some(key) = &self.key {
            write!(f, " They call with the API key `{key}`.")?;
        }
        if self.is_confined {
            write!(f, " Their issuer has `allowed_groups`, so no grant goes by their name.")?;
        }
        if !self.dropped_groups.is_empty() {
            let dropped = self.dropped_groups.join(", ");
            write!(
                f,
                " These groups are dropped, and only denials and limits count them: {dropped}."
            )?;
        }
        if self.has_unknown_groups {
            write!(f, " Not all of their groups are known, so a denial of any group applies.")?;
        }
        Ok(())
    }
}
