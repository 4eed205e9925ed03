//! Finds the people whom a name stands for, and the other identities of a person.

use std::collections::HashSet;

use wyegate_store::{OpaqueId, StoreError};

use super::KnownPerson;
use crate::{Authenticator, CallerIdentity};

/// The most identities that one name or one person leads to. A delegate can make up any number.
const MAX_IDENTITIES: usize = 200;
/// How many links are followed from the identity that was named.
const MAX_LINKS: usize = 4;
const MAX_SIMILAR: usize = 10;
/// The Jaro-Winkler similarity from which two names are near matches.
const MIN_SIMILARITY: f64 = 0.88;

/// What is known by one name.
#[derive(Default)]
pub(crate) struct NameLookup {
    /// The identities whose audit `user` is exactly the name.
    pub(crate) by_user: Vec<KnownPerson>,
    /// The others that have it as their record's id or, in any letter case, as one of their names.
    pub(crate) by_name: Vec<KnownPerson>,
    /// Some whose names are close to it, closest first.
    pub(crate) similar: Vec<KnownPerson>,
}

/// All the identities of the person or people that a search has found.
pub(crate) struct PersonMatch {
    /// The identities that were found, and those that are linked to them.
    pub(crate) identities: Vec<KnownPerson>,
    /// Others that share an address or a name with them: admins, delegates, and those whose address
    /// is not trusted. No link leads to these, so an admin must be told of them.
    pub(crate) unlinked: Vec<KnownPerson>,
}

impl Authenticator {
    /// The identities that `name` stands for: those with that audit `user`, or else those with that
    /// name or email address in any letter case.
    pub async fn find_people(&self, name: &str) -> Result<Vec<KnownPerson>, StoreError> {
        let NameLookup { by_user, by_name, .. } = self.look_up_name(name).await?;
        Ok(if by_user.is_empty() { by_name } else { by_user })
    }

    /// The identity that a request of `person` would have now, as far as their record tells.
    pub async fn identity_of(&self, person: &KnownPerson) -> Result<CallerIdentity, StoreError> {
        let mut caller = person.caller(&self.tenant);
        if let Some(extent) = person.scim_groups {
            let current = self.people.scim_caller(&caller, &person.profile, extent).await?;
            caller = current.map_or(caller, |current| current.caller);
        }
        Ok(self.people.identity(caller, person.profile.clone()))
    }

    /// Calls `visit` for each recorded identity, and for each user of an API key who has no record.
    pub(crate) async fn for_each_known(
        &self,
        mut visit: impl FnMut(KnownPerson),
    ) -> Result<(), StoreError> {
        self.people.flush_sightings().await;
        let mut visited = HashSet::new();
        let visit_record = |id, person| {
            visited.insert(id);
            visit(person);
        };
        self.people.records().scan(visit_record).await?;
        let of_keys = self.keys.values().map(|key| KnownPerson::of(&key.own_identity));
        of_keys.filter(|person| visited.insert(person.id())).for_each(visit);
        Ok(())
    }

    pub(crate) async fn look_up_name(&self, name: &str) -> Result<NameLookup, StoreError> {
        let (lower, id) = (name.to_lowercase(), OpaqueId::from_hex(name));
        let (mut found, mut similar) = (NameLookup::default(), Vec::new());
        let visit = |person: KnownPerson| {
            if person.user == name {
                push_within_bound(&mut found.by_user, person);
            } else if id.is_some_and(|id| id == person.id())
                || person.names().any(|own| own.to_lowercase() == lower)
            {
                push_within_bound(&mut found.by_name, person);
            } else if let Some(similarity) = similarity(&person, &lower) {
                similar.push((similarity, person));
                similar.sort_by(|a, b| b.0.total_cmp(&a.0));
                similar.truncate(MAX_SIMILAR);
            }
        };
        self.for_each_known(visit).await?;
        found.similar = similar.into_iter().map(|(_, person)| person).collect();
        Ok(found)
    }

    /// Adds to `found` every identity that is linked to one of them.
    pub(crate) async fn with_linked_identities(
        &self,
        found: Vec<KnownPerson>,
    ) -> Result<PersonMatch, StoreError> {
        let mut all = PersonMatch { identities: found, unlinked: Vec::new() };
        let mut known: HashSet<_> = all.identities.iter().map(KnownPerson::id).collect();
        let mut followed = 0;
        for _ in 0..MAX_LINKS {
            let (sources, mut linked) = (&all.identities[followed..], Vec::new());
            if sources.is_empty() {
                break;
            }
            let visit = |other: KnownPerson| {
                if sources.iter().any(|source| {
                    seem_one_person(source, &other) || claim_one_address(source, &other)
                }) && known.len() < MAX_IDENTITIES
                    && known.insert(other.id())
                {
                    let is_linked = sources.iter().any(|source| self.leads_to(source, &other));
                    if is_linked { &mut linked } else { &mut all.unlinked }.push(other);
                }
            };
            self.for_each_known(visit).await?;
            followed = all.identities.len();
            all.identities.extend(linked);
        }
        Ok(all)
    }

    /// Whether all of `named` are one person. `all` has them, and those that are linked to them.
    pub(crate) fn are_one_person(&self, named: &[KnownPerson], all: &[KnownPerson]) -> bool {
        // Links lead away from an admin, so starting at one would hide somebody who took their name.
        let start = named.iter().find(|it| !self.is_protected(it)).or(named.first());
        let mut reached: Vec<&KnownPerson> = start.into_iter().collect();
        let mut unreached: Vec<_> = all.iter().collect();
        let mut next = 0;
        while let Some(&source) = reached.get(next) {
            reached.extend(unreached.extract_if(.., |other| self.leads_to(source, other)));
            next += 1;
        }
        named.iter().all(|person| reached.iter().any(|other| other.id() == person.id()))
    }

    /// Whether revoking `source` revokes `other` too.
    fn leads_to(&self, source: &KnownPerson, other: &KnownPerson) -> bool {
        is_same_account(source, other)
            || (seem_one_person(source, other) && !self.is_protected(other))
    }

    /// No link leads to an admin or to a delegate, or anybody could have one shut out by taking its
    /// address.
    pub(crate) fn is_protected(&self, person: &KnownPerson) -> bool {
        self.is_admin(&person.caller(&self.tenant)) || self.has_protected_key(person)
    }
}

/// Whether both are one account at one provider, before and after a change of its name.
fn is_same_account(one: &KnownPerson, other: &KnownPerson) -> bool {
    let sub = &one.profile.provider_subject;
    one.issuer == other.issuer && sub.is_some() && *sub == other.profile.provider_subject
}

/// Whether both have one account or one verified address. Failing an address, it is whether rules
/// take them for one user.
fn seem_one_person(one: &KnownPerson, other: &KnownPerson) -> bool {
    is_same_account(one, other)
        || match (&one.profile.email, &other.profile.email) {
            (Some(own), Some(others)) => own.to_lowercase() == others.to_lowercase(),
            _ => one.user == other.user && !one.is_confined && !other.is_confined,
        }
}

/// Whether both have the same address, trusted or not.
fn claim_one_address(one: &KnownPerson, other: &KnownPerson) -> bool {
    let address = |KnownPerson { profile, user, .. }: &KnownPerson| {
        let stated = profile.email.as_ref().or(profile.unverified_email.as_ref());
        stated.or(Some(user).filter(|user| user.contains('@'))).map(|it| it.to_lowercase())
    };
    address(one).is_some_and(|own| Some(own) == address(other))
}

/// How close the closest of the person's names is to `lower`, if it is close at all.
fn similarity(person: &KnownPerson, lower: &str) -> Option<f64> {
    let score = |name: &str| {
        let name = name.to_lowercase();
        let similarity = strsim::jaro_winkler(&name, lower);
        if name.contains(lower) { similarity.max(MIN_SIMILARITY) } else { similarity }
    };
    let names = person.names().chain(person.profile.unverified_email.as_deref());
    names.map(score).reduce(f64::max).filter(|best| *best >= MIN_SIMILARITY)
}

fn push_within_bound(people: &mut Vec<KnownPerson>, person: KnownPerson) {
    if people.len() < MAX_IDENTITIES {
        people.push(person);
    }
}
