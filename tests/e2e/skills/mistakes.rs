//! Broken skills, and mistakes in the upstream's keys.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{listed, setup, skill, start};
use crate::config::{assert_diagnosed, report};

#[tokio::test]
async fn each_broken_skill_is_reported_and_hides_no_other() {
    let bomb = (1..30).fold("a0: &a0 [x, x]\n".to_owned(), |yaml, n| {
        format!("{yaml}a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)
    });
    let cases: [(&str, Vec<u8>, &str); 9] = [
        ("bare", "# No front matter".into(), "starts with YAML front matter"),
        ("bomb", format!("---\n{bomb}metadata: *a29\n---\n").into(), "not valid"),
        ("colon", skill("colon", "Use when: asked").into(), "not valid"),
        ("latin", b"---\ndescription: caf\xe9\n---\n".into(), "not UTF-8"),
        ("long", skill("long", &"x".repeat(1025)).into(), "over 1,024"),
        ("mute", "---\nname: mute\n---\n".into(), "no `description`"),
        ("open", "---\nname: open\ndescription: x\n".into(), "starts with YAML front matter"),
        ("path", skill("../path", "x").into(), "`name` is 1 to 64"),
        ("twin", skill("Old_Code", "x").into(), "old-code/SKILL.md has the same name"),
    ];
    let setup = cases.iter().fold(setup(json!({})), |setup, (name, text, _)| {
        setup.file(&format!("skills/{name}/SKILL.md"), text)
    });
    let setup =
        setup.file("skills/router.md", "- a → deploy\n- b → mute\n").file("far/SKILL.md", "");
    symlink("../far", setup.folder().join("skills/way-out")).unwrap();

    let report = report(&setup).await;

    let expected =
        cases.iter().map(|(name, _, words)| (*name, *words)).chain([("way-out", "leads out")]);
    let errors = report["errors"].as_array().unwrap();
    assert_eq!(errors.len(), 10, "{report}");
    for (error, (name, words)) in errors.iter().zip(expected) {
        assert_eq!(error["file"], json!(setup.folder().join(format!("skills/{name}/SKILL.md"))));
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
    }
    assert_eq!(errors[2]["line"], 3);
    let warning = &report["warnings"][0];
    assert_eq!(
        json!([warning["line"], warning["message"]]),
        json!([2, "there is no skill `mute`"])
    );

    let (proxy, client) = start(setup).await;
    assert_eq!(listed(&client, json!({})).await, ["deploy", "old-code", "testing"]);
    proxy.wait_for_log("mute/SKILL.md").await;
}

#[tokio::test]
async fn missing_folder_or_router_fails_check() {
    for (keys, file) in
        [(json!({ "skills": "absent" }), "absent"), (json!({ "router": "r.md" }), "r.md")]
    {
        let setup = setup(keys);
        assert_eq!(report(&setup).await["errors"][0]["file"], json!(setup.folder().join(file)));
    }
}

#[tokio::test]
async fn keys_that_could_have_no_effect_are_errors() {
    let cases = [
        ("§up: { skills: s, url: 'http://h' }", "both `url` and `skills`"),
        ("up: { skills: s, args: [§x] }", "`args` does nothing without `command`"),
        ("§up: { skills: s, isolation: user }", "`isolation` does nothing with `skills`"),
        ("up: { command: x, inbox: §i }", "`inbox` does nothing without `skills`"),
        ("up: { skills: s, max_candidates: §5 }", "does nothing without `inbox`"),
        ("up: { skills: i/s, inbox: §i }", "the inbox cannot hold the skills"),
    ];
    assert_diagnosed("errors", &cases.map(|(up, words)| (format!("upstreams:\n  {up}"), words)))
        .await;
}
