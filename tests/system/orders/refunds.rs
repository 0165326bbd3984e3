//! Refunds, disputes and calls whose outcome is unknown, against the fake of Stripe.

use serde_json::{Value, json};

use super::fake_stripe::{FakeStripe, Fault};
use super::shop::{ANA, DELI, KIM, OPS, Shop};
use super::stripe::{deliver_event, open};

async fn paid_order(shop: &Shop) -> String {
    let order = shop.on_its_way("pm_card_visa").await;
    shop.until(&order, "/payment/status", "captured").await;
    order
}

fn fail_next(stripe: &FakeStripe, path: &'static str, fault: Fault) {
    stripe.ledger.lock().unwrap().faults.push_back((path, fault));
}

fn refunds(order: &Value) -> Value {
    let refunds = order["payment"]["refunds"].as_array().unwrap().iter();
    refunds.map(|it| json!([it["origin"], it["amount_minor"], it["status"]])).collect()
}

#[tokio::test]
async fn a_call_that_takes_effect_late_is_made_once_and_its_alert_ends_by_itself() {
    let (shop, stripe) = open("saga.payment_unknown_s = 0.5").await;
    let late = async |order: &str, path: &str| {
        shop.until(order, "/alert", "payment_unknown").await;
        assert_eq!(stripe.keys_sent_to(order, path), 1, "{path}");
        stripe.apply_late_effects();
        shop.until(order, "/alert", Value::Null).await;
    };
    for path in ["confirm", "capture", "refunds", "cancel"] {
        fail_next(&stripe, path, Fault::LateEffect);
    }
    shop.ping(KIM, 0).await;
    let order = shop.place("pm_card_visa").await;
    late(&order, "confirm").await;
    shop.act(DELI, &order, "accept").await.ok();
    shop.act(DELI, &order, "ready").await.ok();
    shop.answer_offer(KIM, "accept").await.ok();
    shop.act(KIM, &order, "pickup").await.ok();
    late(&order, "capture").await;
    shop.refund(&order, "a", 1000).await.ok();
    late(&order, "refunds").await;
    shop.act(KIM, &order, "deliver").await.ok();

    let unwanted = shop.accepted("pm_card_visa").await;
    shop.act(ANA, &unwanted, "cancel").await.ok();
    late(&unwanted, "cancel").await;
    shop.assert_settled().await;
    assert_eq!([stripe.balance(&order), stripe.balance(&unwanted)], [(0, 8000), (0, 0)]);
    shop.until(&order, "/payment/refunded_minor", 1000).await;
}

#[tokio::test]
async fn only_an_operator_repeats_a_call_whose_effect_never_appears() {
    let (shop, stripe) = open("saga.payment_unknown_s = 0.5").await;
    fail_next(&stripe, "capture", Fault::StoredFailure { is_done: false });
    let order = shop.on_its_way("pm_card_visa").await;
    let stuck = shop.until(&order, "/alert", "payment_unknown").await;
    assert!(stuck["payment"]["error"].as_str().unwrap().contains("Something went wrong"));
    assert_eq!((stripe.keys_sent_to(&order, "capture"), stripe.balance(&order)), (1, (9000, 0)));
    assert_eq!(shop.act(OPS, &order, "retry-payment").await.ok()["alert"], Value::Null);
    shop.until(&order, "/payment/status", "captured").await;

    fail_next(&stripe, "refunds", Fault::LateEffect);
    shop.refund(&order, "a", 1000).await.ok();
    shop.until(&order, "/alert", "payment_unknown").await;
    assert_eq!(shop.refund(&order, "b", 8001).await.refusal(), (409, "not_refundable"));
    let given_up = shop.act(OPS, &order, "dismiss-alert").await.ok();
    assert_eq!(refunds(&given_up), json!([["operator", 1000, "failed"]]));
    shop.act(KIM, &order, "deliver").await.ok();
    shop.assert_settled().await;

    // It appears after all, and is found before the next one is sent.
    stripe.apply_late_effects();
    shop.refund(&order, "b", 1000).await.ok();
    let found = shop.until(&order, "/alerts", json!(["refund_failed", "refund_late"])).await;
    assert_eq!(
        refunds(&found),
        json!([["operator", 1000, "succeeded"], ["operator", 1000, "failed"]])
    );
    assert_eq!(stripe.keys_sent_to(&order, "refunds"), 1);
}

#[tokio::test]
async fn a_refund_is_paid_only_once_it_has_succeeded_and_one_that_fails_blocks_nothing() {
    let (shop, stripe) = open("").await;
    let order = paid_order(&shop).await;
    fail_next(&stripe, "refunds", Fault::Refusal);
    let body = json!({ "amount_minor": 9000, "reason": "The soup was cold" });
    shop.call(OPS, &format!("POST /v1/orders/{order}/refund"), body).await.ok();
    let refund =
        shop.until(&order, "/alert", "refund_failed").await["payment"]["refunds"][0].take();
    assert_eq!(
        json!([refund["status"], refund["reason"], refund["failure_reason"]]),
        json!(["failed", "The soup was cold", "400 Bad Request: A message for developers"])
    );
    let seen = shop.get(ANA, &format!("/v1/orders/{order}")).await.to_string();
    assert!(!seen.contains("developers") && !seen.contains("cold"), "{seen}");
    shop.act(OPS, &order, "dismiss-alert").await.ok();

    stripe.ledger.lock().unwrap().refunds_are_pending = true;
    shop.act(OPS, &order, "cancel").await.ok();
    let pending = shop.until(&order, "/payment/refunds/1/status", "pending").await;
    assert_eq!(pending["payment"]["refunded_minor"], 0);
    for (status, refunded) in [("succeeded", 9000), ("failed", 0)] {
        assert_eq!(deliver_event(&shop, &stripe.move_last_refund_to(status)).await, 200);
        let found = shop.until(&order, "/payment/refunds/1/status", status).await;
        assert_eq!(found["payment"]["refunded_minor"], refunded);
    }
    let failed = shop.until(&order, "/alert", "refund_failed").await;
    assert_eq!(failed["payment"]["refunds"][1]["failure_reason"], "expired_or_canceled_card");
    shop.act(OPS, &order, "dismiss-alert").await.ok();
    shop.assert_settled().await;
    assert_eq!(stripe.keys_sent_to(&order, "refunds"), 2, "it is not made again by itself");

    stripe.ledger.lock().unwrap().refunds_are_pending = false;
    shop.refund(&order, "again", 9000).await.ok();
    let repaired = shop.until(&order, "/payment/refunded_minor", 9000).await;
    assert_eq!((&repaired["alerts"], stripe.balance(&order)), (&json!([]), (0, 0)));
}

#[tokio::test]
async fn a_cancelled_order_does_not_send_an_operators_failed_refund_again() {
    let (shop, stripe) = open("").await;
    let order = paid_order(&shop).await;
    shop.refund(&order, "a", 9000).await.ok();
    shop.until(&order, "/payment/refunded_minor", 9000).await;
    shop.act(OPS, &order, "cancel").await.ok();
    deliver_event(&shop, &stripe.move_last_refund_to("failed")).await;
    let failed = shop.until(&order, "/alert", "refund_failed").await;
    assert_eq!(refunds(&failed), json!([["operator", 9000, "failed"]]));
}

#[tokio::test]
async fn dismissing_another_alert_does_not_give_up_a_capture() {
    let (shop, stripe) = open("saga.payment_unknown_s = 0.1").await;
    fail_next(&stripe, "capture", Fault::LateEffect);
    let order = shop.on_its_way("pm_card_visa").await;
    shop.act(KIM, &order, "give-back").await.ok();
    shop.until(&order, "/alerts", json!(["courier_lost", "payment_unknown"])).await;
    for verb in ["dismiss-alert", "dismiss-alert?alert=courier_lost"] {
        assert_eq!(shop.act(OPS, &order, verb).await.ok()["alerts"], json!(["payment_unknown"]));
    }
    stripe.apply_late_effects();
    shop.until(&order, "/payment/status", "captured").await;
}

#[tokio::test]
async fn what_is_refunded_outside_is_noticed_and_not_refunded_again() {
    let (shop, stripe) = open("").await;
    let order = paid_order(&shop).await;
    deliver_event(&shop, &stripe.refund_outside(&order, 2000)).await;
    shop.until(&order, "/payment/refunded_minor", 2000).await;
    assert_eq!(shop.refund(&order, "a", 7001).await.refusal(), (409, "not_refundable"));
    crate::eventually(async || shop.count("steps WHERE kind = 'payment'").await == 0).await;

    // No event tells of this one.
    stripe.refund_outside(&order, 3000);
    shop.act(OPS, &order, "cancel").await.ok();
    let found = shop.until(&order, "/payment/refunded_minor", 9000).await;
    assert_eq!(
        refunds(&found),
        json!([
            ["outside", 2000, "succeeded"],
            ["cancellation", 7000, "superseded"],
            ["outside", 3000, "succeeded"],
            ["cancellation", 4000, "succeeded"],
        ])
    );
    assert_eq!((&found["alerts"], stripe.balance(&order)), (&json!([]), (0, 0)));
}

#[tokio::test]
async fn a_dispute_raises_an_alert_beside_others_whatever_the_order_of_its_events() {
    let (shop, _stripe) = open("").await;
    let order = paid_order(&shop).await;
    let dispute = async |status| {
        let object = json!({
            "object": "dispute", "id": "dp_1", "payment_intent": "pi_0", "amount": 9000,
            "reason": "fraudulent", "status": status, "metadata": {},
        });
        assert_eq!(
            deliver_event(&shop, &json!({ "data": { "object": object } }).to_string()).await,
            200
        );
        let found = shop.get(OPS, &format!("/v1/orders/{order}")).await;
        json!([found["payment"]["dispute"]["status"], found["alerts"]])
    };
    shop.act(KIM, &order, "give-back").await.ok();
    assert_eq!(dispute("needs_response").await, json!(["open", ["courier_lost", "disputed"]]));
    assert_eq!(shop.act(OPS, &order, "deliver").await.ok()["alert"], "disputed");
    shop.act(OPS, &order, "dismiss-alert").await.ok();
    assert_eq!(dispute("under_review").await, json!(["open", []]));
    assert_eq!(dispute("lost").await, json!(["lost", ["disputed"]]));
    assert_eq!(dispute("needs_response").await, json!(["lost", ["disputed"]]));
    assert_eq!(dispute("won").await, json!(["won", []]));
    assert!(shop.get(ANA, &format!("/v1/orders/{order}")).await["payment"]["dispute"].is_null());
}
