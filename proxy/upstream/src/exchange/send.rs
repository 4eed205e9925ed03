//! Sends a round of a call, and decides after a failure whether to send it again.

use http::HeaderMap;
use tokio::time::sleep;
use wyegate_wire::{CallKind, Code, Era, RpcError};

use super::Exchange;
use crate::{Failure, LastCall, fetch};

impl Exchange {
    pub(super) async fn send(&mut self) -> Result<(), Failure> {
        let _last_rounds_link = self.link.take();
        while let Some(pause) = self.upstream.clearance(&self.user, self.deadline)? {
            Box::pin(sleep(pause)).await;
        }
        let link = self.link.insert(self.upstream.lease(
            &self.user,
            self.session,
            self.visitor.as_deref(),
        )?);
        let mut connection = link.connection().await?;
        // Shared as modern, it came back as legacy, whose sessions are not for sharing.
        if connection.era() == Era::Legacy
            && self.upstream.is_own(link)
            && !self.upstream.own_link_takes_calls()
        {
            *link = self.upstream.lease(&self.user, self.session, self.visitor.as_deref())?;
            if self.upstream.is_own(link) {
                return Err(Failure::NotSent("it keeps changing its era".into()));
            }
            connection = link.connection().await?;
        }
        if connection.era() == Era::Legacy && self.call.kind.is_of_task() {
            return Err(Failure::Error(RpcError::invalid_params("Task not found")));
        }
        if let Some(caller) = self.caller.take().filter(|_| link.news.owner.is_some()) {
            let tool = self.call.params.text("name").filter(|_| self.call.kind == CallKind::Tool);
            *link.news.last_call.lock() =
                Some(LastCall { caller: *caller, tool: tool.map(|name| name.as_str().into()) });
        }
        let mut headers = HeaderMap::new();
        if let Some((teller, visitor)) =
            self.upstream.site.teller.as_ref().zip(self.visitor.as_ref())
        {
            teller.tell(Some(&visitor.caller), &mut headers);
        }
        self.flight = Some((connection.call(&self.call, headers).await, connection.era()));
        Ok(())
    }

    /// A request is sent again only once, and only if the upstream turned it away unread.
    pub(super) async fn prepare_resend(&mut self, failure: Failure) -> Result<(), Failure> {
        if let Failure::Error(error) = &failure
            && matches!(
                error.code(),
                Some(Code::HEADER_MISMATCH | Code::UNSUPPORTED_PROTOCOL_VERSION)
            )
        {
            // Relayed, these would tell the client that its own request was at fault.
            return Err(Failure::Malformed("it refused the proxy's revision or headers".into()));
        }
        // A legacy upstream that has asked for something has read the request.
        let has_asked = self.rounds > 0 && matches!(self.flight, Some((_, Era::Legacy)));
        if has_asked
            || !matches!(failure, Failure::SessionLost | Failure::StaleHeaders)
            || std::mem::replace(&mut self.resent, true)
        {
            return Err(failure);
        }
        self.flight = None;
        if let (Failure::StaleHeaders, CallKind::Tool, Some(link)) =
            (failure, self.call.kind, &self.link)
        {
            link.news.request(|chores| chores.refresh = true);
            let name = self.call.params.text("name").unwrap_or_default();
            let tool = fetch::tool(&*link.connection().await?, &name)
                .await
                .map_err(|_| Failure::StaleHeaders)?;
            self.call.mirrors = tool.ok_or(Failure::StaleHeaders)?.mirrors;
        }
        Ok(())
    }

    /// Takes note of a failure. `None` if the time has come to send the call again.
    pub(super) async fn ride_out(&mut self, failure: Failure) -> Option<Failure> {
        let (upstream, has_flown) = (&self.upstream, self.flight.take().is_some());
        // With no link, the breaker or a pause has held it back.
        let Some(link) = self.link.as_ref() else { return Some(failure) };
        if failure.is_of_transport() {
            link.news.request(|chores| chores.probe = true);
        }
        match &failure {
            Failure::ForNow(_, pause) => upstream.pause(&self.user, *pause),
            Failure::NoCredential(_) | Failure::Busy(_) => {}
            // A handshake can also fail for a credential, or for one user alone.
            outage if outage.is_outage() && (has_flown || upstream.breaker.is_unreachable()) => {
                upstream.note_outage()
            }
            _ if has_flown => upstream.note_answer(),
            _ => {}
        }
        let wait = (self.rounds == 0)
            .then(|| {
                upstream.retry(&self.user, &self.call, &failure, &mut self.attempts, self.deadline)
            })
            .flatten();
        let Some(wait) = wait else {
            // An upstream's own error passes as it is.
            return Some(if let own @ Failure::Error(_) = failure.cause() {
                own.clone()
            } else {
                failure
            });
        };
        self.may_have_run |= failure.may_have_run();
        self.progress.next_round();
        sleep(wait).await;
        None
    }
}
