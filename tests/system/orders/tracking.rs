//! Streams and webhooks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::fake_stripe::signature;
use super::shop::{ANA, DELI, HOME, KIM, Shop, Who, connect};
use crate::counterparts::Counterpart;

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
async fn a_restaurant_that_resumes_is_told_what_has_ended_meanwhile() {
    let shop = Shop::prepare(crate::Served::start(), "tracking.position_s = 600", 2).await;
    let shop = shop.with_deli().await;
    let older = shop.accepted("pm_card_visa").await;
    let newer = shop.accepted("pm_card_visa").await;
    crate::eventually(async || shop.get(DELI, "/v1/orders").await["orders"][1].is_object()).await;
    let mut events = shop.listen(DELI, "/v1/orders/stream", None).await;
    events.next().await.unwrap();
    let (last_id, _) = events.next().await.unwrap();
    drop(events);

    shop.act(ANA, &older, "cancel").await.ok();
    let mut resumed = shop.listen(DELI, "/v1/orders/stream", last_id.as_deref()).await;
    let mut states = BTreeMap::new();
    while states.len() < 2 {
        let (id, order) = resumed.next().await.unwrap();
        assert_eq!(id, last_id, "a stream that is cut now must still tell of both");
        states.insert(order["order_id"].as_str().unwrap().to_owned(), order["state"].clone());
    }
    assert_eq!(json!(states), json!({ older: "cancelled", newer: "preparing" }));
}

#[tokio::test]
#[ignore = "it needs undici"]
async fn a_real_event_source_outlasts_an_outage_of_the_database() {
    let shop = Shop::open("").await;
    let order = shop.accepted("pm_card_visa").await;
    let follow = |who: Who, path: &str| {
        let url =
            format!("http://{}{path}?access_token={}", shop.instances[0].address, who.token());
        let source = Counterpart::node(&["event_source.js", &url]);
        while source.next()["state"] != "preparing" {}
        source
    };
    let sources =
        [follow(ANA, &format!("/v1/orders/{order}/track")), follow(DELI, "/v1/orders/stream")];
    let mut database = connect(&shop.databases[0]).await;
    let away = "ALTER TABLE orders RENAME TO away; ALTER TABLE order_events RENAME TO events_away";
    sqlx::raw_sql(away).execute(&mut database).await.unwrap();
    assert_eq!(shop.call(ANA, &format!("GET /v1/orders/{order}"), Value::Null).await.status, 503);
    let signal = |source: &Counterpart, signal| {
        kill_process(Pid::from_child(&source.process.0), signal).unwrap()
    };
    for source in &sources {
        // The first is the end of the stream, and the second an attempt during the outage.
        assert_eq!([source.next(), source.next()], ["reconnecting"; 2]);
        signal(source, Signal::STOP);
    }

    let back = "ALTER TABLE away RENAME TO orders; ALTER TABLE events_away RENAME TO order_events";
    sqlx::raw_sql(back).execute(&mut database).await.unwrap();
    crate::eventually(async || shop.act(ANA, &order, "cancel").await.status == 200).await;
    for source in &sources {
        signal(source, Signal::CONT);
        let next = std::iter::repeat_with(|| source.next()).find(|next| next != "reconnecting");
        assert_eq!(next.unwrap()["state"], "cancelled");
    }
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
