//! The token and revocation endpoints.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::HeaderMap;
use serde_json::{Value, json};
use wyegate_store::{Purpose, Record};

use super::sign_in::{Code, SignIn, Ticket};
use super::{ACCESS_PREFIX, ErrorCode, Login, OAuthError, Params, REFRESH_PREFIX};

/// Longer than a refresh can take. If its replica dies, the token works again after this.
const REFRESH_TIME: Duration = Duration::from_secs(60);

impl Login {
    /// Answers the token endpoint.
    pub async fn token(
        self: &Arc<Self>,
        params: Params,
        headers: &HeaderMap,
    ) -> Result<Value, OAuthError> {
        let (login, client) = (self.clone(), self.authenticate_client(&params, headers)?);
        // A task, because a client that hung up halfway would lose the provider's rotated token.
        let granted = tokio::spawn(async move {
            match params.require("grant_type")? {
                "authorization_code" => login.redeem_code(&params, &client).await,
                "refresh_token" => login.refresh(&params, &client).await,
                _ => Err(ErrorCode::UnsupportedGrantType
                    .because("The grant_type must be authorization_code or refresh_token.")),
            }
        });
        granted.await.map_err(OAuthError::unavailable)?
    }

    async fn redeem_code(&self, params: &Params, client: &str) -> Result<Value, OAuthError> {
        let opened = self.open::<Code>(Purpose::Code, client, params.require("code")?);
        let (code, _) = opened
            .ok_or_else(|| invalid_grant("The code has expired, or is not this client's."))?;
        let verifier = params.require("code_verifier")?;
        // Before the code counts as used, or whoever merely saw it could end the sign-in.
        if BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())) != code.challenge {
            return Err(invalid_grant("The code_verifier does not match the code_challenge."));
        }
        if params.get("redirect_uri").is_some_and(|uri| uri != code.redirect_uri) {
            return Err(invalid_grant(
                "The redirect_uri is not the one that the code was sent to.",
            ));
        }
        let endpoint = self.narrowed(&code.ticket, params)?;
        let (sign_in, record) = self.current(&code.ticket).await?;

        let (next, expires) =
            (SignIn { generation: 1, ..sign_in }, SystemTime::now() + self.sign_in_lifetime);
        if self.save(&code.ticket, Some(&record), &next, expires).await?.is_none() {
            return Err(self.end_for_reuse(&code.ticket).await);
        }
        tracing::info!(tenant = self.tenant, user = code.ticket.subject, "signed in");
        self.issue(Ticket { generation: 1, ..code.ticket }, endpoint, client, expires)
    }

    async fn refresh(&self, params: &Params, client: &str) -> Result<Value, OAuthError> {
        let ticket = self.open_refresh_token(params.require("refresh_token")?, client);
        let ticket = ticket.ok_or_else(|| {
            invalid_grant("The refresh token has expired, or is not this client's.")
        })?;
        let endpoint = self.narrowed(&ticket, params)?;
        let (mut sign_in, record) = self.reserve(&ticket).await?;

        let reread = match self.relying.reread(&mut sign_in.grant).await {
            Ok(caller) if caller.user != self.user(&ticket) => {
                Err(invalid_grant("The person's name has changed."))
            }
            other => other,
        };
        match &reread {
            Ok(caller) => {
                (sign_in.generation, sign_in.groups) =
                    (ticket.generation + 1, caller.groups.clone())
            }
            // An outage says nothing about the person, and leaves their token as it was.
            Err(error) if error.code == ErrorCode::TemporarilyUnavailable => {}
            Err(error) => {
                self.end_sign_in(&ticket, &error.description).await?;
                return Err(invalid_grant(&error.description));
            }
        }
        let saved = self
            .save(&ticket, Some(&record), &SignIn { busy_until: None, ..sign_in }, record.expires)
            .await?;
        saved.ok_or_else(ended)?;
        reread?;
        self.issue(
            Ticket { generation: ticket.generation + 1, ..ticket },
            endpoint,
            client,
            record.expires,
        )
    }

    /// Makes this the only refresh of its sign-in. A client with several requests in flight sends
    /// the same token several times at once, which is no theft.
    async fn reserve(&self, ticket: &Ticket) -> Result<(SignIn, Record), OAuthError> {
        let busy = || OAuthError::unavailable("another refresh with this token is under way");
        let ((sign_in, record), now) = (self.current(ticket).await?, SystemTime::now());
        if sign_in.busy_until.is_some_and(|until| now < until) {
            return Err(busy());
        }
        let sign_in = SignIn { busy_until: Some(now + REFRESH_TIME), ..sign_in };
        let reserved = self.save(ticket, Some(&record), &sign_in, record.expires).await?;
        Ok((sign_in, reserved.ok_or_else(busy)?))
    }

    /// The sign-in, if `ticket` is its latest.
    async fn current(&self, ticket: &Ticket) -> Result<(SignIn, Record), OAuthError> {
        let (sign_in, record) = self.load(ticket).await.ok_or_else(ended)?;
        if sign_in.generation != ticket.generation {
            return Err(self.end_for_reuse(ticket).await);
        }
        Ok((sign_in, record))
    }

    async fn end_for_reuse(&self, ticket: &Ticket) -> OAuthError {
        let ended = self.end_sign_in(ticket, "a code or a refresh token was used twice").await;
        ended.err().unwrap_or_else(|| {
            invalid_grant("This has been used before, so the sign-in has been ended.")
        })
    }

    /// The endpoint for a new access token: the one consented to, or a narrower one.
    fn narrowed(&self, ticket: &Ticket, params: &Params) -> Result<String, OAuthError> {
        match self.endpoint(params)? {
            None => Ok(ticket.endpoint.clone()),
            Some(asked) if ticket.endpoint.is_empty() || asked == ticket.endpoint => Ok(asked),
            Some(_) => {
                Err(ErrorCode::InvalidTarget
                    .because("The person did not consent to this resource."))
            }
        }
    }

    fn issue(
        &self,
        ticket: Ticket,
        endpoint: String,
        client: &str,
        ends: SystemTime,
    ) -> Result<Value, OAuthError> {
        let left = ends.duration_since(SystemTime::now()).unwrap_or_default();
        let lifetime = self.token_lifetime.min(left);
        let refresh = self.seal(Purpose::RefreshToken, client, &ticket, left)?;
        let access =
            self.seal(Purpose::AccessToken, "", &Ticket { endpoint, ..ticket }, lifetime)?;
        Ok(json!({
            "token_type": "Bearer",
            "access_token": format!("{ACCESS_PREFIX}{}", access.token),
            "expires_in": lifetime.as_secs(),
            "refresh_token": format!("{REFRESH_PREFIX}{}", refresh.token),
        }))
    }

    fn open_refresh_token(&self, token: &str, client: &str) -> Option<Ticket> {
        self.open(Purpose::RefreshToken, client, token.strip_prefix(REFRESH_PREFIX)?)
            .map(|(ticket, _)| ticket)
    }

    /// RFC 7009. Either kind of token ends its whole sign-in, and an unknown one is no error.
    pub async fn revoke(&self, params: &Params, headers: &HeaderMap) -> Result<(), OAuthError> {
        let (client, token) =
            (self.authenticate_client(params, headers)?, params.require("token")?);
        let ticket = self
            .open_refresh_token(token, &client)
            .or_else(|| Some(self.open_access_token(token)?.0));
        let Some(ticket) = ticket else { return Ok(()) };
        match self.load(&ticket).await {
            Some((sign_in, _)) if sign_in.client == client => {
                self.end_sign_in(&ticket, "its client revoked it").await
            }
            _ => Ok(()),
        }
    }
}

fn invalid_grant(why: &str) -> OAuthError {
    ErrorCode::InvalidGrant.because(why)
}

fn ended() -> OAuthError {
    invalid_grant("The sign-in has ended.")
}
