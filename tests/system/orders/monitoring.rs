//! The alert rules and the dashboard, against the real Prometheus.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Duration;

use hexrank_client::GetCourier;
use serde_json::{Value, json};

use super::shop::{ANA, OPS, Shop};
use crate::cluster::Cluster;
use crate::counterparts::{Running, output_of};
use crate::{eventually, example, id, load_lot, ping_in_lot};

struct Prometheus {
    _process: Running,
    address: String,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    fn start(scrapes: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let config = json!({
            "global": { "scrape_interval": "1s" },
            "rule_files": [example("monitoring/alerts.yml")],
            "scrape_configs": scrapes,
        });
        std::fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.args([
            "--config.file=config.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address",
            &address,
        ]);
        let _process = Running::start(command.current_dir(folder.path()).stderr(Stdio::null()));
        Self { _process, address, _folder: folder }
    }

    async fn query(&self, shop: &Shop, query: &str) -> Value {
        let url = reqwest::Url::parse_with_params(
            &format!("http://{}/api/v1/query", self.address),
            [("query", query)],
        );
        Shop::send(shop.web.get(url.unwrap())).await.json["data"].take()
    }

    async fn until_it_has(&self, shop: &Shop, query: &str) -> Value {
        println!("waiting for {query}");
        let mut first = Value::Null;
        eventually(async || {
            first = self.query(shop, query).await["result"][0].clone();
            !first.is_null()
        })
        .await;
        first
    }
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
    let (shop, mut cluster) = (Shop::open("").await, Cluster::start(3, "").await);
    let prometheus = Prometheus::start(json!([
        { "job_name": "hexrank", "static_configs": [{ "targets": [shop.server.http, cluster.node(1).http] }] },
        {
            "job_name": "hexrank-orders",
            "authorization": { "credentials": OPS.token() },
            "static_configs": [{ "targets": [shop.instances[0].address] }],
        },
    ]));
    let (client, awkward) = (shop.server.client().await, "a \"lot\"\\\n} 1");
    let outline = json!({ "type": "Point", "coordinates": [0.5, 0.5] });
    let feature = json!({ "type": "Feature", "id": awkward, "properties": { "radius_m": 50 }, "geometry": outline });
    shop.server.post("/v1/pickup-areas", feature);
    load_lot(&client, Duration::from_secs(600)).await;
    client.ping(ping_in_lot(id("cab"))).await.unwrap();
    client.call(GetCourier::builder().courier_id(id("nobody")).build()).await.unwrap_err();
    shop.on_its_way("pm_card_visa").await;
    let mut elsewhere = super::shop::basket("pm_card_visa");
    elsewhere["dropoff"]["lat"] = 10.into();
    assert_eq!(shop.try_place(ANA, elsewhere).await.status, 409);

    let dashboard = std::fs::read_to_string(example("monitoring/dashboard.json")).unwrap();
    for panel in serde_json::from_str::<Value>(&dashboard).unwrap()["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        prometheus.until_it_has(&shop, &query.replace("$__rate_interval", "1m")).await;
    }
    let rules = std::fs::read_to_string(example("monitoring/alerts.yml")).unwrap();
    let words = rules.split(|character: char| !character.is_alphanumeric() && character != '_');
    for metric in words.filter(|word| word.starts_with("hexrank_")) {
        prometheus.until_it_has(&shop, metric).await;
    }
    let empty = prometheus.until_it_has(&shop, "hexrank_queue_length == 0").await;
    assert_eq!(empty["metric"]["area"], awkward);
    prometheus.until_it_has(&shop, "hexrank_queue_wait_seconds{area='lot'} > 0").await;
    prometheus.until_it_has(&shop, "hexrank_ended_offers_total{outcome='accepted'} == 1").await;
}
