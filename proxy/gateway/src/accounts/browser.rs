//! The steps by which a person's browser connects an account. `browser` is the secret in its
//! cookie.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wyegate_auth::AuthorizationServer;
use wyegate_auth::{BrowserSignInPurpose, FormParams, OAuthError, OAuthErrorCode};
use wyegate_config::UpstreamOAuthGrantType;
use wyegate_credential::{
    CredentialError, PendingUpstreamAuthorization, TokenBroker, UpstreamOAuthRedirectUri,
};
use wyegate_policy::{Caller, UserId};
use wyegate_store::{
    CryptoError, HashedStoreKey, OpaqueId, SealedTokenPurpose, SealedTokenStoreKey, StoredRecord,
};
use wyegate_upstream::{Upstream, UpstreamFailure};

use crate::request::context::RequestContext;
use crate::request::refusal::Refusal;
use crate::tenant::Tenant;

const STEP_LIFETIME: Duration = Duration::from_secs(600);

/// What the page behind the link that connects an account shows.
pub struct AccountConnectPrompt {
    /// The upstream's name.
    pub upstream: String,
    /// The upstream's host.
    pub host: String,
    /// Whom the link is for.
    pub user: String,
    /// The sealed token that the page's form posts back as `request`.
    pub request: String,
}

/// Who is to connect an account, and where. It travels sealed from step to step.
#[derive(Deserialize, Serialize)]
struct AccountConnectRequest {
    upstream: String,
    user: UserId,
    /// The person's name, since their id may be a number that they have never seen.
    #[serde(default)]
    name: Option<String>,
}

/// Takes the place of a pending authorization that has succeeded, so that its last page can be
/// reloaded.
#[derive(Deserialize, Serialize)]
struct FinishedAuthorization {
    connected: UserId,
}

/// The link with which the caller connects an account. It proves nothing by itself, so it may pass
/// through a model.
pub(crate) fn invite_link(
    context: &RequestContext,
    upstream: &Upstream,
) -> Result<String, Refusal> {
    let login = context
        .tenant
        .authenticator()
        .authorization_server()
        .filter(|login| login.can_sign_in(context.user()));
    let login = login.ok_or_else(|| {
        Refusal::failed(upstream, UpstreamFailure::NoCredential(CredentialError::NotSignedIn))
    })?;
    let request = AccountConnectRequest {
        upstream: upstream.settings().name.clone(),
        user: context.user().clone(),
        name: context.identity.profile.name.clone(),
    };
    let token = seal_request(&context.tenant, SealedTokenPurpose::ConnectLink, "", &request)
        .map_err(Refusal::internal)?;
    Ok(format!("{}/oauth/connect?request={token}", login.issuer()))
}

/// Opens a link, and binds its request to this browser.
pub(crate) fn open_invitation(
    tenant: &Tenant,
    params: &FormParams,
    browser: &str,
) -> Result<AccountConnectPrompt, OAuthError> {
    let request =
        open_request(tenant, SealedTokenPurpose::ConnectLink, "", params.require("request")?)?;
    let subject = request.user.subject();
    let name = request.name.as_deref().filter(|&name| name != subject);
    Ok(AccountConnectPrompt {
        host: connectable_upstream(tenant, &request.upstream)?.1.host().to_owned(),
        user: name.map_or_else(|| subject.to_owned(), |name| format!("{name} ({subject})")),
        request: seal_request(tenant, SealedTokenPurpose::ConnectInProgress, browser, &request)
            .map_err(OAuthError::unavailable)?,
        upstream: request.upstream,
    })
}

/// Takes the page's form, and returns the provider's URL.
pub(crate) async fn accept_invitation(
    tenant: &Tenant,
    login: &AuthorizationServer,
    params: &FormParams,
    browser: &str,
) -> Result<String, OAuthError> {
    let request = open_request(
        tenant,
        SealedTokenPurpose::ConnectInProgress,
        browser,
        params.require("request")?,
    )?;
    let purpose = BrowserSignInPurpose::ConnectAccount(json!(request).to_string());
    login.begin_browser_sign_in(purpose, browser).await
}

/// Takes the provider's word of who is at the browser, and returns the URL at the upstream's
/// authorization server.
pub(crate) async fn continue_connecting(
    tenant: &Tenant,
    request: &str,
    person: &Caller,
    browser: &str,
) -> Result<String, OAuthError> {
    let request: AccountConnectRequest =
        serde_json::from_str(request).map_err(|_| start_again())?;
    if person.user != request.user {
        let message = "This link was made for somebody else. Using it would give that person \
            access to your account. Ask your own MCP client for a new link.";
        return Err(OAuthErrorCode::AccessDenied
            .because(message)
            .with_detail(format!("opened by `{}`", person.user.subject())));
    }
    let callback = client_urls(tenant, &request.upstream);
    let (url, pending) = connectable_upstream(tenant, &request.upstream)?
        .1
        .begin_connect(Some(&request.user), callback)
        .await?;
    // The pending request is stored, because some servers take no `state` as long as a sealed one
    // would be.
    let (holder, id) = pending_record_key(tenant, &request.upstream, browser, &pending.state);
    let record = StoredRecord {
        value: json!(pending).to_string().into(),
        expires: SystemTime::now() + STEP_LIFETIME,
    };
    tenant.services.state.store.swap_record(&holder, id, None, record).await?;
    Ok(url.into())
}

/// Takes the answer of the upstream's authorization server, and stores the account.
pub(crate) async fn finish_connecting(
    tenant: &Tenant,
    upstream: &str,
    params: &FormParams,
    browser: &str,
) -> Result<(), OAuthError> {
    let store = &tenant.services.state.store;
    let (holder, id) = pending_record_key(tenant, upstream, browser, params.require("state")?);
    let record = store.get_record(&holder, id).await?.ok_or_else(start_again)?;
    let (upstream, broker) = connectable_upstream(tenant, upstream)?;
    if let Ok(FinishedAuthorization { connected }) = serde_json::from_str(&record.value) {
        return broker.has_account(&connected).await?.then_some(()).ok_or_else(start_again);
    }
    let pending: PendingUpstreamAuthorization =
        serde_json::from_str(&record.value).map_err(|_| start_again())?;
    let user = pending.owner.clone().ok_or_else(start_again)?;
    if !store
        .try_claim(
            SealedTokenStoreKey {
                user: &user,
                purpose: SealedTokenPurpose::ConnectInProgress,
                token: id,
            },
            STEP_LIFETIME,
        )
        .await?
    {
        return Err(start_again());
    }
    store.remove_record(&holder, id).await?;
    broker.finish_connect(pending, params).await?;
    upstream.account_changed(&user);
    let value = json!(FinishedAuthorization { connected: user }).to_string().into();
    // The account is connected whether or not this is stored.
    _ = store.swap_record(&holder, id, None, StoredRecord { value, ..record }).await;
    Ok(())
}

/// Where an upstream's authorization server sends a browser back to.
pub(crate) fn client_urls(tenant: &Tenant, upstream: &str) -> UpstreamOAuthRedirectUri {
    let home = tenant.addresses().home_root();
    UpstreamOAuthRedirectUri {
        redirect_uri: format!("{home}/oauth/connected/{upstream}"),
        client_metadata_url: home
            .starts_with("https:")
            .then(|| format!("{home}/oauth/client/{upstream}")),
    }
}

/// The proxy's client metadata document. Every name has one, so it shows nobody which exist.
pub(crate) fn client_document(tenant: &Tenant, upstream: &str) -> Option<Value> {
    let UpstreamOAuthRedirectUri { redirect_uri, client_metadata_url: document } =
        client_urls(tenant, upstream);
    Some(json!({
        "client_id": document?,
        "client_name": "Wyegate",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }))
}

fn connectable_upstream<'a>(
    tenant: &'a Tenant,
    name: &str,
) -> Result<(&'a Arc<Upstream>, &'a Arc<TokenBroker>), OAuthError> {
    let upstream = tenant.upstream(name).filter(|upstream| {
        upstream.settings().oauth_grant() == Some(UpstreamOAuthGrantType::PerUser)
    });
    upstream.and_then(|upstream| Some((upstream, upstream.broker()?))).ok_or_else(start_again)
}

fn pending_record_key(
    tenant: &Tenant,
    upstream: &str,
    browser: &str,
    state: &str,
) -> (UserId, OpaqueId) {
    let holder =
        UserId::new(tenant.name(), "connecting", &HashedStoreKey::of([browser]).to_string());
    (holder, HashedStoreKey::of(["pending/1", upstream, state]).into())
}

fn seal_request(
    tenant: &Tenant,
    purpose: SealedTokenPurpose,
    browser: &str,
    request: &AccountConnectRequest,
) -> Result<String, CryptoError> {
    let sealed = tenant.services.state.sealer.seal_for(
        purpose,
        &[tenant.name(), browser],
        json!(request).to_string().as_bytes(),
        STEP_LIFETIME,
    );
    Ok(sealed?.token)
}

fn open_request(
    tenant: &Tenant,
    purpose: SealedTokenPurpose,
    browser: &str,
    token: &str,
) -> Result<AccountConnectRequest, OAuthError> {
    let opened = tenant.services.state.sealer.open(
        purpose,
        &[tenant.name(), browser],
        token.as_bytes(),
        SystemTime::now(),
    );
    opened.and_then(|opened| serde_json::from_slice(&opened.payload).ok()).ok_or_else(start_again)
}

fn start_again() -> OAuthError {
    OAuthErrorCode::InvalidRequest.because("This link has expired, has been used, or was opened in another browser. Get a new one from your MCP client, or from the Accounts page.")
}
