//! A user's child has one owner, which the other replicas reach.

use serde_json::json;

use crate::support::{Era, Fleet, peers};

#[tokio::test]
async fn real_server_keeps_its_state_whichever_replica_is_called() {
    let upstream = peers::node_upstream(&peers::node_bin("mcp-server-everything"));
    let fleet = Fleet::start(json!({ "upstreams": { "up": upstream } })).await;
    let client = fleet.client(Era::Legacy).connect().await;

    let mut words = Vec::new();
    for replica in fleet.replicas.iter().cycle().take(4) {
        let result = client.at(replica).call("up__toggle-simulated-logging", json!({})).await;
        words.extend(
            result["content"][0]["text"].as_str().unwrap().split(' ').next().map(str::to_owned),
        );
    }

    assert_eq!(words, ["Started", "Stopped", "Started", "Stopped"]);
}
