//! Offers as they are pushed: to the courier's stream, and to the webhooks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::shop::{ANA, Events, KIM, LEE, MAX, Shop};

const STREAM: &str = "/v1/courier/offers/stream";

/// Returns the id and the data of the next offer that has its stops.
async fn next_offer(events: &mut Events) -> (String, Value) {
    loop {
        let (id, offer) = events.next().await.unwrap();
        assert_eq!(offer["type"], "offer");
        if offer["stops"][0].is_object() {
            return (id.unwrap(), offer);
        }
    }
}

#[tokio::test]
async fn a_stream_on_any_instance_tells_of_each_offer_and_ending_and_resumes() {
    // With so long a tick, a message arrives in time only if the stream is woken.
    let settings =
        "tracking.position_s = 600\ndispatch.offer_s = 600\ndispatch.offer_again_s = 0.01";
    let mut shop = Shop::open(settings).await;
    shop.start_instance();
    let mut streams = Vec::new();
    for instance in 0..2 {
        shop.current = instance;
        streams.push(shop.listen(KIM, STREAM, None).await);
    }
    let mut others = shop.listen(LEE, STREAM, None).await;
    shop.ping(KIM, 0).await;
    let order = shop.accepted("pm_card_visa").await;
    let mut ids = Vec::new();
    for (verb, state) in [("decline", "declined"), ("accept", "accepted")] {
        let mut expected = shop.offer(KIM).await;
        expected["type"] = "offer".into();
        for events in &mut streams {
            assert_eq!(
                next_offer(events).await,
                (expected["offer_id"].to_string(), expected.clone())
            );
        }
        shop.answer_offer(KIM, verb).await.ok();
        for events in &mut streams {
            let ended =
                json!({ "type": "offer_ended", "offer_id": expected["offer_id"], "state": state });
            assert_eq!(events.next().await.unwrap().1, ended);
        }
        ids.push(expected["offer_id"].to_string());
    }
    shop.act(ANA, &order, "cancel").await.ok();
    assert_eq!(
        streams[0].next().await.unwrap().1,
        json!({ "type": "job_ended", "order_id": order })
    );

    let next = shop.accepted("pm_card_visa").await;
    shop.offer(KIM).await;
    let mut resumed = shop.listen(KIM, STREAM, Some(&ids[0])).await;
    assert_eq!(resumed.next().await.unwrap().1["state"], "declined");
    assert_eq!(next_offer(&mut resumed).await.1["orders"][0]["order_id"], next);
    let mut prying = shop.listen(MAX, STREAM, Some(&ids[1])).await;
    assert_eq!(prying.next().await.unwrap().1["state"], "withdrawn");

    shop.ping(LEE, 0).await;
    let own = shop.accepted("pm_card_visa").await;
    assert_eq!(next_offer(&mut others).await.1["orders"][0]["order_id"], own);
}

#[tokio::test]
async fn the_webhooks_are_told_of_each_couriers_offer_and_its_ending() {
    let received: Arc<Mutex<BTreeMap<String, Value>>> = Arc::default();
    let kept = received.clone();
    let receive = async move |body: String| {
        let event: Value = serde_json::from_str(&body).unwrap();
        kept.lock().unwrap().insert(event["event_id"].to_string(), event);
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings =
        format!("dispatch.offer_s = 600\nwebhooks = ['http://{}']", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
    let shop = Shop::open(&settings).await;
    // They are so far off that both get each offer.
    for (courier, steps) in [(KIM, 20), (LEE, 22)] {
        shop.ping(courier, steps).await;
    }
    for is_accepted in [false, true] {
        let order = shop.accepted("pm_card_visa").await;
        shop.offer(KIM).await;
        if is_accepted {
            shop.answer_offer(LEE, "accept").await.ok();
        }
        shop.act(ANA, &order, "cancel").await.ok();
        shop.assert_settled().await;
        let events = std::mem::take(&mut *received.lock().unwrap()).into_values();
        let mut told =
            Vec::from_iter(events.filter(|event| event["type"] != "status").map(|event| {
                assert_eq!(event["offer"]["order_ids"], json!([order]));
                format!(
                    "{} {} {}",
                    event["offer"]["courier_id"], event["type"], event["offer"]["state"]
                )
                .replace('"', "")
            }));
        told.sort();
        let [kims, lees] = if is_accepted { ["withdrawn", "accepted"] } else { ["cancelled"; 2] };
        assert_eq!(
            told.join(", "),
            format!(
                "kim offer live, kim offer_ended {kims}, lee offer live, lee offer_ended {lees}"
            )
        );
    }
}
