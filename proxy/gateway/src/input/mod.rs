//! The one place where an upstream's requests for input are judged, whatever the eras.
//!
//! A request is held to the upstream's settings (`terms`), paid for (`budget`), and then goes to
//! the client or to the fallback model.

mod asker;
mod budget;
mod denial;
mod generate;
mod terms;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use wyegate_auth::Identity;
use wyegate_upstream::{Client, Exchange, LastCall, NeedsInput, Stray};
use wyegate_wire::{Code, RpcError, Text};

pub(crate) use self::asker::Asker;
pub(crate) use self::budget::Reservation;
pub use self::denial::Denial;
pub(crate) use self::terms::{Answerer, Granted};
use crate::Tenant;

/// What one call has asked so far.
#[derive(Default)]
pub(crate) struct Inputs {
    /// Sampling requests that offered tools.
    pub(crate) tool_rounds: usize,
    /// What is reserved for each request that the client was last passed.
    pub(crate) reserved: Vec<(Text, Reservation)>,
    /// The last refusal, which is the likely reason if the call then fails.
    denial: Arc<Mutex<Option<Denial>>>,
    /// The fallback model's, each of which says whether it succeeded.
    completions: Vec<JoinHandle<bool>>,
}

impl Inputs {
    pub(crate) fn after(tool_rounds: usize) -> Self {
        Self { tool_rounds, ..Self::default() }
    }

    pub(crate) fn denial(&self) -> Option<Denial> {
        self.denial.lock().clone()
    }

    /// Sees to what the client is not to be asked, and returns the rest, if there is any.
    pub(crate) async fn mediate(
        &mut self,
        asker: Asker,
        exchange: &mut Exchange,
        mut needs: NeedsInput,
    ) -> Option<NeedsInput> {
        if needs.requests.is_empty() {
            return Some(needs);
        }
        let mut requests = std::mem::take(&mut needs.requests);
        let client = exchange.client().clone();
        let grants = match asker.grant(&mut requests, &client, &mut self.tool_rounds).await {
            Ok(grants) => grants,
            // A modern upstream's round is no use without every answer, so nobody is asked.
            Err(denial) => {
                requests.into_iter().for_each(|request| request.answer(Err(denial.to_error())));
                *self.denial.lock() = Some(denial);
                return None;
            }
        };
        self.reserved.clear();
        self.denial.lock().take();
        self.completions.retain(|completion| !completion.is_finished());
        let is_mixed = grants.iter().any(|granted| matches!(granted.answerer, Answerer::Model(_)));
        for (request, Granted { answerer, reservation }) in requests.into_iter().zip(grants) {
            match (answerer, reservation) {
                (Answerer::Model(model), reservation) => {
                    self.completions.push(tokio::spawn(asker.clone().answer_by_model(
                        model,
                        request,
                        reservation,
                        self.denial.clone(),
                    )));
                }
                (Answerer::Client, Some(reservation)) => {
                    self.reserved.push((request.key.clone(), reservation));
                    needs.requests.push(asker.clone().settling(request, reservation));
                }
                (Answerer::Client, None) => needs.requests.push(request),
            }
        }
        // The model goes first, because nothing moves while a modern client is away.
        if !needs.requests.is_empty()
            && !all_succeed(std::mem::take(&mut self.completions), exchange.patience()).await
            && is_mixed
        {
            // As an error, which gives back what was reserved.
            let unasked =
                RpcError::new(Code::INTERNAL_ERROR, "The fallback model did not answer in time");
            needs.requests.drain(..).for_each(|request| request.answer(Err(unasked.clone())));
        }
        (!needs.requests.is_empty()).then_some(needs)
    }
}

async fn all_succeed(completions: Vec<JoinHandle<bool>>, patience: Duration) -> bool {
    let done = timeout(patience, join_all(completions)).await;
    done.is_ok_and(|done| done.into_iter().all(|succeeded| succeeded.unwrap_or(false)))
}

/// Has the fallback models answer, from now on, what a tenant's upstreams ask outside any call.
pub(crate) fn serve_strays(tenant: &Arc<Tenant>) {
    let (latest, mut strays) = (tenant.succession.latest.clone(), tenant.hub.strays());
    tokio::spawn(async move {
        while let Some(stray) = strays.recv().await {
            if let Some(tenant) = latest.get() {
                tokio::spawn(serve_stray(tenant, stray));
            }
        }
    });
}

async fn serve_stray(
    tenant: Arc<Tenant>,
    Stray { upstream, user: LastCall { caller, tool }, request }: Stray,
) -> Option<()> {
    let upstream = tenant.upstreams()[tenant.merged.place_of(upstream)?].clone();
    let identity = Some(Identity::lasting(caller))
        .filter(|identity| identity.holds(&tenant.services.state.store))?;
    let visit = tenant.visit(Arc::new(identity), Some(&upstream.settings().name))?;
    let (asker, mut requests) = (Asker::outside_calls(visit, upstream, tool), [request]);
    let granted = asker.grant(&mut requests, &Client::default(), &mut 0).await;
    let [request] = requests;
    match granted.map(|mut grants| grants.pop()) {
        Ok(Some(Granted { answerer: Answerer::Model(model), reservation })) => {
            asker.answer_by_model(model, request, reservation, Arc::default()).await;
        }
        Ok(_) => {}
        Err(denial) => request.answer(Err(denial.to_error())),
    }
    Some(())
}
