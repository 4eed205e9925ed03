//! The Access page: who may use a tool, and what a group or a person may use.

use serde_json::json;

use super::{PagesFixture, config, github_tools, tool};
use crate::support::assert::assert_contains_all;
use crate::support::fleet::browser::BrowserFleet;
use crate::support::{Era, Mock, eventually, rpc};

#[tokio::test]
async fn admin_finds_every_group_of_a_tool_and_every_tool_of_a_person() {
    let [github, crm] = [Era::Modern; 2].map(Mock::start);
    github.set_list("tools", github_tools());
    crm.set_tools(&["find_account", "refund"]);
    let teams: Vec<_> = (1..=40).map(|number| format!("team-{number:02}")).collect();
    let mut config = config(&github, &crm);
    config["grants"].as_array_mut().unwrap().extend([
        json!({ "groups": teams, "upstreams": ["crm"], "tools": ["find_account"] }),
        json!({ "users": ["*"], "upstreams": ["crm"], "tools": ["refund"], "when": "'on-call' in caller.groups" }),
    ]);
    let fleet = BrowserFleet::start(config).await;
    let from_signing_in = fleet.tab.ask("complaints", ()).await;

    let all = fleet.open("/ui/matrix").await;
    assert_contains_all(&all, &["sales: depends", "on-call", "nobody", "and 33 more"]);
    fleet.photograph("access").await;
    let one = fleet.follow("and 33 more").await;
    assert!(teams.iter().all(|team| one.contains(&format!("{team}\tyes"))), "{one}");

    fleet.open("/ui/matrix").await;
    let one = fleet.follow("github__search_issues").await;
    assert_contains_all(&one, &["sales\tdepends when args.repo == 'docs'", "Everybody else\tno"]);
    fleet.photograph("access-tool").await;
    let why = fleet.follow("depends").await;
    assert_contains_all(&why, &["It depends: the call is allowed when args.repo == 'docs'"]);
    assert!(!why.contains("cannot be evaluated"), "{why}");

    fleet.open("/ui/matrix").await;
    fleet.fill("Person", "SAM").await;
    let sams = fleet.press("Show").await;
    let words =
        ["in the group sales", "may use 3 of 5", "github__delete_repo\tno a denial covers it"];
    assert_contains_all(&sams, &words);
    fleet.photograph("access-person").await;
    assert_eq!(fleet.tab.ask("complaints", ()).await, from_signing_in);
    fleet.close().await;
}

#[tokio::test]
async fn conditions_on_the_caller_are_never_taken_for_a_plain_no() {
    let grants = [
        json!({ "groups": ["sales"], "tools": ["create_issue"], "when": "caller.groups.exists(g, g in ['leads'])" }),
        json!({ "groups": ["sales"], "tools": ["search_issues"], "when": "caller.user.endsWith('m')" }),
        json!({ "users": ["*"], "upstreams": ["crm"] }),
    ];
    let denials = [json!({ "groups": ["CN=Guests,OU=All"], "upstreams": ["crm"] })];
    let fixture = PagesFixture::start(json!({ "grants": grants, "denials": denials })).await;
    let mut root = fixture.tab("root").await;

    let rows = [
        "github__search_issues sales: depends",
        "github__create_issue leads + sales",
        "crm__find_account everybody not CN=Guests,OU=All",
    ];
    assert_contains_all(&root.read("matrix").await, &rows);
    for (question, words) in [
        ("group=sales", "github__search_issues depends when caller.user.endsWith('m')"),
        ("user=sam", "github__search_issues yes"),
        ("group=sales,leads", "github__create_issue yes"),
        ("group=CN%3DGuests,OU%3DAll", "may use 0 of 4"),
        ("user=nobody", "has no record of nobody"),
    ] {
        assert_contains_all(&root.read(&format!("matrix?{question}")).await, &[words]);
    }
}

#[tokio::test]
async fn withheld_tools_and_unloaded_upstreams_are_shown_as_such() {
    let mut fixture = PagesFixture::start(json!({ "pinning": true })).await;
    assert!(fixture.proxy.setup().run(&["pin"]).await.status.success());
    fixture.crm.stop().await;
    fixture.proxy = fixture.proxy.stop().await.start().await;
    let mut root = fixture.tab("root").await;

    fixture.github.set_list("tools", json!([tool("create_issue", "Another.", json!({}))]));
    fixture.github.push(rpc::notification("notifications/tools/list_changed", json!({}))).await;

    let withheld = "github__create_issue withheld";
    eventually(withheld, async || root.read("matrix").await.contains(withheld)).await;
    for (page, words) in [
        ("matrix", "crm : it has not listed its tools"),
        ("matrix?user=alice", "may use 0 of 1 listed tools"),
        ("matrix?user=alice", "github__create_issue withheld once approved"),
        ("matrix?group=sales", "crm : it has not listed its tools"),
        ("matrix?tool=crm__find_account", "this one may not exist"),
        ("why?tool=crm__find_account&user=sam", "Refused: crm is unavailable"),
        ("why?tool=crm__find_account&user=alice", "Refused: no grant covers it"),
    ] {
        assert_contains_all(&root.read(page).await, &[words]);
    }
}
