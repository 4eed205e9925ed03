//! The mistakes in `user_secret` that are reported when the configuration loads.

use crate::support::config::key_of;
use crate::support::oauth::SEAL_KEY;
use crate::support::proxy::commands::assert_diagnosed;

fn auth() -> String {
    format!(
        "auth: {{ api_keys: [{{ user: a, key: {} }}] }}\ngrants: [{{ users: [a] }}]\n",
        key_of("a")
    )
}

fn file(upstream: &str) -> String {
    format!("seal_keys: ['{SEAL_KEY}']\n{}upstreams:\n  up: {{ {upstream} }}\n", auth())
}

#[tokio::test]
async fn contradictions_are_refused() {
    let url = |rest: &str| file(&format!("url: 'http://127.0.0.1:1/mcp?v=1', {rest}"));
    let command = |rest: &str| file(&format!("command: sh, {rest}"));
    let plain = "upstreams: { up: { command: sh, user_secret: { env: T } } }";
    let cases = [
        (url("user_secret: { env: §T }"), "`env` is for a `command`"),
        (url("user_secret: { header: a, query: b }"), "exactly one of"),
        (url("user_secret: { help: hello }"), "exactly one of"),
        (url("user_secret: null"), "expected keys and values"),
        (url("user_secret: { header: §Content-Type }"), "the proxy sets"),
        (url("user_secret: { query: §v }"), "`url` has this parameter too"),
        (url("user_secret: { header: a, format: §Bearer }"), "contains {secret}"),
        (url("user_secret: { header: §X-Key }, headers: { x-key: b }"), "`headers` sets this"),
        (url("user_secret: { header: a }, oauth: { grant: shared }"), "remove one"),
        (url("user_secret: { header: a }, identity: { jwt: { header: §a } }"), "already set"),
        (url("user_secret: { header: a }, isolation: §shared"), "cannot be shared"),
        (
            url("user_secret: { header: a }, cache: [{ tools: [t], ttl: 1m, shared: §true }]"),
            "cannot be shared",
        ),
        (command("user_secret: { header: §a }"), "are for a `url`"),
        (command("user_secret: { env: §T }, env: { T: b }"), "`env` sets this variable too"),
        (command("user_secret: { env: §LD_PRELOAD }"), "choose the code"),
        (command("user_secret: { env: T }, isolation: §shared"), "cannot be shared"),
        (file("skills: ., user_secret: { env: T }"), "does nothing with `skills`"),
        (plain.to_owned(), "needs `auth`"),
        (auth() + plain, "needs `seal_keys`"),
    ];

    assert_diagnosed("errors", &cases).await;
}

#[tokio::test]
async fn children_that_could_read_each_other_and_links_to_loopback_get_warnings() {
    let cases = [
        (
            file("command: sh, user_secret: { env: T }, sandbox: §false"),
            "one person's child can read",
        ),
        (file("command: sh, user_secret: { env: T }") + "listen: 0.0.0.0:8080", "set `public_url`"),
    ];

    assert_diagnosed("warnings", &cases).await;
}
