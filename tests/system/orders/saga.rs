//! An order's life, and each way in which it can end early.

use hexrank_client::Timestamp;
use serde_json::{Value, json};

use super::shop::{ANA, DELI, KIM, LEE, MAX, OPS, Shop, Who};
use crate::{Served, eventually};

#[tokio::test]
async fn an_order_goes_to_the_nearest_courier_then_the_next_and_is_paid_at_pickup() {
    let shop = Shop::open("").await;
    shop.ping(KIM, 5).await;
    shop.ping(LEE, 1).await;
    let order = shop.accepted("pm_card_visa").await;
    assert_eq!(shop.answer_offer(LEE, "decline").await.status, 204);
    assert_eq!(shop.answer_offer(KIM, "accept").await.ok()["orders"][0]["courier_id"], "kim");
    assert_eq!(shop.act(KIM, &order, "deliver").await.refusal(), (409, "wrong_state"));
    shop.act(DELI, &order, "ready").await.ok();
    assert_eq!(shop.until(&order, "/state", "ready").await["payment"]["status"], "authorised");

    shop.act(KIM, &order, "pickup").await.ok();
    shop.until(&order, "/payment/status", "captured").await;
    assert_eq!(shop.act(ANA, &order, "cancel").await.refusal(), (409, "wrong_state"));
    let delivered = shop.act(KIM, &order, "deliver").await.ok();
    assert_eq!(shop.act(KIM, &order, "deliver").await.ok(), delivered);
    shop.assert_settled().await;
    assert_eq!(shop.server.json(&format!("job show {order}"))["state"], "completed");

    let events = shop.get(OPS, &format!("/v1/orders/{order}/events")).await["events"]
        .as_array()
        .unwrap()
        .clone();
    assert!(
        events
            .iter()
            .map(|event| event["version"].as_u64().unwrap())
            .eq(1..=delivered["version"].as_u64().unwrap())
    );
}

#[tokio::test]
async fn each_early_end_has_its_reason_and_undoes_everything() {
    // Only the ignored order may reach the restaurant's deadline, however busy the machine is.
    let shop =
        Shop::open("saga.restaurant_s = 8\nsaga.courier_s = 1\npayments.check_held_s = 0.1").await;
    let [declined, expiring, ignored, rejected] = [
        shop.place("pm_card_declined").await,
        shop.place("pm_card_expiring").await,
        shop.place("pm_card_requires_action").await,
        shop.place("pm_instant").await,
    ];
    shop.until(&rejected, "/state", "awaiting_restaurant").await;
    shop.act(DELI, &rejected, "reject").await.ok();
    let (unwanted, uncollected) =
        (shop.place("pm_card_visa").await, shop.accepted("pm_card_flaky").await);
    shop.until(&unwanted, "/payment/status", "authorised").await;
    shop.act(ANA, &unwanted, "cancel").await.ok();
    shop.assert_settled().await;

    for (order, reason, status, refunded) in [
        (declined, "payment_declined", "voided", 0),
        (expiring, "authorisation_expired", "expired", 0),
        (ignored, "restaurant_timeout", "voided", 0),
        (rejected, "restaurant_rejected", "captured", 9000),
        (unwanted, "customer_cancelled", "voided", 0),
        (uncollected, "no_courier", "voided", 0),
    ] {
        let found = shop.until(&order, "/state", "cancelled").await;
        let payment = &found["payment"];
        assert_eq!(
            json!([found["reason"], payment["status"], payment["refunded_minor"]]),
            json!([reason, status, refunded])
        );
        assert_eq!(shop.act(DELI, &order, "accept").await.refusal(), (409, "wrong_state"));
    }
}

#[tokio::test]
async fn a_timer_outlives_a_restart_and_an_unfinished_payment_ends() {
    let mut shop =
        Shop::open("saga.payment_s = 3\nsaga.step_s = 5\npayments.check_pending_s = 600").await;
    let order = shop.place("pm_card_requires_action").await;
    // A payment step that the kill cut short would run again, and find the payment authorised.
    let soon = Timestamp::now().unix_ms() + 300_000;
    let unfinished = format!("steps WHERE kind = 'payment' AND due_at < {soon}");
    eventually(async || shop.count(&unfinished).await == 0).await;
    shop.instances.clear();
    shop.start_instance();
    shop.until(&order, "/reason", "payment_timeout").await;
    shop.assert_settled().await;
}

#[tokio::test]
async fn a_courier_who_lets_it_lapse_gives_it_back_or_is_lost_is_replaced() {
    let server = Served::configured("[couriers]\nlost_after_s = 4");
    let shop = Shop::prepare(server, "dispatch.offer_s = 4", 1).await.with_deli().await;
    for (steps, courier) in (0..).zip([Who(KIM.0, "idle"), KIM, LEE, MAX]) {
        shop.ping(courier, steps).await;
    }
    let order = shop.accepted("pm_card_visa").await;
    let accept = async |courier, steps| {
        shop.offer(courier).await;
        shop.ping(courier, steps).await;
        shop.answer_offer(courier, "accept").await.ok();
    };
    accept(KIM, 1).await;
    shop.act(KIM, &order, "give-back").await.ok();
    assert_eq!(shop.act(KIM, &order, "pickup").await.status, 404);
    accept(LEE, 2).await;
    eventually(async || {
        shop.ping(MAX, 3).await;
        shop.get(MAX, "/v1/courier/offers").await["offers"][0].is_object()
    })
    .await;
    shop.answer_offer(MAX, "accept").await.ok();
    shop.act(ANA, &order, "cancel").await.ok();
    shop.assert_settled().await;
}

#[tokio::test]
async fn after_pickup_a_lost_courier_is_for_an_operator_to_reassign_cancel_or_refund() {
    let shop = Shop::open("").await;
    let order = shop.on_its_way("pm_card_visa").await;
    eventually(async || {
        shop.call(KIM, "POST /v1/courier/ping", json!({ "availability_status": "offline" }))
            .await
            .ok()["result"]
            == "applied"
    })
    .await;
    assert_eq!(shop.until(&order, "/alert", "courier_lost").await["courier_id"], "kim");
    assert_eq!(shop.get(OPS, "/v1/alerts").await["orders"][0]["order_id"], order);
    shop.act(OPS, &order, "dismiss-alert").await.ok();
    assert_eq!(
        shop.act(OPS, &order, "reassign").await.ok()["alert"],
        "courier_lost",
        "nobody has it"
    );
    shop.ping(LEE, 200).await;
    shop.call(OPS, &format!("POST /v1/orders/{order}/reassign"), json!({ "courier_id": "lee" }))
        .await
        .ok();
    assert_eq!(shop.answer_offer(LEE, "accept").await.ok()["orders"][0]["state"], "picked_up");
    shop.until(&order, "/alert", Value::Null).await;

    shop.until(&order, "/payment/status", "captured").await;
    let refund = async |key, body| {
        shop.keyed(OPS, &format!("POST /v1/orders/{order}/refund"), key, body).await
    };
    refund("a", json!({ "amount_minor": 4000 })).await.ok();
    assert_eq!(refund("a", json!({ "amount_minor": 1 })).await.status, 422);
    assert_eq!(
        refund("b", json!({ "amount_minor": 5001 })).await.refusal(),
        (409, "not_refundable")
    );
    shop.act(OPS, &order, "cancel").await.ok();
    shop.assert_settled().await;
    shop.until(&order, "/payment/refunded_minor", 9000).await;
    assert_eq!(refund("c", Value::Null).await.refusal(), (409, "not_refundable"));
}

#[tokio::test]
async fn a_step_that_keeps_failing_backs_off_and_is_shown_to_operators() {
    let shop = Shop::open("").await;
    let order = shop.on_its_way("pm_card_capture_fails").await;
    let mut step = Value::Null;
    eventually(async || {
        step = shop.get(OPS, "/v1/alerts").await["steps"][0].clone();
        step["failures"].as_u64() >= Some(7)
    })
    .await;
    assert_eq!((&step["order_id"], &step["step"]), (&json!(order), &json!("payment")));
    assert!(step["last_error"].as_str().unwrap().contains("Capture: a scripted failure"));
    let time = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap().unix_ms();
    let placed = shop.get(OPS, &format!("/v1/orders/{order}")).await;
    assert!(
        time(&step["next_try_at"]) - time(&placed["created_at"]) >= 1270,
        "the pauses double from 10 ms at least"
    );
}
