//! A task's requests for input, which are held to the same terms as a call's.
//!
//! Every poll shows them again, so a sampling request is claimed in the store when it is paid for.

use std::time::Duration;

use wyegate_store::{Key, Name, Purpose};
use wyegate_upstream::{self as upstream, Call, Client, InputRequest, read_requests};
use wyegate_wire::{CallKind, Capabilities, InputKind, Json, Object, Text, meta};

use super::Task;
use crate::input::{Answerer, Asker, Granted};
use crate::rounds::input_requests;
use crate::route::Route;
use crate::{Denial, Refusal, Visit};

/// A request that is still open after this is paid for again.
const CLAIM_TIME: Duration = Duration::from_secs(3600);

/// What it takes to act on a task in its client's place.
#[derive(Clone)]
pub(super) struct Deputy {
    pub(super) visit: Visit,
    pub(super) route: Route,
    pub(super) task: Task,
}

impl Deputy {
    /// Leaves in `shown` only the requests that the client is to answer.
    pub(super) async fn mediate(&self, shown: &mut Object, own: &Client) -> Result<(), Refusal> {
        let upstream = &self.route.section.upstream;
        let asked = read_requests(shown).map_err(|failure| Refusal::failed(upstream, failure))?;
        // A poll need not declare all that the call did, so only the fallback goes by it.
        let all = Client { capabilities: Capabilities::all_inputs(), ..Client::default() };

        let mut for_client = Vec::new();
        for (key, kind, params) in asked {
            let (mut request, _) = InputRequest::new(key, kind, params);
            let client = if kind == InputKind::Sampling && upstream.settings().fallback().is_some()
            {
                own
            } else {
                &all
            };
            match self.see_to(&mut request, client).await {
                Ok(Answerer::Client) => for_client.push(request),
                Ok(Answerer::Model(_)) => {}
                Err(Refusal::Denied(denial)) => {
                    _ = self.tell_upstream(CallKind::CancelTask, Object::new()).await;
                    fail(shown, &denial);
                    return Ok(());
                }
                Err(refusal) => return Err(refusal),
            }
        }
        match for_client.is_empty() {
            true if shown.text("status").is_some_and(|status| status == "input_required") => {
                shown.set("status", "working")
            }
            true => {}
            false => shown.set("inputRequests", input_requests(&for_client)),
        }
        Ok(())
    }

    async fn see_to(
        &self,
        request: &mut InputRequest,
        client: &Client,
    ) -> Result<Answerer, Refusal> {
        let granted = self.asker().judge(request, client, &mut 0)?;
        let answerer = granted.answerer;
        let settings = self.route.section.upstream.settings();
        let is_free = matches!(granted, Granted { answerer: Answerer::Client, reservation: None })
            && settings.sampling.as_ref().is_none_or(|sampling| sampling.max_rpm.is_none());
        if request.kind == InputKind::Sampling && !is_free {
            // In a task, or a client that hangs up would leave the request claimed and unanswered.
            let served = tokio::spawn(self.clone().serve_once(
                request.key.clone(),
                request.params.clone(),
                granted,
            ));
            served.await.map_err(Refusal::internal)??;
        }
        Ok(answerer)
    }

    async fn serve_once(self, key: Text, params: Object, granted: Granted) -> Result<(), Refusal> {
        let Task { origin, remaining, .. } = &self.task;
        let (store, token) =
            (self.visit.store(), Name::of([&origin.upstream, origin.id.raw(), &key]).into());
        let claim = Key { user: self.visit.user(), purpose: Purpose::Task, token };
        if !store.claim(claim, CLAIM_TIME.min(*remaining)).await? {
            return Ok(());
        }
        let served = async {
            self.asker().pay(1, std::slice::from_ref(&granted)).await?;
            let Answerer::Model(model) = granted.answerer else { return Ok(()) };
            let answer = self.asker().complete(model, &params, granted.reservation).await?;
            let answers: Object = [(key.clone(), Json::from(answer))].into_iter().collect();
            self.tell_upstream(CallKind::UpdateTask, Object::new().with("inputResponses", answers))
                .await
        };
        let served = served.await;
        if served.is_err() {
            store.release(claim).await;
        }
        served
    }

    fn asker(&self) -> Asker {
        Asker::in_call(&self.visit, &self.route)
    }

    async fn tell_upstream(&self, kind: CallKind, params: Object) -> Result<(), Refusal> {
        let (upstream, permit) = (&self.route.section.upstream, self.visit.authorize(&self.route)?);
        let client =
            Client { capabilities: Capabilities::default().with_tasks(), ..Client::default() };
        let mut call = Call::new(kind, params, client);
        self.task.address(&mut call);
        let failed = |failure| Refusal::failed(upstream, failure);
        let mut exchange = upstream.call(&permit, self.visit.session, call).map_err(failed)?;
        loop {
            match exchange.next().await {
                upstream::Event::Done(_) => return Ok(()),
                upstream::Event::Failed(failure) => return Err(failed(failure)),
                _ => {}
            }
        }
    }
}

fn fail(task: &mut Object, denial: &Denial) {
    task.set("status", "failed");
    task.set("statusMessage", denial.to_string().as_str());
    task.set(
        "error",
        denial.to_error().with_data(Object::new().with(meta::REFUSAL, denial.facts())).0,
    );
}
