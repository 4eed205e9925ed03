//! What `serve` tells the person who started it, on standard output.

use std::io::{Write, stdout};
use std::sync::Arc;

use wyegate_config::Front;
use wyegate_gateway::{Gateway, Tenant};
use wyegate_upstream::{Health, Upstream};
use wyegate_wire::ListKind;

/// Prints the address at once, and each upstream's state when all have had their first try.
pub(crate) async fn print(gateway: Arc<Gateway>, front: Front) {
    // A closed output is no reason to stop serving.
    _ = writeln!(stdout(), "Listening on {}://{}/mcp", front.scheme(), front.listen);
    gateway.ready().await;
    for tenant in gateway.tenants() {
        _ = writeln!(stdout(), "\n{}/mcp\n{}", tenant.addresses().home(), table(tenant));
        if let Some(login) = tenant.authenticator().login() {
            _ = writeln!(
                stdout(),
                "  The redirect URI to register at the provider is {}",
                login.callback_url()
            );
        }
    }
}

fn table(tenant: &Tenant) -> String {
    let width =
        tenant.upstreams().iter().map(|upstream| upstream.settings().name.len()).max().unwrap_or(0);
    let row = |upstream: &Arc<Upstream>| {
        let tools = count(
            upstream.catalog().map_or(0, |catalog| catalog.list(ListKind::Tools).len()),
            "tool",
        );
        let (state, cause) = match upstream.health() {
            Health::Starting => ("starting", String::new()),
            Health::Ready => ("ready", String::new()),
            Health::Degraded(cause) => ("degraded", cause),
            Health::Down(cause) => ("down", cause),
        };
        // The cause may quote an upstream, which must not get to steer the terminal.
        let cause = cause.replace(char::is_control, " ");
        format!("  {:width$}  {state:8}  {tools:>9}  {cause}", upstream.settings().name)
            .trim_end()
            .to_owned()
    };
    tenant.upstreams().iter().map(row).collect::<Vec<_>>().join("\n")
}

/// `1 tool`, `2 tools`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
