//! Gets a link its next connection: a session that another replica has left, a new session or
//! child, or the session of the link that reads the catalog.
//!
//! The catalog's link must never be what keeps a user from a server, so it gives way.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::dial::UpstreamDialer;
use super::table::LinkTable;
use super::{LinkState, UpstreamLink};
use crate::protocol::connection::UpstreamConnection;
use crate::{LinkOwner, UpstreamFailure};

/// How long a user's child waits for the catalog's child to finish starting.
const CATALOG_CHILD_START_TIMEOUT: Duration = Duration::from_secs(5);
/// A server takes a moment to notice that an HTTP+SSE stream has closed.
const FREED_SESSION_DELAY: Duration = Duration::from_millis(100);
const FREED_SESSION_ATTEMPTS: u32 = 10;

/// Makes one attempt to connect `link`.
pub(super) async fn open_connection(
    dialer: &UpstreamDialer,
    table: &LinkTable,
    link: &UpstreamLink,
) -> Result<UpstreamConnection, UpstreamFailure> {
    match resume_or_dial(dialer, table, link).await {
        Ok(connection) => {
            table.note_session_granted(link);
            Ok(connection)
        }
        // A refused handshake pauses no calls, which may be on sessions that work.
        Err(UpstreamFailure::RetryAfter(cause, _)) if dialer.is_remote() => Err(*cause),
        Err(failure) => Err(failure),
    }
}

async fn resume_or_dial(
    dialer: &UpstreamDialer,
    table: &LinkTable,
    link: &UpstreamLink,
) -> Result<UpstreamConnection, UpstreamFailure> {
    let context = &link.context;
    if table.is_own(link) {
        return dialer.dial(context, true).await;
    }
    if dialer.is_program() {
        end_catalog_child(table).await;
    }
    if !dialer.is_remote() || context.reads_catalog {
        return dialer.dial(context, false).await;
    }
    let history = &context.shared.supervisor.link_history;
    if let Some((number, session)) = history.resumable(context).await
        && let Some(connection) = dialer.resume(context, session, Some(number)).await?
    {
        history.store_live(&connection);
        return Ok(connection);
    }
    let failure = match dialer.dial_as_before(context).await {
        Some(Ok(connection)) => return Ok(connection),
        Some(Err(failure)) => failure,
        None => return dialer.dial(context, true).await,
    };
    if failure.may_refuse_another_session()
        && let Some(taken) = take_only_session(dialer, table, link).await
    {
        return taken;
    }
    match failure.may_mean_another_protocol() {
        true => dialer.dial(context, true).await,
        false => Err(failure),
    }
}

/// Ends the child that only reads the catalog, and waits until it is gone. It may hold a lock or a
/// port that a user's child needs. That child could then exit, hang, or start and fail every call,
/// so no failure would show reliably that the catalog's child is in the way.
async fn end_catalog_child(table: &LinkTable) {
    // Where each user has a token of their own, the proxy starts no such child.
    if table.own_link_takes_calls() || table.own.context.shared.has_per_user_tokens {
        return;
    }
    let mut state = table.own.state.subscribe();
    let started = state.wait_for(|state| !matches!(state, LinkState::Connecting(_)));
    _ = timeout(CATALOG_CHILD_START_TIMEOUT, started).await;
    if let Some(catalog) = table.own.current_connection() {
        table.give_up_own_connection(&catalog);
    }
    table.wait_for_given_up_child().await;
}

/// Handles a server that has refused `link` a session, if the reason is that it takes only one and
/// the catalog's link or the same user has it. `None` if that is not so, or if the session cannot
/// change hands.
async fn take_only_session(
    dialer: &UpstreamDialer,
    table: &LinkTable,
    link: &UpstreamLink,
) -> Option<Result<UpstreamConnection, UpstreamFailure>> {
    let (context, owner) = (&link.context, link.context.owner.as_ref()?);
    let history = &context.shared.supervisor.link_history;
    let only_session = catalogs_only_session(dialer, table, owner).await;
    // The other replicas of a fleet would not know of the sharing, and would look for the client's
    // link under another name.
    if context.shared.settings.isolation.is_none()
        && owner.is_for_one_session()
        && !history.is_shared()
        && (only_session.is_some() || table.has_only_session(&owner.user))
    {
        // The caller then turns to its user's link.
        table.share_users_link(owner);
        history.record_use_of_other_link(context);
        return Some(Err(UpstreamFailure::NotSent("it takes only one session".into())));
    }
    table.note_session_wanted();
    let (catalog_link, catalog) = only_session?;
    if !table.is_own(&catalog_link) || catalog.channel.usage.first_call.initialized() {
        return None;
    }
    // Some servers take no new session even after a DELETE, so the session itself changes hands.
    let session = catalog.to_resumable();
    table.give_up_own_connection(&catalog).then_some(())?;
    link.note_only_session();
    let user = owner.user.subject();
    log!(warn, context.shared, user, "the upstream takes only one session, which a user now has");
    match session {
        Some(session) => dialer.resume(context, session, None).await.transpose(),
        None => dial_when_freed(dialer, link).await,
    }
}

/// The link that reads the catalog for `owner`, and its connection, if the server takes no session
/// beside that one.
async fn catalogs_only_session(
    dialer: &UpstreamDialer,
    table: &LinkTable,
    owner: &LinkOwner,
) -> Option<(Arc<UpstreamLink>, Arc<UpstreamConnection>)> {
    let catalog_link = table.catalog_link_of(&owner.user)?;
    let catalog = catalog_link.current_connection().filter(|it| it.is_session_or_child())?;
    // With other sessions open, the server is only full, and their clients must keep them apart.
    if table.has_connected_link_for_calls(catalog_link.context.owner.as_ref().map(|it| &it.user))
        || !catalog.answers_ping().await.ok()?
    {
        return None;
    }
    // The refusal may have been a passing one, or meant for this user alone.
    match dialer.dial_as_before(&catalog_link.context).await? {
        Err(failure) => failure.may_refuse_another_session().then_some((catalog_link, catalog)),
        Ok(second) => {
            second.end().await;
            None
        }
    }
}

async fn dial_when_freed(
    dialer: &UpstreamDialer,
    link: &UpstreamLink,
) -> Option<Result<UpstreamConnection, UpstreamFailure>> {
    for _ in 0..FREED_SESSION_ATTEMPTS {
        sleep(FREED_SESSION_DELAY).await;
        match dialer.dial_as_before(&link.context).await? {
            Err(failure) if failure.may_refuse_another_session() => {}
            outcome => return Some(outcome),
        }
    }
    None
}
