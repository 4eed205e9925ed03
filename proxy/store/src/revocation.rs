//! What an admin has cut off.
//!
//! A revocation is a mark, so every replica has it at hand. Without Redis it is also a record in
//! the state file, whose value is `revocation/1` and the mark.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wyegate_policy::UserId;

use crate::{FINAL, FOR_EVER, Key, Name, Nonce, Purpose, Record, Store, StoreError};

/// Stands in for an issuer. No issuer's URL can equal it.
const ISSUER: &str = "revocation";
const FORMAT: &str = "revocation/1 ";
const RESTORED: u8 = 0;
const REVOKED: u8 = 1;

/// One tenant's revocations.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Revocations(UserId);

/// Something that can be revoked.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Revocable {
    name: Nonce,
    is_user: bool,
}

impl Revocable {
    /// Everybody of this name, whoever vouches for them.
    pub fn user(subject: &str) -> Self {
        Self { name: Name::of(["user", subject]).into(), is_user: true }
    }

    /// The key or token with this digest.
    pub fn credential(digest: &str) -> Self {
        Self { name: Name::of(["credential", digest]).into(), is_user: false }
    }
}

impl Revocations {
    /// Those of `tenant`.
    pub fn of(tenant: &str) -> Self {
        Self(UserId::new(tenant, ISSUER, ""))
    }

    fn key(&self, token: Nonce) -> Key<'_> {
        Key { user: &self.0, purpose: Purpose::Revocation, token }
    }
}

impl Store {
    /// Whether any of `things` is revoked. It asks nobody.
    pub fn is_revoked(&self, revocations: &Revocations, things: &[Revocable]) -> bool {
        let tokens = things.iter().map(|thing| thing.name);
        self.marks.highest(&revocations.0, Purpose::Revocation, tokens) > Some(RESTORED)
    }

    /// Revokes a credential for good, or a user until they are restored. It holds in this process
    /// even if it fails.
    pub async fn revoke(&self, of: &Revocations, thing: Revocable) -> Result<(), StoreError> {
        self.set_standing(of, thing.name, if thing.is_user { REVOKED } else { FINAL }).await
    }

    /// Undoes a user's revocation.
    pub async fn restore(&self, of: &Revocations, subject: &str) -> Result<(), StoreError> {
        self.set_standing(of, Revocable::user(subject).name, RESTORED).await
    }

    async fn set_standing(
        &self,
        of: &Revocations,
        name: Nonce,
        mark: u8,
    ) -> Result<(), StoreError> {
        self.mark(of.key(name), mark, FOR_EVER).await?;
        if let Some(fleet) = self.fleet() {
            return fleet.is_up().then_some(()).ok_or(StoreError::Unavailable);
        }
        // A holder for each, since one holds only so many records.
        let holder = UserId::new(of.0.tenant(), ISSUER, &name.to_string());
        let record = Record {
            value: format!("{FORMAT}{mark}").into(),
            expires: SystemTime::now() + FOR_EVER,
        };
        self.records.set(&holder, name, (mark != RESTORED).then_some(record)).await
    }

    /// Makes marks of the revocations in the state file.
    pub(crate) fn recall_revocations(&self) {
        for (holder, name, record) in self.records.of_issuer(ISSUER) {
            let mark = record.value.strip_prefix(FORMAT).and_then(|mark| mark.parse().ok());
            let revocations = Revocations::of(holder.tenant());
            _ = self.marks.update(revocations.key(name), FOR_EVER, |_| mark.or(Some(FINAL)));
        }
    }
}
