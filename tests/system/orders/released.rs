//! The order API keeps the routes, metrics and variables of the release, and finishes its orders.

use std::fs;

use rustix::process::Signal;
use serde_json::{Map, Value};

use super::routing::{DEPOT, parcel};
use super::shop::{ANA, KIM, LEE, OPS, Shop, basket, connect};
use crate::formats::includes;
use crate::released::metrics::missing_metrics;
use crate::released::openapi::assert_keeps_routes;
use crate::released::{assert_none, fixture, recorded};
use crate::{Served, copy_folder, eventually, text};

#[tokio::test]
async fn the_order_api_keeps_its_routes() {
    let document = Shop::open("").await.get(OPS, "/openapi.json").await;
    assert_keeps_routes("release-0.1/orders-openapi.json", &document);
}

#[tokio::test]
async fn the_order_api_keeps_its_metrics() {
    let settings = "dispatch.mode = 'batch'\ndispatch.collect_s = 0.01\nrouting.state_s = 3";
    let mut shop = Shop::routing(settings).await;
    shop.on_its_way("pm_card_visa").await;
    let mut dear = basket("pm_card_visa");
    dear["items"][0]["price_minor"] = 1.into();
    assert_eq!(shop.try_place(ANA, dear).await.status, 409);
    let parcel_steps = "hexrank routing load examples/network
        hexrank routing route sent tent --postcode 10001 --promised-by +9
        hexrank routing confirm sent; hexrank routing delivered sent +0";
    assert!(shop.shell(parcel_steps).succeeded);
    // Without the state server, a decision takes the fallback.
    shop.server.stop(Signal::KILL);
    shop.call(DEPOT, "POST /v1/shipments", parcel("fallback", "mug", 1)).await.ok();

    let metrics = shop.request("GET /metrics").bearer_auth(OPS.token()).send().await.unwrap();
    assert_none(missing_metrics("release-0.1/orders-metrics.txt", &metrics.text().await.unwrap()));
}

/// It starts only if it finds all four secrets under the names that `Shop::spawn` gives them.
#[tokio::test]
async fn the_order_api_reads_its_secrets_from_the_environment() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let settings = format!(
        "webhooks = ['{url}']\npayments.provider = 'stripe'\npayments.stripe_url = '{url}'"
    );
    assert_eq!(Shop::open(&settings).await.get(OPS, "/v1/restaurants/deli").await["name"], "Deli");
}

/// On a copy of a SQLite database.
async fn open(server: Served, database: Option<&str>) -> Shop {
    let mut shop = Shop::prepare(server, "", 0).await;
    let file = shop.server.folder.path().join("orders.db");
    if let Some(name) = database {
        fs::copy(fixture(name), &file).unwrap();
    }
    shop.databases.push(format!("sqlite:{}", file.display()));
    shop.start_instance();
    shop
}

/// Compares the answers at these paths with those that the release gave, but for fields that move
/// with the clock.
async fn assert_reads(shop: &Shop, name: &str, paths: &[String]) {
    fn forget_moving(value: &mut Value) {
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|name, _| !["age_s", "live"].contains(&name.as_str()));
            fields.values_mut().for_each(forget_moving);
        }
        value.as_array_mut().into_iter().flatten().for_each(forget_moving);
    }
    let mut answers = Map::new();
    for path in paths {
        // A restaurant shows as busy whenever the state server takes over 200 ms to answer.
        let mut answer = Value::Null;
        eventually(async || {
            answer = shop.get(OPS, path).await;
            answer["busy"] != true
        })
        .await;
        answers.insert(path.clone(), answer);
    }
    let mut answers = Value::Object(answers);
    forget_moving(&mut answers);
    let expected: Value = serde_json::from_str(&recorded(name, &format!("{answers:#}\n"))).unwrap();
    for path in paths {
        assert!(
            expected[path].is_object() && includes(&answers[path], &expected[path]),
            "{path} gives {}",
            answers[path]
        );
    }
}

/// `formats.rs` reads the rest of this database.
#[tokio::test]
async fn the_golden_database_is_whole_after_more_orders_and_a_kill() {
    let mut shop = open(Served::start(), Some("format-1/orders.db")).await;
    let paths = [
        "/v1/restaurants/deli",
        "/v1/routing/overrides",
        "/v1/routing/reviews",
        "/v1/routing/report?since=2026-01-01T00:00:00Z&until=2027-01-01T00:00:00Z",
    ];
    let new = shop.on_its_way("pm_card_visa").await;
    shop.act(KIM, &new, "deliver").await.ok();
    shop.assert_settled().await;
    shop.instances.clear();
    shop.start_instance();

    assert_reads(&shop, "format-1/orders-rest.json", &paths.map(str::to_owned)).await;
    let answers: Value =
        serde_json::from_slice(&fs::read(fixture("format-1/orders.json")).unwrap()).unwrap();
    for (path, expected) in
        answers["reads"].as_object().unwrap().iter().filter(|(path, _)| *path != "/v1/zones")
    {
        assert!(includes(&shop.get(OPS, path).await, expected), "{path}");
    }
}

const STATE_SETTINGS: &str = "storage.segment_kb = 8\ncouriers.forget_after_s = 316000000";

#[tokio::test]
async fn an_order_that_was_underway_at_the_upgrade_is_delivered() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("hexrank.toml"), STATE_SETTINGS).unwrap();
    copy_folder(&fixture("format-1/underway/data"), &folder.path().join("data"));
    let shop = open(Served::start_in(folder, ""), Some("format-1/underway/orders.db")).await;
    let order = fs::read_to_string(fixture("format-1/underway/order.txt")).unwrap();
    assert_eq!(shop.act(LEE, &order, "deliver").await.status, 404);
    assert_eq!(shop.act(KIM, &order, "deliver").await.ok()["state"], "delivered");
    // Its job and its hold on capacity, which the release made, end with it.
    shop.assert_settled().await;
}

#[tokio::test]
#[ignore = "it writes the fixtures, which never change once their format is released"]
async fn write_the_fixtures() {
    let mut shop = open(Served::configured(STATE_SETTINGS), None).await;
    shop.call(OPS, "PUT /v1/restaurants/deli", super::shop::deli()).await.ok();
    let picked_up = shop.on_its_way("pm_card_visa").await;
    shop.until(&picked_up, "/payment/status", "captured").await;
    eventually(async || shop.count("steps WHERE locked_until > 0").await == 0).await;
    shop.instances.clear();
    shop.server.stop(Signal::TERM);

    let folder = fixture("format-1/underway");
    let _ = fs::remove_dir_all(&folder);
    let mut spares = shop.server.files("").into_iter().filter(|path| text(path).ends_with("spare"));
    spares.try_for_each(fs::remove_file).unwrap();
    copy_folder(&shop.server.data(), &folder.join("data"));
    fs::write(folder.join("order.txt"), picked_up).unwrap();
    let copy = sqlx::query("VACUUM INTO $1").bind(text(&folder.join("orders.db")).to_owned());
    copy.execute(&mut connect(&shop.databases[0]).await).await.unwrap();
}
