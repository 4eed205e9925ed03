//! Mistakes in `overrides`, and rules that mistake a new name for the upstream's own.

use crate::support::proxy::commands::assert_diagnosed;

#[tokio::test]
async fn mistake_in_an_override_is_refused_at_its_place() {
    let argument = |text: &str| format!("t: {{ arguments: {{ {text} }} }}");
    let cases = [
        ("§t: {}".into(), "this override changes nothing"),
        ("t: { name: §a.b }".into(), "expected a name of 1 to 128 letters"),
        ("t: { name: a_b }\n      u: { name: §a-b }".into(), "`t` is already renamed to this"),
        ("t: { §nmae: a }".into(), "the nearest valid key is `name`"),
        (argument("§a: {}"), "exactly one of `value`, `from` and `default`"),
        (argument("§a: { value: null, default: 2 }"), "exactly one of"),
        (argument("a: §acme"), "expected keys and values"),
        (argument("a: { value: }"), "the value is missing"),
        (argument("a: { value: [§0x1F] }"), "JSON has no number of this form"),
        (argument("a: { value: [§'${NOT_SET}'] }"), "NOT_SET is not set"),
        (argument("a: { from: §caller.email }"), "`caller` has only user, groups"),
        (argument("a: { value: {} }, §a.b: { value: 1 }"), "all of `a` is already set"),
        (argument("a_b: { value: 1 }, §aB: { default: 1 }"), "some servers take this for `a_b`"),
    ];
    let file = |overrides: String| {
        format!(
            "upstreams:\n  up:\n    url: http://127.0.0.1/mcp\n    overrides:\n      {overrides}\n"
        )
    };
    assert_diagnosed("errors", &cases.map(|(overrides, words)| (file(overrides), words))).await;
}

#[tokio::test]
async fn rule_that_would_miss_a_new_name_is_pointed_to_the_old_one() {
    let file = |rules: &str| {
        format!(
            "auth: {{ api_keys: [{{ user: a, key: 0123456789abcdef0123456789abcdef }}] }}
upstreams:
  up: {{ url: 'http://127.0.0.1/mcp', overrides: {{ old: {{ name: new }} }} }}
{rules}"
        )
    };
    let condition = file("grants: [{ users: [a] }]\ndenials: [{ when: §tool.name == 'new' }]");
    assert_diagnosed("errors", &[(condition, "write `old`")]).await;
    let grant = file("grants: [{ users: [a], tools: [§new] }]");
    assert_diagnosed("warnings", &[(grant, "write `old`")]).await;
}
