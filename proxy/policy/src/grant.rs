//! `access_grants`, with the meaning that they have in Open WebUI.

use std::collections::HashSet;

use crate::Caller;

/// What kind of principal a grant names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrincipalType {
    /// One user, or with `*` every signed-in user.
    User,
    /// One group.
    Group,
    /// Open WebUI's public links, which never open a tool server.
    Anyone,
}

/// What a grant allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Seeing and using.
    Read,
    /// Editing the entry in Open WebUI. It does not imply `Read`.
    Write,
}

/// One entry of `access_grants`.
#[derive(Clone, Debug)]
pub struct AccessGrant {
    /// What `principal_id` names.
    pub principal_type: PrincipalType,
    /// A user or a group, case-sensitive.
    pub principal_id: String,
    /// What they may do.
    pub permission: Permission,
}

impl AccessGrant {
    /// Why the grant admits nobody, if so.
    pub fn why_void(&self) -> Option<&'static str> {
        match (self.permission, self.principal_type, self.principal_id.as_str()) {
            (Permission::Write, ..) => Some("`write` does not imply `read`"),
            (_, PrincipalType::Anyone, _) | (_, PrincipalType::Group, "*") => {
                Some("only `user` with `*` means every signed-in caller")
            }
            (.., "") => Some("its `principal_id` is empty"),
            _ => None,
        }
    }
}

/// The callers that a set of grants admits.
#[derive(Clone, Debug, Default)]
pub struct Audience {
    everyone: bool,
    users: HashSet<String>,
    groups: HashSet<String>,
}

impl Audience {
    /// Every caller of the tenant.
    pub fn everyone() -> Self {
        Self { everyone: true, ..Self::default() }
    }

    pub(crate) fn includes(&self, caller: &Caller) -> bool {
        self.everyone
            || caller.groups.iter().any(|group| self.groups.contains(group))
            || (!caller.is_confined && self.users.contains(caller.user.subject()))
    }
}

impl FromIterator<AccessGrant> for Audience {
    fn from_iter<I: IntoIterator<Item = AccessGrant>>(grants: I) -> Self {
        let mut audience = Self::default();
        for grant in grants.into_iter().filter(|grant| grant.why_void().is_none()) {
            match grant.principal_type {
                PrincipalType::User if grant.principal_id == "*" => audience.everyone = true,
                PrincipalType::User => _ = audience.users.insert(grant.principal_id),
                PrincipalType::Group => _ = audience.groups.insert(grant.principal_id),
                PrincipalType::Anyone => {}
            }
        }
        audience
    }
}
