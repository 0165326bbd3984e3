//! Erasing a customer's personal details, and dropping what is past its retention.

use serde_json::{Value, json};

use super::details::personal_basket;
use super::routing::{DEPOT, parcel};
use super::shop::{ANA, KIM, OPS, Shop, Who};
use crate::formats::fixture;
use crate::{Served, eventually};

/// Counts the rows, in any table, that have a personal text or the door's latitude.
async fn traces(shop: &Shop) -> i64 {
    let mut count = 0;
    for table in ["orders", "restaurant_orders", "order_events"] {
        count += shop.count(&format!("{table} WHERE record LIKE '%secret %' OR record LIKE '%secret\",%' OR record LIKE '%\"lat\":55.69%'")).await;
    }
    count
}

#[tokio::test]
async fn a_customers_details_go_from_every_database_and_from_an_open_order_as_it_ends() {
    let shop = Shop::prepare(Served::start(), "", 2).await.with_deli().await;
    let delivered = shop.picked_up(personal_basket()).await;
    let proof = json!({ "pin": shop.view(ANA, &delivered).await["pin"], "photo_url": "https://photos.example/1" });
    shop.post(KIM, &delivered, "deliver", proof.clone()).await.ok();
    let open = shop.cooking(personal_basket(), 60).await;
    eventually(async || traces(&shop).await == 4).await;

    let erase = async |who| shop.call(who, "DELETE /v1/customers/ana", Value::Null).await;
    assert_eq!(erase(Who(ANA.0, "ben")).await.status, 403);
    assert_eq!(erase(ANA).await.ok(), json!({ "erased_orders": 1, "open_orders": 1 }));
    shop.post(KIM, &delivered, "deliver", proof).await.ok();
    let view = shop.view(ANA, &delivered).await;
    assert_eq!(
        json!([view["erased"], view["dropoff"], view["photo_url"], view["total_minor"]]),
        json!([true, null, null, 9500])
    );
    assert_eq!(shop.view(ANA, &open).await["dropoff"], personal_basket()["dropoff"]);

    shop.act(ANA, &open, "cancel").await.ok();
    shop.assert_settled().await;
    assert_eq!(traces(&shop).await, 0);
    assert_eq!(
        shop.shell("hexrank orders erase-customer ana --json").lines(),
        [json!({ "erased_orders": 2, "open_orders": 0 })]
    );
}

#[tokio::test]
async fn details_and_routing_decisions_are_dropped_when_their_time_is_up_and_not_while_in_use() {
    let settings = "retention = { personal_details_s = 0.5, routing_decisions_s = 0.5, check_s = 0.1 }\nrouting.state_s = 3";
    let shop = Shop::routing(settings).await;
    for order_id in ["waiting", "picked"] {
        shop.call(DEPOT, "POST /v1/shipments", parcel(order_id, "mug", 1)).await.ok();
    }
    shop.call(DEPOT, "POST /v1/shipments/picked/confirm", Value::Null).await.ok();
    let (open, ended) =
        (shop.cooking(personal_basket(), 60).await, shop.cooking(personal_basket(), 60).await);
    shop.act(ANA, &ended, "cancel").await.ok();
    shop.until(&ended, "/erased", true).await;
    assert_eq!((traces(&shop).await, &shop.view(ANA, &open).await["erased"]), (1, &json!(false)));
    eventually(async || {
        shop.call(DEPOT, "GET /v1/shipments/picked", Value::Null).await.status == 404
    })
    .await;
    assert_eq!(shop.get(DEPOT, "/v1/shipments/waiting").await["status"], "reserved");
}

#[tokio::test]
async fn orders_of_the_first_release_keep_their_details_until_a_time_is_set() {
    for (settings, is_erased) in [("", false), ("retention.personal_details_s = 1", true)] {
        let mut shop = Shop::prepare(Served::start(), settings, 0).await;
        let file = shop.server.folder.path().join("orders.db");
        std::fs::copy(fixture("orders.db"), &file).unwrap();
        shop.databases.push(format!("sqlite:{}", file.display()));
        shop.start_instance();
        assert_eq!(shop.log().contains("personal_details_s is not set"), !is_erased);
        let delivered =
            async || shop.get(OPS, "/v1/orders?state=delivered").await["orders"][0].take();
        eventually(async || delivered().await["erased"] == is_erased).await;
        assert_eq!(delivered().await["dropoff"].is_null(), is_erased);
    }
}
