//! What is recorded about people, how it is found, and how long it lasts.

use std::fs;

use futures::future::join_all;
use serde_json::{Value, json};

use super::{Company, each, send_json};
use crate::support::client::list_status;
use crate::support::client::pages::BrowserTab;
use crate::support::config::key_of;
use crate::support::eventually;
use crate::support::fleet::replica_set::REPLICA_COUNTS;
use crate::support::oauth::{OAuthApp, SEAL_KEY};
use crate::support::proxy::CONFIG_FILE;

#[tokio::test]
async fn callers_are_found_by_any_part_of_their_names_at_any_replica() {
    for size in REPLICA_COUNTS {
        let company = Company::start(size).await;
        let zoe = company.through("webui", "uuid-1", "Zo%C3%AB Quinn", "zoe@example.com");
        let unverified = company.ada(json!({ "sub": "3", "name": "Mal", "preferred_username": "mal", "email_verified": false }));
        company.see(&[&company.ada(json!({})), &zoe, &unverified]).await;

        let [ada] = &company.people("LOVEL+engin").await[..] else { panic!("not one Ada") };
        for (field, expected) in [
            ("user", json!("2")),
            ("issuer", json!(company.provider.issuer)),
            ("name", json!("Ada Lovelace")),
            ("email", json!("ada@example.com")),
            ("groups", json!(["engineering"])),
            ("revoked", json!(false)),
        ] {
            assert_eq!(ada[field], expected, "{field}");
        }
        assert!(ada["first_seen"].is_string() && ada["last_seen"].is_string(), "{ada}");
        assert_eq!(each(&company.people("zoe@").await.into(), "name"), ["Zoë Quinn"]);
        assert_eq!(company.people("mal").await[0]["email"], Value::Null);
        assert!(company.people("nobody").await.is_empty());
    }
}

#[tokio::test]
async fn only_an_admin_of_the_tenant_reads_people_keys_and_revocations() {
    let company = Company::with(1, |config, _| {
        let tenant = |name: &str| {
            let key = |user| json!({ "user": user, "key": key_of(&format!("{name}-{user}")) });
            json!({ "auth": { "api_keys": [key("ops"), key(name)], "admins": { "users": ["ops"] } } })
        };
        *config = json!({ "tenants": { "a": tenant("a"), "b": tenant("b") } });
    })
    .await;
    assert_eq!(list_status(&company.client(&key_of("a-a")).path("/t/a/mcp")).await, 200);
    let get = async |path: &str, key: &str| {
        send_json(&company.proxies.first().url(path), &key_of(key), "GET", Value::Null).await
    };

    for list in ["people", "keys", "revocations"] {
        let path = format!("/t/a/admin/{list}");
        let statuses =
            [get(&path, "a-ops").await.0, get(&path, "a-a").await.0, get(&path, "b-ops").await.0];
        assert_eq!(statuses, [200, 403, 401], "{list}");
    }
    assert_eq!(each(&get("/t/a/admin/people", "a-ops").await.1["people"], "user"), ["a", "ops"]);
    assert_eq!(each(&get("/t/b/admin/people", "b-ops").await.1["people"], "user"), ["ops"]);
}

#[tokio::test]
async fn sign_in_shows_its_client_and_the_names_that_only_userinfo_has() {
    let company = Company::with(1, |config, provider| {
        config["auth"]["login"] = provider.as_login(json!({}));
        provider.script().userinfo =
            json!({ "name": "Alice A", "email": "a@example.com", "email_verified": true });
    })
    .await;
    let app = OAuthApp::register(&company.proxies.first().url(""), json!({})).await;
    let tokens = app.sign_in().await;

    let alice = &company.people("alice").await[0];
    assert_eq!([&alice["name"], &alice["email"]], ["Alice A", "a@example.com"]);
    assert_eq!(alice["clients"], json!(["Test client"]));
    assert_eq!(each(&alice["sign_ins"], "client"), ["Test client"]);

    app.revoke(&tokens.refresh).await;
    assert_eq!(company.people("alice").await[0]["sign_ins"], json!([]));
}

#[tokio::test]
async fn redis_gets_few_writes_however_a_person_calls_and_cannot_read_them() {
    let mut company = Company::start(3).await;
    company.see(&[]).await;
    company.proxies.redis().cli(&["CONFIG", "RESETSTAT"]).await;

    for round in 0..30 {
        let delegated = company.through("webui", "uuid-1", "Ada", "ada@example.com");
        for client in [company.ada(json!({ "groups": [format!("group-{round}")] })), delegated] {
            assert_eq!(list_status(&client).await, 200);
        }
    }
    company.see(&[]).await;

    // Each write sets two expiries: four of Ada's changes, her other identity, and the key's use.
    let redis = company.proxies.redis();
    let stats = redis.cli(&["INFO", "commandstats"]).await;
    assert!(stats.contains("cmdstat_expireat:calls=12,"), "{stats}");
    redis.cli(&["CONFIG", "SET", "rdbcompression", "no"]).await;
    company.revoke(json!({ "user": "2" })).await;
    let redis = company.proxies.redis();
    redis.cli(&["SAVE"]).await;
    let dump = String::from_utf8_lossy(&fs::read(redis.folder.path().join("dump.rdb")).unwrap())
        .into_owned();
    assert!(
        dump.contains(":people:values") && !dump.contains("Lovelace") && !dump.contains("ada@")
    );
}

#[tokio::test]
async fn call_does_not_wait_for_a_redis_that_hangs_and_the_list_does_not_claim_to_be_empty() {
    let mut company = Company::start(3).await;
    let ada = company.ada(json!({}));

    company.proxies.redis().pause();
    assert_eq!(list_status(&ada).await, 200);
    assert_eq!(company.admin("GET", "people", Value::Null).await.0, 503);
    company.proxies.redis().resume();
}

#[tokio::test]
async fn lone_replica_keeps_people_through_a_crash_and_a_change_of_seal_keys_until_erased() {
    const NEW_KEY: &str = "c2Vjb25kLXNlYWwta2V5LW9mLXRoZXNlLXRlc3RzISE=";
    let mut company = Company::start(1).await;
    company.see(&[&company.ada(json!({}))]).await;
    company.revoke(json!({ "user": "ada" })).await;

    for keys in [json!([NEW_KEY, SEAL_KEY]), json!([NEW_KEY])] {
        company.proxies.config["seal_keys"] = keys.clone();
        fs::write(
            company.proxies.first().folder().join(CONFIG_FILE),
            company.proxies.config.to_string(),
        )
        .unwrap();
        company.restart().await;
        if keys[1].is_string() {
            company.proxies.first().wait_for_log("use the first seal key").await;
        }
    }
    let id = company.people("lovelace").await[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(company.revocations().await[0]["people"][0]["name"], "Ada Lovelace");

    assert_eq!(company.admin("DELETE", &format!("people/{id}"), Value::Null).await.0, 200);
    assert_eq!(company.admin("DELETE", &format!("people/{id}"), Value::Null).await.0, 404);
    let file =
        fs::read_to_string(company.proxies.first().folder().join("wyegate.state.tables")).unwrap();
    assert!(!file.contains(&id));
    company.restart().await;
    assert!(company.people("lovelace").await.is_empty());
    company.until(401, &[&company.ada(json!({}))]).await;
}

#[tokio::test]
async fn record_expires_and_its_revocation_does_not() {
    for size in REPLICA_COUNTS {
        let company =
            Company::with(size, |config, _| config["auth"]["people_retention"] = "3s".into()).await;
        let ada = company.ada(json!({}));
        company.see(&[&ada]).await;
        company.revoke(json!({ "user": "ada@example.com" })).await;

        eventually("the record's end", async || company.people("ada").await.is_empty()).await;

        company.until(401, &[&ada]).await;
    }
}

/// `PEOPLE=100000 tests/run person_takes -- --nocapture` gives the figure in the manual.
#[tokio::test]
async fn person_takes_under_700_bytes_of_redis() {
    let count: usize = std::env::var("PEOPLE").map_or(600, |count| count.parse().unwrap());
    let mut company = Company::start(3).await;

    for batch in Vec::from_iter(0..count).chunks(50) {
        let person = |number| {
            company.ada(json!({
                "sub": format!("0b6f1c3e-5d1f-4c2a-9be1-{number:012}"),
                "preferred_username": format!("person{number}"),
                "email": format!("person{number}@example.com"),
                "groups": ["engineering", "platform-users", "office-london"],
            }))
        };
        join_all(batch.iter().map(async |number| list_status(&person(number)).await)).await;
        // Writes that a replica has no room to queue would wait for the person's next request.
        if batch[0] % 2000 == 0 {
            super::admin(company.proxies.first(), "GET", "people?q=nobody", Value::Null).await;
        }
    }

    let total =
        async || company.admin("GET", "people?q=person", Value::Null).await.1["total"].clone();
    eventually("every record", async || total().await == count).await;
    let mut bytes = 0;
    for part in ["values", "expiries"] {
        let key = format!("wyegate:1:{{default}}:people:{part}");
        let usage = company.proxies.redis().cli(&["MEMORY", "USAGE", &key, "SAMPLES", "0"]).await;
        bytes += usage.parse::<usize>().unwrap();
    }
    println!("{count} people take {bytes} bytes");
    assert!(bytes < count * 700, "{bytes}");
}

#[tokio::test]
async fn audit_page_finds_a_persons_calls_by_their_address() {
    let company = Company::start(1).await;
    company.ada(json!({ "email": "lovelace@example.com" })).call("all__echo", json!({})).await;
    let mut ops = BrowserTab::with_key(&company.proxies.first().url(""), &key_of("ops")).await;

    let mut has_call = async |query| ops.read(query).await.contains("all__echo");
    eventually("her call", async || has_call("audit?q=Lovelace@example.com").await).await;
    assert!(!has_call("audit?q=babbage@example.com").await);
}
