//! Placing an order, on one database and on several.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde_json::json;

use super::fake_stripe::FakeStripe;
use super::shop::{ANA, DELI, OPS, Shop, Who, basket, deli};
use crate::{Served, eventually};

#[tokio::test]
async fn fifty_taps_on_two_instances_make_one_order_and_one_hold() {
    let stripe = FakeStripe::start(|| {}).await;
    let mut shop = Shop::open(&stripe.settings).await;
    shop.start_instance();
    let mut taps = Vec::new();
    for tap in 0..50 {
        shop.current = tap % 2;
        let request = shop
            .request("POST /v1/orders")
            .bearer_auth(ANA.token())
            .header("idempotency-key", "tap");
        taps.push(Shop::send(request.body(basket("pm_card_visa").to_string())));
    }
    let ids = BTreeSet::from_iter(
        join_all(taps)
            .await
            .into_iter()
            .map(|answer| answer.ok()["order_id"].as_str().unwrap().to_owned()),
    );
    let order = ids.first().unwrap();
    shop.until(order, "/state", "awaiting_restaurant").await;
    assert_eq!((ids.len(), shop.count("orders").await, stripe.balance(order)), (1, 1, (9000, 0)));
    assert_eq!(
        (
            stripe.ledger.lock().unwrap().intents.len(),
            &shop.server.json("counter show restaurant:deli")["used"]
        ),
        (1, &json!(1))
    );

    let place = async |who, method| shop.keyed(who, "POST /v1/orders", "tap", basket(method)).await;
    assert_eq!(place(ANA, "pm_card_other").await.refusal(), (422, "key_reused"));
    assert_ne!(place(Who(ANA.0, "ben"), "pm_card_visa").await.ok()["order_id"], *order);
    let keyless = shop
        .request("POST /v1/orders")
        .bearer_auth(ANA.token())
        .body(basket("pm_card_visa").to_string());
    assert_eq!(Shop::send(keyless).await.status, 400);

    // The order keeps what it was placed with, and a retry is not judged again.
    let mut dearer = deli();
    dearer["menu"][0] = json!({ "item_id": "soup", "name": "Bisque", "price_minor": 9900 });
    shop.call(OPS, "PUT /v1/restaurants/deli", dearer).await.ok();
    let again = place(ANA, "pm_card_visa").await.ok();
    assert_eq!(
        again["items"],
        json!([{ "item_id": "soup", "name": "Tomato soup", "quantity": 2, "price_minor": 4500 }])
    );
    assert_eq!((&again["total_minor"], &again["currency"]), (&json!(9000), &json!("DKK")));
}

#[tokio::test]
async fn a_refusal_says_which_condition_failed_and_leaves_nothing_behind() {
    let shop = Shop::open("").await;
    shop.call(DELI, "PUT /v1/restaurants/deli/menu/pie/available", json!({ "available": false }))
        .await
        .ok();
    for (pointer, value, expected) in [
        ("/restaurant_id", json!("nowhere"), (404, "not_found")),
        ("/restaurant_id", json!("a\0b"), (422, "invalid")),
        ("/items/0/item_id", json!("cake"), (409, "not_on_menu")),
        ("/items/0/item_id", json!("pie"), (409, "sold_out")),
        ("/items/0/price_minor", json!(4400), (409, "price_changed")),
        ("/items/0/price_minor", json!(45.5), (422, "invalid")),
        ("/items/0/quantity", json!(0), (422, "invalid")),
        ("/items/0/quantity", json!(-1), (422, "invalid")),
        ("/items/0/quantity", json!(4_000_000_000u32), (422, "invalid")),
        ("/items", json!([]), (422, "invalid")),
        ("/dropoff/lat", json!(55.71), (409, "out_of_range")),
        ("/dropoff/lat", json!(95), (422, "invalid")),
    ] {
        let mut wrong = basket("pm_card_visa");
        *wrong.pointer_mut(pointer).unwrap() = value;
        assert_eq!(shop.try_place(ANA, wrong).await.refusal(), expected, "{pointer}");
    }
    shop.call(DELI, "PUT /v1/restaurants/deli/closed", json!({ "closed": true })).await.ok();
    assert_eq!(
        shop.try_place(ANA, basket("pm_card_visa")).await.refusal(),
        (409, "restaurant_closed")
    );
    assert_eq!(shop.count("orders").await, 0);
    shop.assert_settled().await;
}

#[tokio::test]
async fn orders_are_sharded_by_customer_and_a_restaurant_still_has_one_list() {
    let mut shop = Shop::prepare(Served::start(), "", 3).await.with_deli().await;
    let mut placed = Vec::new();
    for number in 0..20 {
        let order = shop
            .try_place(Who(ANA.0, &format!("customer {number}")), basket("pm_card_visa"))
            .await
            .ok();
        placed.push(order["order_id"].as_str().unwrap().to_owned());
    }
    assert_eq!(BTreeSet::from_iter(placed.iter().map(|order| &order[16..18])).len(), 3);
    for order in &placed {
        shop.until(order, "/state", "awaiting_restaurant").await;
    }
    shop.act(DELI, &placed[0], "reject").await.ok();
    let count = async |query| {
        shop.get(DELI, &format!("/v1/orders?{query}")).await["orders"].as_array().unwrap().len()
    };
    eventually(async || (count("open=true").await, count("state=cancelled").await) == (19, 1))
        .await;
    let counts = shop.get(OPS, "/v1/order-counts").await;
    let zones = Vec::from_iter(counts["zones"].as_object().unwrap().values());
    assert_eq!(zones, [&json!({ "awaiting_restaurant": 19 })]);
    assert_eq!(shop.call(DELI, "GET /v1/order-counts", json!(null)).await.status, 403);

    placed.sort_by(|a, b| b.cmp(a));
    for who in [DELI, OPS] {
        let (mut listed, mut query) = (Vec::new(), Some(String::new()));
        while let Some(after) = query {
            let page = shop.get(who, &format!("/v1/orders?limit=7{after}")).await;
            listed.extend(
                page["orders"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|order| order["order_id"].as_str().unwrap().to_owned()),
            );
            query = page["next"].as_str().map(|next| format!("&after={next}"));
        }
        assert_eq!(listed, placed);
    }
    assert_eq!(
        shop.get(Who(ANA.0, "customer 3"), "/v1/orders").await["orders"].as_array().unwrap().len(),
        1
    );

    shop.databases.swap(1, 2);
    assert!(shop.spawn().is_err_and(|log| log.contains("it was first used as number 3 of 3")));
}
