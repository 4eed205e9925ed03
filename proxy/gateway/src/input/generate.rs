//! A model tool's request to its model, on the same budgets as sampling.

use serde_json::{Value, json};
use wyegate_builtin::{Generated, Hear, Setback};
use wyegate_config::Generation;
use wyegate_model::{Completion, ModelError, Prompt};
use wyegate_wire::{InputKind, Json, Object};

use super::denial::Why;
use super::{Answerer, Asker, Denial, Reservation};

impl Asker {
    pub(crate) async fn generate(
        &self,
        settings: &Generation,
        system: Option<&str>,
        prompt: &str,
        hear: Hear<'_>,
    ) -> Result<Generated, Setback> {
        let params = request(settings, system, prompt);
        let reservation = Reservation::of(&params);
        // A server may cut a prompt that is too long, and answer as if it had all of it.
        if let Some(size) = settings.context_size.filter(|&size| reservation.total() > size) {
            let needed = reservation.total();
            return Err(Setback::from(format!(
                "The input is too long: with the answer it needs about {needed} tokens, and the \
                tool's context has {size}."
            )));
        }
        let models = &self.visit.tenant.models;
        let place = models.iter().position(|model| model.name() == settings.model);
        let place = place.ok_or_else(|| format!("There is no model `{}`.", settings.model))?;
        let answerer = Answerer::Model(place);
        self.reserve(1, reservation.total()).await.map_err(|why| self.unpaid(why))?;
        self.record_relay(InputKind::Sampling, answerer);

        let mut queued = self.queue(Some(reservation), answerer);
        let completed = async {
            let mut prompt = Prompt::read(&params)?;
            prompt.context_size = settings.context_size;
            models[place].stream(&prompt, || queued.leave(), hear).await
        };
        let completed = completed.await;
        queued.leave();
        self.settle(reservation, reservation.used_in(&completed), answerer).await;
        let completion = completed.and_then(Completion::spoken);
        let completion = completion.map_err(|error| self.setback(&settings.model, &error))?;
        Ok(Generated { text: completion.text.to_string(), is_cut_short: completion.is_cut_short })
    }

    /// Unlike an upstream that asks in the middle of a call, the tool has done nothing yet.
    fn unpaid(&self, why: Why) -> Setback {
        let text = format!("The model was not asked: {why}");
        let upstream = self.upstream.settings().name.clone();
        let denial = Denial { upstream, kind: InputKind::Sampling, why };
        self.record(denial.kind.method(), denial.reason());
        let mut facts = denial.facts();
        facts["mayHaveRun"] = false.into();
        Setback { text, facts: Some(facts) }
    }

    fn setback(&self, model: &str, error: &ModelError) -> Setback {
        let (tenant, upstream) = (self.visit.tenant.name(), &self.upstream.settings().name);
        let text = format!("The model `{model}` {error}.");
        tracing::warn!(
            tenant,
            upstream,
            trace_id = self.visit.trace_id(),
            cause = text,
            "call failed"
        );
        let mut facts = json!({ "reason": "upstream_error", "upstream": upstream, "mayHaveRun": error.may_have_run() });
        if let ModelError::Busy = error {
            (facts["reason"], facts["retryAfterMs"]) = ("upstream_busy".into(), 1000.into());
        }
        Setback { text, facts: Some(facts) }
    }
}

/// As the parameters of `sampling/createMessage`.
fn request(settings: &Generation, system: Option<&str>, prompt: &str) -> Object {
    let messages = json!([{ "role": "user", "content": { "type": "text", "text": prompt } }]);
    let mut params =
        Object::new().with("messages", messages).with("maxTokens", settings.max_tokens);
    params.set_or_remove("systemPrompt", system.map(Json::from));
    params.set_or_remove("temperature", settings.temperature.map(|own| Value::from(own).into()));
    params
}
