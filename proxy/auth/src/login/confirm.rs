//! Finds out who is at a browser, and signs no client in.

use wyegate_policy::{Caller, UserId};
use wyegate_store::{Key, Purpose};

use super::authorize::{STEP_TIME, start_again};
use super::relying::Secrets;
use super::{ErrorCode, Login, OAuthError, Params};

impl Login {
    /// Whether this user is one whom its provider can vouch for.
    pub fn can_confirm(&self, user: &UserId) -> bool {
        user.parts()[1] == self.relying.provider.settings.issuer
    }

    /// The user whom its provider calls `subject`.
    pub fn user_named(&self, subject: &str) -> UserId {
        UserId::new(&self.tenant, &self.relying.provider.settings.issuer, subject)
    }

    /// Where the browser goes to show whose it is. `errand` comes back with the answer.
    pub async fn ask_who(&self, errand: &str, browser: &str) -> Result<String, OAuthError> {
        let secrets = Secrets::new();
        let state = self.seal(Purpose::Confirmation, browser, &(errand, &secrets), STEP_TIME)?;
        self.relying.authorization_url(state.token, &secrets, false).await
    }

    /// The errand and the person, unless the provider's answer is to some other request.
    pub async fn hear_who(
        &self,
        params: &Params,
        browser: &str,
    ) -> Result<Option<(String, Caller)>, OAuthError> {
        let Some(((errand, secrets), state)) = self.open::<(String, Secrets)>(
            Purpose::Confirmation,
            browser,
            params.require("state")?,
        ) else {
            return Ok(None);
        };
        self.relying.check_responder(params.get("iss")).await?;
        let refused =
            || ErrorCode::AccessDenied.because("The identity provider did not sign you in.");
        let caller =
            self.relying.redeem(params.get("code").ok_or_else(refused)?, secrets).await?.caller;
        let once = Key { user: &caller.user, purpose: Purpose::Confirmation, token: state.nonce };
        if !self.context.store.claim(once, state.remaining).await? {
            return Err(start_again());
        }
        if self.is_revoked(caller.user.subject()) {
            return Err(ErrorCode::AccessDenied.because("An admin has revoked your access."));
        }
        Ok(Some((errand, caller)))
    }
}
