//! One model's server, and the queue in front of it.

use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use wyegate_config::{ModelApi, Outbound};
use wyegate_net::{FetchError, Fetcher, TlsError, Trust};
use wyegate_wire::{Json, header};

use crate::{Completion, Prompt, ollama, openai};

const LARGEST_REPLY: usize = 16 << 20;

/// One of a tenant's `models`.
pub struct Model {
    settings: wyegate_config::Model,
    fetcher: Fetcher,
    /// For completions that are under way or waiting.
    places: Semaphore,
    turns: Semaphore,
}

/// Why there is no completion. Each reads as the end of "The model ...". None quotes the server,
/// which may echo a key or a prompt.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// The request cannot be put to a model.
    #[error("cannot take the request: {0}")]
    Unfit(&'static str),
    /// The queue is full, or the turn did not come in time.
    #[error("is busy: too many requests are waiting for it")]
    Busy,
    /// HTTP failed.
    #[error("answered HTTP {0}")]
    Status(StatusCode),
    /// There is no whole reply.
    #[error("failed: {0}")]
    Fetch(#[from] FetchError),
    /// The reply is not one of its API.
    #[error("sent a reply that is not a chat completion")]
    Malformed,
}

impl ModelError {
    /// Whether the model may have been at work on the request.
    pub fn may_have_run(&self) -> bool {
        !matches!(
            self,
            Self::Unfit(_) | Self::Busy | Self::Status(_) | Self::Fetch(FetchError::Unreachable(_))
        )
    }
}

impl Model {
    /// It connects to nothing until it is asked.
    pub fn new(settings: wyegate_config::Model, outbound: &Outbound) -> Result<Self, TlsError> {
        let trust = Trust::towards(&settings.endpoint, settings.authorities.as_deref(), outbound)?;
        Ok(Self {
            fetcher: Fetcher::new(&trust, None, settings.timeout, LARGEST_REPLY)?,
            places: Semaphore::new(settings.concurrency + settings.queue),
            turns: Semaphore::new(settings.concurrency),
            settings,
        })
    }

    /// Its key in the file.
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// Changes with its settings.
    pub fn fingerprint(&self) -> wyegate_config::Fingerprint {
        self.settings.fingerprint
    }

    /// Waits for a turn, in order of arrival, and asks. Dropping the future hangs up on the server.
    pub async fn complete(&self, prompt: &Prompt) -> Result<Completion, ModelError> {
        let _place = self.places.try_acquire().map_err(|_| ModelError::Busy)?;
        let (time, mut has_turn) = (self.settings.timeout, false);
        let in_turn = async {
            let _turn = self.turns.acquire().await;
            has_turn = true;
            self.ask(prompt).await
        };
        let asked = timeout(time, in_turn).await;
        asked.unwrap_or(Err(if has_turn {
            FetchError::TooSlow(time).into()
        } else {
            ModelError::Busy
        }))
    }

    async fn ask(&self, prompt: &Prompt) -> Result<Completion, ModelError> {
        let wyegate_config::Model { api, endpoint, model, headers, .. } = &self.settings;
        let body = match api {
            ModelApi::OpenAi => openai::request(prompt),
            ModelApi::Ollama => ollama::request(prompt),
        };
        let body = body.with("model", model.as_str()).with("stream", false).to_json();
        let request = Request::post(endpoint.as_str())
            .header(CONTENT_TYPE, header::JSON)
            .body(body.raw().into());
        let mut request = request.map_err(|error| FetchError::Failed(error.to_string()))?;
        request.headers_mut().extend(headers.clone());

        let response = self.fetcher.send(request).await?;
        if !response.status().is_success() {
            return Err(ModelError::Status(response.status()));
        }
        let reply = str::from_utf8(response.body())
            .ok()
            .and_then(Json::parse)
            .and_then(|json| json.object());
        let completion = reply.and_then(|reply| match api {
            ModelApi::OpenAi => openai::completion(&reply, prompt),
            ModelApi::Ollama => ollama::completion(&reply, prompt),
        });
        let mut completion = completion.ok_or(ModelError::Malformed)?;
        completion.model.get_or_insert_with(|| model.as_str().into());
        Ok(completion)
    }
}
