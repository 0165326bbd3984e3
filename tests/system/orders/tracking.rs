//! Streams and webhooks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::fake_stripe::signature;
use super::shop::{ANA, DELI, HOME, KIM, Shop};

#[tokio::test]
async fn a_stream_follows_changes_made_on_another_instance_shows_the_courier_and_resumes() {
    // With so long a tick, a change arrives in time only if the stream is woken.
    let mut shop = Shop::open("tracking.position_s = 600").await;
    shop.start_instance();
    shop.ping(KIM, 4).await;
    let order = shop.accepted("pm_card_visa").await;
    let path = format!("/v1/orders/{order}/track");
    shop.current = 1;
    let mut events = shop.listen(ANA, &path, None).await;
    shop.current = 0;
    shop.answer_offer(KIM, "accept").await.ok();
    assert_eq!(shop.get(ANA, &format!("/v1/orders/{order}")).await["position"], Value::Null);
    shop.act(KIM, &order, "pickup").await.ok();

    let mut last_id = None;
    for expected in [
        json!(["created", null]),
        json!(["awaiting_restaurant", null]),
        json!(["preparing", null]),
        json!(["preparing", "kim"]),
        json!(["picked_up", "kim"]),
    ] {
        let (id, event) = events.next().await.unwrap();
        assert_eq!(json!([event["state"], event["courier_id"]]), expected);
        assert!(event["cause"].is_null());
        last_id = id;
    }
    let (id, position) = events.next().await.unwrap();
    assert!(id.is_none() && position["type"] == "position" && position["eta"].is_string());
    assert_eq!(
        shop.get(ANA, &format!("/v1/orders/{order}")).await["position"]["lat"],
        position["lat"]
    );

    shop.act(KIM, &order, "deliver").await.ok();
    let mut resumed = shop.listen(ANA, &path, last_id.as_deref()).await;
    let (final_id, event) = resumed.next().await.unwrap();
    assert!(event["state"] == "delivered" && resumed.next().await.is_none());
    let again = shop
        .request(&format!("GET {path}"))
        .bearer_auth(ANA.token())
        .header("last-event-id", final_id.unwrap());
    let over = Shop::send(again.header("origin", "https://shop.example")).await;
    assert_eq!(
        (over.status, over.headers["access-control-allow-origin"].as_bytes()),
        (204, &b"*"[..])
    );
    assert_eq!(shop.get(ANA, &format!("/v1/orders/{order}")).await["position"], Value::Null);
}

#[tokio::test]
async fn the_position_comes_again_and_again() {
    let shop = Shop::open("").await;
    let order = shop.on_its_way("pm_card_visa").await;
    let mut events = shop.listen(ANA, &format!("/v1/orders/{order}/track"), None).await;
    for steps in [3, 6] {
        shop.ping(KIM, steps).await;
        let there = |event: Value| {
            event["lat"]
                .as_f64()
                .is_some_and(|lat| (lat - HOME.0 - f64::from(steps) / 1000.0).abs() < 1e-6)
        };
        while !there(events.next().await.unwrap().1) {}
    }
}

#[tokio::test]
async fn a_restaurant_is_pushed_its_open_orders_and_then_each_change() {
    let shop = Shop::open("tracking.position_s = 600").await;
    let earlier = shop.accepted("pm_card_visa").await;
    let mut events = shop.listen(DELI, "/v1/orders/stream", None).await;
    let mut next = async || {
        events
            .next()
            .await
            .map(|(_, order)| json!([order["order_id"], order["state"], order["dropoff"]]))
            .unwrap()
    };
    assert_eq!(next().await, json!([earlier, "preparing", null]));
    shop.until(&shop.place("pm_card_declined").await, "/state", "cancelled").await;
    let later = shop.place("pm_card_visa").await;
    assert_eq!(next().await, json!([later, "awaiting_restaurant", null]));
    shop.act(ANA, &later, "cancel").await.ok();
    assert_eq!(next().await, json!([later, "cancelled", null]));
}

#[tokio::test]
async fn notifications_are_signed_and_sent_until_they_are_taken() {
    let received: Arc<Mutex<BTreeMap<u64, Vec<Value>>>> = Arc::default();
    let kept = received.clone();
    let receive = async move |headers: HeaderMap, body: String| {
        let header = headers["hexrank-signature"].to_str().unwrap();
        assert_eq!(header, signature("whsec_ours", header[2..12].parse().unwrap(), &body));
        let (event, mut all) =
            (serde_json::from_str::<Value>(&body).unwrap(), kept.lock().unwrap());
        let copies = all.entry(event["version"].as_u64().unwrap()).or_default();
        copies.push(event);
        if copies.len() < 3 { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let shop =
        Shop::open(&format!("webhooks = ['http://{}/orders']", listener.local_addr().unwrap()))
            .await;
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());

    let order = shop.accepted("pm_card_visa").await;
    shop.act(ANA, &order, "cancel").await.ok();
    shop.assert_settled().await;
    let received = received.lock().unwrap();
    assert!(received.values().all(|copies| copies.len() == 3
        && copies[0] == copies[2]
        && copies[0]["customer_id"] == "ana"));
    assert_eq!(
        Vec::from_iter(received.values().map(|copies| &copies[0]["state"])),
        ["created", "awaiting_restaurant", "preparing", "cancelled"]
    );
}
