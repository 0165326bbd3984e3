//! Fleets, tokens and the audit on a cluster.

use hexrank_client::{Client, Filter, ListAudit, Nearby, Position, Stale, Status};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Cluster, STEADY};
use crate::fleets::{add_confined_token, fill, in_fleet};
use crate::{LOT, eventually};

#[tokio::test]
async fn a_follower_keeps_a_callers_fleet_and_token_and_a_new_node_gets_every_fleet() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("hexrank.toml");
    std::fs::write(
        &config,
        format!("{STEADY}storage.snapshot_after_kb = 1\npings.position_ttl_s = 600\n"),
    )
    .unwrap();
    let [root, north] = [("root", &[][..]), ("of-north", &["north"])]
        .map(|(name, fleets)| add_confined_token(&config, name, "admin", fleets));
    let mut cluster = Cluster::empty(&std::fs::read_to_string(&config).unwrap());
    (1..=3).for_each(|node_id| cluster.launch(node_id, cluster.folder(node_id, 3)));
    let as_root = |cluster: &Cluster, line: &str| {
        cluster.run(&format!("{line} --token {root}")).lines().remove(0)
    };
    as_root(&cluster, "fleet create north");

    // The first node leads a new cluster, so these calls are forwarded.
    let follower = &cluster.nodes[&2];
    assert_eq!(follower.request_as(&root, "", "PUT", "/v1/fleets/south", &json!({})).0, 200);
    assert_eq!(follower.request_as(&north, "", "PUT", "/v1/fleets/west", &json!({})).0, 403);
    assert_eq!(follower.request_as(&north, "south", "GET", "/v1/counters", &json!({})).0, 403);
    assert_eq!(follower.request_as(&root, "west", "GET", "/v1/counters", &json!({})).0, 404);
    assert_eq!(
        follower.request_as(&north, "", "POST", "/v1/cluster/transfer", &json!({ "node_id": 2 })).0,
        403
    );
    assert_eq!(
        follower.request_as(&north, "", "PUT", "/v1/counters/c", &json!({ "limit": 1 })).0,
        200
    );
    let ping = json!([{ "courier_id": "p", "event_ts": hexrank_client::Timestamp::now(), "lat": 1, "lng": 2 }]);
    assert!(follower.request_as(&north, "", "POST", "/v1/pings", &ping).1.contains("applied"));
    let events = follower.get_as(&north, "", "/v1/event-log")["events"].clone();
    assert_eq!([&events[0]["by"]["token"], &events[1]["by"]["token"]], ["of-north"; 2]);
    assert_eq!(follower.get_as(&root, "", "/v1/event-log")["events"], json!([]));
    for path in ["/v1/fleets", "/v1/audit"] {
        assert_eq!(
            follower.get_as(&north, "", path)["items"].as_array().unwrap().len(),
            1,
            "{path}"
        );
    }
    // The leader must know of pings over a limit, since it judges their couriers' silence.
    as_root(&cluster, "fleet set south --set limits.requests_per_s=1");
    let pings = json!(vec![&ping[0]; 50]);
    assert!(follower.request_as(&root, "south", "POST", "/v1/pings", &pings).1.contains("busy"));
    let throttled = |node_id| {
        let metrics = cluster.nodes[node_id].request_as(&root, "", "GET", "/metrics", &json!({})).1;
        !metrics.contains("throttled_requests_total{fleet=\"south\"} 0\n")
    };
    assert_eq!([&1, &2].map(throttled), [true, false]);
    // Any node takes a ticket that another has made.
    let ticket = follower
        .request_as(
            &north,
            "",
            "POST",
            "/v1/stream-tickets",
            &json!({ "stream": "/v1/events?after=99" }),
        )
        .1;
    let url = serde_json::from_str::<Value>(&ticket).unwrap()["url"].clone();
    assert!(
        cluster.nodes[&3]
            .request("GET", url.as_str().unwrap(), &[], "")
            .2
            .contains("the latest event is 2")
    );

    let connect = async |addresses: String, any_node| {
        let mut options = in_fleet(&north, "north");
        (options.any_node, options.timeout) = (any_node, options.timeout * 6);
        Client::connect_with(addresses, options).await.unwrap()
    };
    let client = connect(cluster.addresses(), false).await;
    fill(&client, "own").await;

    // The log has been purged by now, so the new node is sent a snapshot, and then the positions.
    cluster.launch(4, cluster.folder(4, 4));
    as_root(&cluster, &format!("cluster add 4 {}", cluster.address(4)));
    let anybody = Filter::builder().status(Status::ALL).build();
    let search = Nearby::builder()
        .position(Position::new(LOT.0, LOT.1))
        .radius_m(100.0)
        .filter(anybody)
        .build();
    let (newest, stale) = (
        connect(cluster.address(4), true).await,
        Stale::new(std::time::Duration::from_secs(60), search.clone()),
    );
    eventually(async || {
        newest.call(stale.clone()).await.is_ok_and(|aged| !aged.answer.couriers.is_empty())
    })
    .await;

    as_root(&cluster, "fleet delete south --confirm south");
    eventually(async || cluster.run(&format!("cluster transfer 4 --token {root}")).succeeded).await;
    cluster.node(1).stop(Signal::KILL);
    assert!(!client.call(search).await.unwrap().couriers.is_empty());
    assert_eq!(client.queue(crate::id("own"), 5).await.unwrap().queue_length, 1);
    assert_eq!(as_root(&cluster, "fleet list")["items"].as_array().unwrap().len(), 2);

    let audit = as_root(&cluster, "audit")["items"].clone();
    let of_cluster = audit.as_array().unwrap().iter().filter(|entry| entry["type"] == "cluster");
    let told = Vec::from_iter(
        of_cluster.map(|entry| json!([entry["by"]["token"], entry["changes"][0]["to"]])),
    );
    assert_eq!(told[..2], [json!(["root", cluster.address(4)]), json!(["root", 4])]);
    let own = client.call(ListAudit::builder().build()).await.unwrap().items;
    assert!(own.iter().all(|entry| entry.fleet.as_ref().is_some_and(|fleet| *fleet == "north")));
}
