//! What an admin has cut off.
//!
//! Each revocation and each undoing is a numbered step with a final mark, which every replica has at
//! hand. A thing is revoked after an odd number of steps. Marks are only ever added, so a Redis that
//! goes back in time cannot undo a later step. Without Redis a step is also a record in the state
//! file, whose value is `revocation/1`.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wyegate_policy::UserId;

use crate::{FINAL, FOR_EVER, Key, Name, Nonce, Purpose, Record, Store, StoreError};

/// Stands in for an issuer. No issuer's URL can equal it.
const ISSUER: &str = "revocation";
const FORMAT: &str = "revocation/1";

/// One tenant's revocations.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Revocations(UserId);

/// Something that can be revoked.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Revocable(Nonce);

impl Revocable {
    /// Everybody of this name, whoever vouches for them.
    pub fn user(subject: &str) -> Self {
        Self(Name::of(["user", subject]).into())
    }

    /// The key or token with this digest.
    pub fn credential(digest: &str) -> Self {
        Self(Name::of(["credential", digest]).into())
    }

    fn step(self, number: usize) -> Nonce {
        match number {
            0 => self.0,
            _ => Name::of(["step", &self.0.to_string(), &number.to_string()]).into(),
        }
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
        let firsts = things.iter().map(|thing| thing.step(0));
        self.marks.highest(&revocations.0, Purpose::Revocation, firsts).is_some()
            && things.iter().any(|&thing| self.steps(revocations, thing) % 2 == 1)
    }

    /// Revokes a credential for good, or a user until they are restored. It holds in this process
    /// even if it fails.
    pub async fn revoke(&self, of: &Revocations, thing: Revocable) -> Result<(), StoreError> {
        let steps = self.steps(of, thing);
        self.take_step(of, thing.step(steps - steps % 2)).await
    }

    /// Undoes a user's revocation.
    pub async fn restore(&self, of: &Revocations, subject: &str) -> Result<(), StoreError> {
        let user = Revocable::user(subject);
        match self.steps(of, user) {
            0 => self.ensure_shared(),
            steps => self.take_step(of, user.step(steps + steps % 2 - 1)).await,
        }
    }

    fn steps(&self, of: &Revocations, thing: Revocable) -> usize {
        (0..).take_while(|&number| self.marked(of.key(thing.step(number))).is_some()).count()
    }

    /// Or repeats it, since the others may not have heard.
    async fn take_step(&self, of: &Revocations, name: Nonce) -> Result<(), StoreError> {
        self.mark(of.key(name), FINAL, FOR_EVER).await?;
        match &self.shared {
            // A Redis that answers may still refuse to write.
            Some((_, mirror)) if mirror.is_unwritten(name) => return Err(StoreError::Unavailable),
            Some(_) => return self.ensure_shared(),
            None => {}
        }
        // A holder for each, since one holds only so many records.
        let holder = UserId::new(of.0.tenant(), ISSUER, &name.to_string());
        let record =
            Record { value: FORMAT.to_owned().into(), expires: SystemTime::now() + FOR_EVER };
        self.records.set(&holder, name, Some(record)).await
    }

    fn ensure_shared(&self) -> Result<(), StoreError> {
        self.fleet().is_none_or(|fleet| fleet.is_up()).then_some(()).ok_or(StoreError::Unavailable)
    }

    /// Makes marks of the revocations in the state file.
    pub(crate) fn recall_revocations(&self) {
        for (holder, name, _) in self.records.of_issuer(ISSUER) {
            let revocations = Revocations::of(holder.tenant());
            _ = self.marks.update(revocations.key(name), FOR_EVER, |_| Some(FINAL));
        }
    }
}
