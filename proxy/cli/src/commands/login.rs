//! `wyegate login` signs in to an upstream whose account everybody shares.

use std::io::{IsTerminal, stdin};
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;
use wyegate_auth::{FormParams, OAuthError};
use wyegate_config::{Config, UpstreamOAuthGrantType};
use wyegate_credential::{TokenBroker, UpstreamOAuthRedirectUri};

use crate::config_source::config_source;
use crate::output;

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Args)]
pub(crate) struct UpstreamLoginCommandOptions {
    /// The upstream to sign in to
    upstream: String,
    /// The upstream's tenant, if several tenants have an upstream with this name
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// The local port that the browser returns to after the sign-in. 0 takes any free port
    #[arg(long, default_value_t = 8976)]
    port: u16,
    /// Print the sign-in URL without opening a browser
    #[arg(long)]
    no_browser: bool,
    /// Remove the stored account instead of signing in
    #[arg(long)]
    disconnect: bool,
    /// Print each step as a line of JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(path: &Path, options: &UpstreamLoginCommandOptions) -> anyhow::Result<()> {
    crate::harden::make_non_dumpable()?;
    let mut config = config_source(path).load()?.config;
    options.keep_chosen_upstream(&mut config)?;
    crate::runtime::block_on(async {
        let gateway = super::embedded::gateway_with_proxy_state(&mut config).await?;
        let tenants = gateway.tenants();
        let broker = tenants.iter().find_map(|tenant| tenant.upstreams().first()?.broker());
        let (broker, name) =
            (broker.context("the upstream has no `oauth` settings")?, &options.upstream);
        let (outcome, words) = match options.disconnect {
            true if broker.disconnect(None).await? => (
                "disconnected",
                format!(
                    "Disconnected the account at {name}. A running proxy stops using it within a minute."
                ),
            ),
            true => bail!("nobody has signed in to `{name}`"),
            false => options.sign_in(broker).await.map(|()| {
                ("connected", format!("Signed in to {name}. A running proxy needs no restart."))
            })?,
        };
        options.report(json!({ "upstream": name, "outcome": outcome }), &words);
        Ok(())
    })?
}

impl UpstreamLoginCommandOptions {
    fn keep_chosen_upstream(&self, config: &mut Config) -> anyhow::Result<()> {
        let name = &self.upstream;
        config.tenants.retain_mut(|tenant| {
            tenant.upstreams.retain(|upstream| upstream.name == *name);
            !tenant.upstreams.is_empty()
                && self.tenant.as_ref().is_none_or(|own| *own == tenant.name)
        });
        match &config.tenants[..] {
            [] => bail!("there is no enabled upstream `{name}`"),
            [only] if only.first_upstream_with_user_secret().is_some() => bail!(
                "`{name}` takes each person's own secret, which they enter on the Accounts page or \
                 send to /accounts/{name}"
            ),
            [only] => ensure!(
                only.upstreams
                    .iter()
                    .all(|upstream| upstream.oauth_grant() == Some(UpstreamOAuthGrantType::Shared)),
                "`{name}` does not have `oauth.grant: shared`"
            ),
            _ => bail!("several tenants have an upstream `{name}`; choose one with --tenant"),
        }
        Ok(())
    }

    async fn sign_in(&self, broker: &TokenBroker) -> anyhow::Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port)).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on port {}; choose another with --port", self.port)
        })?;
        let redirect_uri = format!("http://{}/callback/{}", listener.local_addr()?, self.upstream);
        let (url, pending) = broker
            .begin_connect(
                None,
                UpstreamOAuthRedirectUri { redirect_uri, client_metadata_url: None },
            )
            .await
            .map_err(sign_in_error)?;
        let words = format!(
            "Sign in at\n\n  {url}\n\nIf your browser is on another machine, it will end on a \
             page that does not load. Paste that page's address here."
        );
        self.report(json!({ "upstream": self.upstream, "url": url }), &words);
        if !self.no_browser && stdin().is_terminal() {
            _ = open::that_detached(url.as_str());
        }
        let mut pasted = pasted_answers(pending.state.clone());
        let answer = tokio::select! {
            answer = wyegate_edge::await_redirect(listener, &pending.state) => answer?,
            Some(answer) = pasted.recv() => answer,
            () = tokio::time::sleep(SIGN_IN_TIMEOUT) => bail!("nobody signed in within 10 minutes"),
        };
        broker.finish_connect(pending, &answer).await.map_err(sign_in_error)
    }

    fn report(&self, facts: serde_json::Value, words: &str) {
        if self.json { output::json(&facts) } else { words.lines().for_each(output::line) }
    }
}

fn pasted_answers(state: String) -> mpsc::Receiver<FormParams> {
    let (sender, answers) = mpsc::channel(1);
    // A thread of its own, since the runtime would wait for a blocked read before it ends.
    std::thread::spawn(move || {
        for line in stdin().lines().map_while(Result::ok).filter(|line| !line.trim().is_empty()) {
            let params = Url::parse(line.trim())
                .ok()
                .and_then(|url| FormParams::parse(url.query()?.as_bytes()).ok());
            match params.filter(|params| params.get("state") == Some(&state)) {
                Some(answer) => _ = sender.blocking_send(answer),
                None => output::note(
                    "That address does not belong to this sign-in. Paste the whole address, \
                     starting with http://.",
                ),
            }
        }
    });
    answers
}

fn sign_in_error(error: OAuthError) -> anyhow::Error {
    anyhow!(
        "cannot sign in: {}",
        output::escape_for_display(error.detail.as_ref().unwrap_or(&error.description))
    )
}
