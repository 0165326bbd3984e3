//! A database that the first release left behind opens whole, and goes on.

use std::fs;

use serde_json::{Map, Value, json};

use super::shop::{ANA, DELI, KIM, LEE, OPS, Shop, basket, connect};
use crate::formats::{fixture, includes};
use crate::{Served, eventually};

/// Opens the stored database on SQLite, in either run of the suite. PostgreSQL has the same tables
/// and records.
async fn shop_without_instance() -> (Shop, std::path::PathBuf) {
    let mut shop = Shop::prepare(Served::start(), "", 0).await;
    let file = shop.server.folder.path().join("orders.db");
    shop.databases.push(format!("sqlite:{}", file.display()));
    (shop, file)
}

#[tokio::test]
async fn the_golden_database_opens_whole_and_its_timers_and_keys_still_hold() {
    let (mut shop, file) = shop_without_instance().await;
    fs::copy(fixture("orders.db"), file).unwrap();
    shop.start_instance();
    let answers: Value =
        serde_json::from_slice(&fs::read(fixture("orders.json")).unwrap()).unwrap();
    for (path, expected) in answers["reads"].as_object().unwrap() {
        let found = shop.get(OPS, path).await;
        assert!(includes(&found, expected), "{path} gives {found}");
    }
    let overrides = shop.get(OPS, "/v1/routing/overrides").await;
    assert_eq!(overrides["overrides"][0]["decisions_changed"], 1);
    let waiting = answers["waiting"].as_str().unwrap();
    assert_eq!(
        shop.keyed(ANA, "POST /v1/orders", "kept", basket("pm_card_visa")).await.ok()["order_id"],
        waiting
    );
    shop.until(waiting, "/reason", "restaurant_timeout").await;
    let new = shop.on_its_way("pm_card_visa").await;
    shop.act(KIM, &new, "deliver").await.ok();
    shop.assert_settled().await;
}

async fn route_parcels(shop: &Shop) {
    let setup =
        "hexrank routing load examples/network; hexrank routing rules add examples/rules.json
        hexrank routing rules activate 1; hexrank routing overrides add examples/override.json
        hexrank routing route sent tent knife --postcode 10001 --promised-by +9 --tier gold
        hexrank routing confirm sent; hexrank routing delivered sent +0
        hexrank routing route none tent=999 --postcode 10001 --promised-by +9";
    assert!(shop.shell(setup).succeeded);
    eventually(async || shop.get(OPS, "/v1/routing/plan").await["planned_at"].is_string()).await;
}

#[tokio::test]
#[ignore = "it writes the fixtures, which never change once their format is released"]
async fn write_the_fixtures() {
    let (shop, _) = shop_without_instance().await;
    let mut shop = shop.with_deli().await;
    shop.ping(LEE, -1).await;
    shop.ping(KIM, 3).await;
    let delivered = shop.accepted("pm_card_visa").await;
    shop.answer_offer(LEE, "decline").await.ok();
    shop.answer_offer(KIM, "accept").await.ok();
    for verb in ["pickup", "deliver"] {
        shop.act(KIM, &delivered, verb).await.ok();
    }
    shop.until(&delivered, "/payment/status", "captured").await;
    shop.call(OPS, &format!("POST /v1/orders/{delivered}/refund"), json!({ "amount_minor": 1 }))
        .await
        .ok();
    let (declined, rejected) =
        (shop.place("pm_card_declined").await, shop.place("pm_instant").await);
    shop.until(&rejected, "/state", "awaiting_restaurant").await;
    shop.act(DELI, &rejected, "reject").await.ok();
    shop.call(DELI, "PUT /v1/restaurants/deli/menu/pie/available", json!({ "available": false }))
        .await
        .ok();
    shop.assert_settled().await;
    route_parcels(&shop).await;

    let waiting =
        shop.keyed(ANA, "POST /v1/orders", "kept", basket("pm_card_visa")).await.ok()["order_id"]
            .take();
    shop.until(waiting.as_str().unwrap(), "/state", "awaiting_restaurant").await;
    let (orders, mut reads) = (
        [delivered, declined, rejected].map(|order_id| format!("/v1/orders/{order_id}")),
        Map::new(),
    );
    let others = [
        "/v1/restaurants/deli/menu",
        "/v1/zones",
        "/v1/shipments/sent",
        "/v1/shipments/none",
        "/v1/routing/network",
        "/v1/routing/rules",
        "/v1/routing/rules/1",
    ]
    .map(str::to_owned);
    for path in orders
        .iter()
        .flat_map(|order_path| [order_path.clone(), format!("{order_path}/events")])
        .chain(others)
    {
        reads.insert(path.clone(), shop.get(OPS, &path).await);
    }
    shop.instances.clear();
    let answers = json!({ "waiting": waiting, "reads": reads });
    fs::write(fixture("orders.json"), serde_json::to_string_pretty(&answers).unwrap() + "\n")
        .unwrap();
    let _ = fs::remove_file(fixture("orders.db"));
    let copy = sqlx::query("VACUUM INTO $1").bind(fixture("orders.db").display().to_string());
    copy.execute(&mut connect(&shop.databases[0]).await).await.unwrap();
}
