//! Every example that a reader may copy.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::report;
use crate::support::{Setup, peers};

pub fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(peers::repository().join(folder)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

/// Gives each variable that `config` names a value of its own.
fn with_references(config: &str) -> Setup {
    let names = config.split("${").skip(1).map(|rest| rest.split_once('}').unwrap().0);
    let names = names.filter(|name| !name.contains(":-"));
    names.fold(with_files(Setup::new(config).with_example_skills(), config), |setup, name| {
        match name.strip_prefix("file:") {
            Some("seal.key") => setup.file("seal.key", "A".repeat(43) + "="),
            Some(file) => setup.file(file, "ab".repeat(32)),
            None => setup.env(name, format!("a-long-value-for-{name}")),
        }
    })
}

#[tokio::test]
async fn policies_pass_check_without_a_warning() {
    let files = files_in("policies", "yaml");
    assert!(files.len() >= 2);

    for file in files {
        let report = report(&with_references(&fs::read_to_string(&file).unwrap())).await;

        assert_eq!(report, json!({ "valid": true, "errors": [], "warnings": [] }), "{file:?}");
    }
}

#[tokio::test]
async fn yaml_in_the_manual_passes_check() {
    let pages = [files_in(".", "md"), files_in("docs", "md")].concat();
    let text: String = pages.iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let blocks = text.split("```yaml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let blocks: Vec<_> = blocks.map(as_whole_file).collect();
    assert!(blocks.len() >= 5);

    for block in blocks {
        let report = report(&with_references(&block)).await;

        assert_eq!(report["errors"], json!([]), "{block}");
    }
}

/// The manual shows grants and providers without what stands around them.
pub fn as_whole_file(block: &str) -> String {
    let indented = block.replace('\n', "\n    ");
    match block.split(':').next() {
        Some("access_grants") => {
            let auth = "auth: { api_keys: [{ user: u, key: 0123456789abcdef }] }";
            format!("{auth}\nupstreams:\n  up:\n    command: x\n    {indented}")
        }
        Some("grants" | "tests") => {
            format!("auth: {{ api_keys: [{{ user: u, key: 0123456789abcdef }}] }}\n{block}")
        }
        Some("login" | "issuers") => {
            format!("seal_keys: ['${{file:seal.key}}']\nauth:\n    {indented}")
        }
        _ => block.to_owned(),
    }
}

/// Supplies the certificates, keys and policy files that `config` names.
fn with_files(setup: Setup, config: &str) -> Setup {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    config.split([' ', ',', '\n']).fold(setup, |setup, word| match word.rsplit_once('.') {
        Some((_, "crt" | "pem")) => setup.file(word, made.cert.pem()),
        Some((_, "key")) => setup.file(word, made.signing_key.serialize_pem()),
        Some((_, "yaml")) => setup.file(word, ""),
        _ => setup,
    })
}
