//! The Why refused page and `wyegate policy explain --user`, which must agree with a real call.

use futures::FutureExt;
use serde_json::{Value, json};

use super::{PagesFixture, config, github_tools};
use crate::support::assert::assert_contains_all;
use crate::support::client::pages::{BrowserTab, page_text};
use crate::support::config::{key_of, merged, user_client};
use crate::support::fleet::browser::BrowserFleet;
use crate::support::oauth::{SEAL_KEY, encode_form};
use crate::support::proxy::commands::json_output;
use crate::support::proxy::revoke::revocation_request;
use crate::support::{Answer, Era, FinishedProcess, Mock, Process, Proxy, RedisServer, eventually};

async fn post(proxy: &Proxy, route: &str, user: &str, body: Value) -> (u16, Value) {
    let url = proxy.url(&format!("/admin/{route}"));
    let reply = revocation_request(&url, &key_of(user), body).send().await;
    (reply.status.as_u16(), serde_json::from_str(&reply.text().await).unwrap())
}

async fn explain(proxy: &Proxy, question: Value) -> Value {
    let (status, answer) = post(proxy, "explain", "root", question).await;
    assert_eq!(status, 200, "{answer}");
    answer
}

async fn run_explain(proxy: &Proxy, args: &[&str]) -> FinishedProcess {
    let mut command = proxy.setup().command(&[&["policy", "explain"], args].concat());
    command.env("WYEGATE_TOKEN", key_of("root"));
    Process::spawn(command).finish().await
}

#[tokio::test]
async fn audit_row_leads_to_its_own_verdict_and_then_to_todays() {
    let [github, crm] = [Era::Modern; 2].map(Mock::start);
    github.set_list("tools", github_tools());
    let fleet = BrowserFleet::start(config(&github, &crm)).await;
    fleet.sign_in("carol", &["sales"]).await;
    let sam = user_client(&fleet.replicas[0], Era::Modern, "sam");
    sam.call("github__search_issues", json!({ "repo": "payroll" })).await;
    fleet.sign_in("root", &["platform"]).await;

    eventually("the row", async || fleet.open("/ui/audit?q=denied").await.contains("Why?")).await;
    let page = fleet.follow("Why?").await;

    let (recorded, now) = page.split_once("would get now").unwrap();
    let words = ["Refused: it did not meet a grant's condition", "sales", "wyegate.yaml:1"];
    assert_contains_all(recorded, &words);
    assert_contains_all(now, &["It depends: the call is allowed when args.repo == 'docs'"]);
    assert!(!page.contains("Allowed") && !page.contains("payroll"), "{page}");
    fleet.photograph("why-from-audit").await;

    for _ in &fleet.replicas {
        eventually("Carol's record", async || {
            fleet.open("/ui/why").await;
            fleet.fill("Tool its", "crm__echo").await;
            fleet.fill("Person a name", "carol").await;
            let page = fleet.press("Explain").await;
            page.contains("last known to be in the group sales") && page.contains("Allowed.")
        })
        .await;
    }
    fleet.photograph("why-person").await;
    fleet.close().await;
}

#[tokio::test]
async fn line_that_the_proxy_has_not_sealed_is_no_record() {
    let fixture = PagesFixture::start(json!({})).await;
    let mut root = fixture.tab("root").await;
    let line = json!({ "event": "call", "user": "made-up", "decision": "allow", "outcome": "ok" });
    let fields = json!({ "tool": "crm__find_account", "line": line.to_string() });

    let linked = root.read(&format!("why?{}", encode_form(&fields))).await;
    let posted = root.post("why", fields).await;
    let posted = root.read(posted.location().split("/ui/").nth(1).unwrap()).await;

    for page in [linked, posted] {
        assert!(page.contains("Refused") && !page.contains("made-up"), "{page}");
        assert!(!page.contains("recorded"), "{page}");
    }
}

#[tokio::test]
async fn key_that_is_typed_as_a_person_is_not_shown_back() {
    let fixture = PagesFixture::start(json!({})).await;
    let mut root = fixture.tab("root").await;
    let key = key_of("sam");

    for (page, field) in [("why", "user"), ("matrix", "group"), ("audit", "q")] {
        let posted = root.post(page, json!({ field: key })).await;
        let linked = root.get(&format!("{page}?{field}={key}")).await;

        for answer in [root.follow(&posted).await, linked] {
            assert!(!answer.html.contains(&key), "{page}");
            assert!(answer.html.contains("(a key or token)"), "{page}");
        }
    }
    for question in [json!({ "user": key }), json!({ "user": "sam", "name": key })] {
        let (status, answer) = post(&fixture.proxy, "explain", "root", question).await;
        assert!(status == 400 && !answer.to_string().contains(&key), "{answer}");
    }
}

#[tokio::test]
async fn user_with_several_keys_is_explained_by_the_key_of_the_audit_row() {
    let [github, crm] = [Era::Modern; 2].map(Mock::start);
    let mut config = config(&github, &crm);
    for (name, group) in [("builds", "engineering"), ("reports", "sales")] {
        let key = json!({ "user": "ci", "name": name, "groups": [group], "key": key_of(name) });
        config["auth"]["api_keys"].as_array_mut().unwrap().push(key);
    }
    let proxy = Proxy::start(config).await;
    let mut root = BrowserTab::with_key(&proxy.url(""), &key_of("root")).await;
    for (key, tool) in [("builds", "crm__echo"), ("reports", "github__echo")] {
        let client = user_client(&proxy, Era::Modern, key);
        client.request("tools/call", json!({ "name": tool })).send().await;
    }

    for key in ["builds", "reports"] {
        let rows = format!("audit?q=denied+{key}");
        eventually("the row", async || root.read(&rows).await.contains("Why?")).await;
        let html = root.get(&rows).await.html;
        let (_, link) = html.split_once("/ui/why?").unwrap();
        let page = root.read(&format!("why?{}", link.split('"').next().unwrap())).await;

        let (_, now) = page.split_once("would get now").unwrap();
        assert_contains_all(now, &[&format!("the API key {key}"), "Refused: no grant"]);
    }
}

#[tokio::test]
async fn ended_key_is_not_taken_for_a_revoked_person() {
    let fixture = PagesFixture::start(json!({})).await;
    let mut root = fixture.tab("root").await;
    user_client(&fixture.proxy, Era::Modern, "sam").tool_names().await;

    post(&fixture.proxy, "revoke", "root", json!({ "key": key_of("sam") })).await;

    let access = root.read("matrix?user=sam").await;
    assert_contains_all(&access, &["nothing, because the API key that they call with has"]);
    assert_contains_all(&root.read("people?q=sam").await, &["Revoke this person"]);
}

#[tokio::test]
async fn call_to_an_upstream_that_never_loaded_is_not_listed_as_denied() {
    let [github, crm] = [Era::Modern; 2].map(Mock::start);
    crm.on("tools/list", |_| Answer::empty(502));
    let proxy = Proxy::start(config(&github, &crm)).await;
    let mut root = BrowserTab::with_key(&proxy.url(""), &key_of("root")).await;

    user_client(&proxy, Era::Modern, "sam").call("crm__echo", json!({})).await;

    eventually("the row", async || root.read("audit?q=refused").await.contains("crm__echo")).await;
    assert!(!root.read("audit?q=denied").await.contains("crm__echo"));
}

#[tokio::test]
async fn limits_of_a_fleet_are_foreseen_and_never_charged() {
    let mock = Mock::start(Era::Modern);
    mock.set_tools(&["find_account", "slow"]);
    let mut redis = RedisServer::start().await;
    let limits = json!([
        { "name": "two a day", "per": "user", "tools": ["find_account"], "rate": "2/day" },
        { "name": "one at once", "per": "user", "tools": ["slow"], "concurrency": 1 },
    ]);
    let fleet = json!({ "url": redis.url(), "on_outage": "deny" });
    let keys = [SEAL_KEY];
    let mut last = None;
    for more in [json!({}), json!({ "redis": fleet, "seal_keys": keys })] {
        let mut config = merged(config(&mock, &mock), more);
        config["limits"] = limits.clone();
        let proxy = Proxy::start(config).await;
        let ask = async |tool| explain(&proxy, json!({ "user": "sam", "name": tool })).await;
        let sam = user_client(&proxy, Era::Modern, "sam");

        for _ in 0..2 {
            for tool in ["crm__find_account", "crm__slow"].repeat(3) {
                assert_eq!(ask(tool).await["decision"], "allow");
            }
            assert_ne!(sam.call("crm__find_account", json!({})).await["isError"], true);
        }
        assert_eq!(ask("crm__find_account").await["reason"], "rate_limited");

        mock.once("tools/call", |_| Answer::Hang);
        let has_arrived = async || mock.received("tools/call").len().is_multiple_of(3);
        tokio::select! {
            result = sam.call("crm__slow", json!({})) => panic!("the call has ended: {result}"),
            answer = eventually("the call", has_arrived).then(|()| ask("crm__slow")) => {
                assert_eq!(answer["reason"], "concurrency_limited");
            }
        }
        last = Some(proxy);
    }

    let proxy = last.unwrap();
    redis.kill().await;
    let question = json!({ "user": "sam", "groups": ["sales"], "name": "crm__slow" });
    let assumed = explain(&proxy, question).await;
    assert_eq!(assumed["reason"], "store_unavailable");
    assert_eq!(assumed["caller"]["record_unreadable"], true);
    let unread = explain(&proxy, json!({ "user": "sam", "name": "crm__slow" })).await;
    assert_eq!([&unread["decision"], &unread["reason"]], ["unknown", "store_unavailable"]);
}

#[tokio::test]
async fn confinement_toolsets_breakers_and_revocations_are_taken_into_account() {
    let [github, crm] = [Era::Modern; 2].map(Mock::start);
    github.set_list("tools", github_tools());
    crm.on("tools/call", |_| Answer::empty(502));
    let mut config = config(&github, &crm);
    let delegate = json!({ "groups_header": "x-groups", "user_header": "x-user", "allowed_groups": ["sales"] });
    let key = json!({ "user": "chat", "key": key_of("chat"), "delegate": delegate });
    config["auth"]["api_keys"].as_array_mut().unwrap().push(key);
    config["upstreams"]["crm"]["breaker"] = json!({ "failures": 1, "cooldown": "1h" });
    config["toolsets"] =
        json!({ "safe": { "read_only": true }, "customers": { "upstreams": ["crm"] } });
    let proxy = Proxy::start(config).await;
    let through_chat =
        user_client(&proxy, Era::Modern, "chat").header("x-groups", "sales,engineering");
    through_chat.header("x-user", "alice").call("crm__echo", json!({})).await;
    let mut root = BrowserTab::with_key(&proxy.url(""), &key_of("root")).await;

    let several = root.get("why?tool=github__create_issue&user=alice").await;
    assert_contains_all(&page_text(&several), &["2 people fit", "alice at delegate:chat"]);
    let confined = root.read("why?tool=github__create_issue&user=alice&issuer=delegate:chat").await;
    assert_contains_all(&confined, &["Refused: no grant covers it", "count them: engineering"]);
    for (user, endpoint, tool, reason) in [
        ("alice", None, "github__create_issue", None),
        ("alice", Some("github"), "create_issue", None),
        ("alice", Some("safe"), "github/search_issues", None),
        ("alice", Some("safe"), "github__create_issue", Some("withheld")),
        ("alice", Some("customers"), "github__create_issue", Some("unknown_endpoint")),
        ("sam", Some("customers"), "github__search_issues", Some("not_in_toolset")),
        ("sam", None, "crm__echo", Some("upstream_unavailable")),
        ("sam", None, "crm__absent", Some("unknown")),
    ] {
        let question =
            json!({ "user": user, "issuer": "api-key", "endpoint": endpoint, "name": tool });
        let answer = explain(&proxy, question).await;
        assert_eq!(answer["reason"], json!(reason), "{answer}");
    }

    assert_eq!(post(&proxy, "revoke", "root", json!({ "user": "sam" })).await.0, 200);
    let revoked = explain(&proxy, json!({ "user": "sam", "name": "github__search_issues" })).await;
    assert_eq!(revoked["reason"], "revoked");
    assert_eq!(post(&proxy, "explain", "alice", json!({ "user": "sam" })).await.0, 403);
    for invalid in [
        json!({ "endpoint": "absent" }),
        json!({ "name": "a", "arguments": "[" }),
        json!({ "usr": "a" }),
    ] {
        assert_eq!(post(&proxy, "explain", "root", invalid).await.0, 400);
    }
    assert!(github.received("tools/call").is_empty());
}

#[tokio::test]
async fn command_gets_the_pages_answer_from_a_running_proxy() {
    let fixture = PagesFixture::start(json!({})).await;
    let (proxy, url) = (&fixture.proxy, fixture.proxy.url("/mcp"));
    let ask = async |args: &[&str]| run_explain(proxy, &[&["--url", &url], args].concat()).await;

    let allowed = ask(&["--user", "alice", "github__create_issue"]).await.stdout;
    assert!(allowed.starts_with("allow github/create_issue by "), "{allowed}");
    assert_contains_all(&allowed, &["Limits, passed", "last known to be in the group engineering"]);
    let question = json!({ "user": "sam", "name": "github__search_issues" });
    let as_json = ask(&["--json", "--user", "sam", "github__search_issues"]).await;
    assert_eq!(json_output(&as_json), explain(proxy, question).await);
    let listed = ask(&["--user", "sam"]).await.stdout;
    assert_contains_all(
        &listed,
        &["github__search_issues  when args.repo == 'docs'", "crm__find_account"],
    );
    let unknown = ask(&["--user", "nobody", "github__create_issue"]).await;
    assert!(!unknown.status.success() && unknown.stdout.starts_with("unknown: "), "{unknown:?}");

    let offline =
        run_explain(proxy, &["--offline", "--user", "alice", "github__create_issue"]).await;
    assert_contains_all(&offline.stdout, &["(if alice is in no group)"]);
}
