//! The alert rules and the dashboard, against the real Prometheus.

use std::process::Command;
use std::time::Duration;

use hexrank_client::GetCourier;
use serde_json::json;

use super::shop::{ANA, OPS, Shop, basket};
use crate::cluster::Cluster;
use crate::counterparts::output_of;
use crate::prometheus::Prometheus;
use crate::{Served, eventually, example, id, load_lot, ping_in_lot};

fn watching(servers: &[&Served], shops: &[&Shop]) -> Prometheus {
    let servers = Vec::from_iter(servers.iter().map(|server| &server.http));
    let instances = Vec::from_iter(shops.iter().map(|shop| &shop.instances[0].address));
    Prometheus::start(json!([
        { "job_name": "hexrank", "static_configs": [{ "targets": servers }] },
        {
            "job_name": "hexrank-orders",
            "authorization": { "credentials": OPS.token() },
            "static_configs": [{ "targets": instances }],
        },
    ]))
}

#[test]
#[ignore = "needs promtool"]
fn the_alert_rules_pass_their_tests_and_each_has_one() {
    let [rules, tests] = ["monitoring/alerts.yml", "monitoring/alerts_test.yml"].map(example);
    output_of(Command::new("promtool").args(["test", "rules", &tests]));
    let [rules, tests] = [rules, tests].map(|path| std::fs::read_to_string(path).unwrap());
    for name in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(&format!("- alertname: {name}\n")), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn every_alert_and_panel_reads_what_a_live_scrape_has() {
    let (shop, cluster) = (Shop::open("").await, Cluster::start(3, "").await);
    let prometheus = watching(&[&shop.server, &cluster.nodes[&1]], &[&shop]);
    let (client, awkward) = (shop.server.client().await, "a \"lot\"\\\n} 1");
    let outline = json!({ "type": "Point", "coordinates": [0.5, 0.5] });
    let feature = json!({ "type": "Feature", "id": awkward, "properties": { "radius_m": 50 }, "geometry": outline });
    shop.server.post("/v1/pickup-areas", feature);
    load_lot(&client, Duration::from_secs(600)).await;
    client.ping(ping_in_lot(id("cab"))).await.unwrap();
    client.call(GetCourier::builder().courier_id(id("nobody")).build()).await.unwrap_err();
    shop.on_its_way("pm_card_visa").await;
    let mut elsewhere = basket("pm_card_visa");
    elsewhere["dropoff"]["lat"] = 10.into();
    assert_eq!(shop.try_place(ANA, elsewhere).await.status, 409);

    prometheus.until_the_examples_have_data(|query| !query.contains("hexrank_ingest_")).await;
    let empty = prometheus.until_it_has("hexrank_queue_length == 0").await;
    assert_eq!(empty["metric"]["area"], awkward);
    prometheus.until_it_has("hexrank_queue_wait_seconds{area='lot'} > 0").await;
    prometheus.until_it_has("hexrank_ended_offers_total{outcome='accepted'} == 1").await;
}

#[tokio::test]
#[ignore = "needs Prometheus"]
async fn each_fault_raises_its_alert() {
    let (hung, mut cluster) =
        (Served::configured("storage.segment_kb = 8"), Cluster::start(3, "").await);
    let full =
        Shop::prepare(Served::configured("limits.records = 5"), "", 1).await.with_deli().await;
    let (unwritable, stuck) =
        (Shop::open("").await, Shop::open("admission.max_unpaid_per_customer = 1").await);
    let servers = Vec::from_iter(cluster.nodes.values().chain([&hung, &full.server]));
    let prometheus = watching(&servers, &[&full, &unwritable, &stuck]);
    prometheus.until_it_has("sum(up) == 8 and sum(hexrank_cluster_spare_voters) == 1 and on () absent(ALERTS{severity='page'})").await;

    stuck.break_dispatch().await;
    hung.hang_the_disk().await;
    full.fill_with_holds().await;
    unwritable.break_writes().await;
    let rolled_back = cluster.roll_back_the_leader().await;
    let of = |address: &String| format!("instance='{address}'");
    let work = |shop: &Shop, work| format!("{},work='{work}'", of(&shop.instances[0].address));
    let while_ordering = [
        ("HexrankAtALimit", of(&full.server.http)),
        ("HexrankOrdersStalled", work(&full, "holding capacity")),
        ("HexrankOrdersStalled", work(&unwritable, "writing orders")),
        ("HexrankOrdersUnavailable", of(&unwritable.instances[0].address)),
        ("HexrankOrdersTurnedAway", "code='too_many_orders'".to_owned()),
    ];
    for (name, labels) in while_ordering {
        println!("waiting for {name} of {labels}");
        eventually(async || {
            for shop in [&full, &unwritable, &stuck] {
                shop.try_place(ANA, basket("pm_card_requires_action")).await;
            }
            !prometheus.query(&format!("ALERTS{{alertname='{name}',{labels}}}")).is_null()
        })
        .await;
    }
    prometheus.until_alert("HexrankOrdersStalled", &work(&stuck, "dispatch")).await;
    prometheus.until_alert("HexrankWriterStalled", &of(&hung.http)).await;
    prometheus.until_alert("HexrankNodeBehind", &of(&cluster.nodes[&rolled_back].http)).await;
    prometheus.until_alert("HexrankNoSpareVoter", "").await;
}
