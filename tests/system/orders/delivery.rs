//! The checks on a pickup and a delivery, and what a late cancellation costs.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::details::personal_basket;
use super::fake_stripe::FakeStripe;
use super::shop::{ANA, DELI, KIM, OPS, Shop, basket};

#[tokio::test]
async fn a_delivery_needs_the_pin_which_cannot_be_guessed_and_keeps_a_photo() {
    let shop = Shop::open("admission.requires_pin = true").await;
    let order = shop.on_its_way("pm_card_visa").await;
    let pin = shop.view(ANA, &order).await["pin"].take();
    let deliver = async |body| shop.post(KIM, &order, "deliver", body).await;
    assert_eq!(shop.view(KIM, &order).await["requires_pin"], true);
    assert_eq!(deliver(Value::Null).await.refusal(), (409, "pin_required"));

    let guesses =
        join_all((0..20).map(|guess| deliver(json!({ "pin": format!("{guess:04}") })))).await;
    let count = |code| guesses.iter().filter(|answer| answer.refusal() == (409, code)).count();
    assert_eq!([count("wrong_pin"), count("pin_locked")], [5, 15]);
    assert_eq!(deliver(json!({ "pin": pin })).await.refusal(), (409, "pin_locked"));
    assert_eq!(shop.view(OPS, &order).await["alert"], "pin_locked");
    shop.act(OPS, &order, "dismiss-alert").await.ok();

    let script = json!({ "pin": pin, "photo_url": "javascript:alert(1)" });
    assert_eq!(deliver(script).await.refusal(), (422, "invalid"));
    assert_eq!(deliver(json!({ "pin": pin })).await.ok()["state"], "delivered");
    for url in ["https://photos.example/1", "https://photos.example/2"] {
        deliver(json!({ "photo_url": url })).await.ok();
    }
    assert_eq!(shop.view(ANA, &order).await["photo_url"], "https://photos.example/1");
    assert_eq!(shop.view(DELI, &order).await["photo_url"], Value::Null);

    let by_operator = shop.on_its_way("pm_card_visa").await;
    assert_eq!(shop.act(OPS, &by_operator, "deliver").await.ok()["state"], "delivered");
}

#[tokio::test]
async fn a_pickup_or_a_delivery_far_from_its_place_goes_through_with_an_alert() {
    let shop = Shop::open("saga.far_m = 500").await;
    for (at_pickup, at_door, alerts) in
        [(0, 10, json!([])), (810, 10, json!(["pickup_far"])), (0, 820, json!(["delivery_far"]))]
    {
        shop.ping(KIM, 0).await;
        let order = shop.accepted("pm_card_visa").await;
        shop.answer_offer(KIM, "accept").await.ok();
        for (steps, verb) in [(at_pickup, "pickup"), (at_door, "deliver"), (0, "deliver")] {
            shop.ping(KIM, steps).await;
            shop.act(KIM, &order, verb).await.ok();
        }
        assert_eq!(shop.view(OPS, &order).await["alerts"], alerts);
    }
}

#[tokio::test]
async fn only_a_customer_who_cancels_cooking_food_pays_the_fee_and_never_on_the_tip() {
    for (percent, kept) in [(40, 3600), (100, 9000)] {
        let stripe = FakeStripe::start(|| {}).await;
        let settings =
            format!("{}\nadmission.cancellation_fee_percent = {percent}", stripe.settings);
        let shop = Shop::open(&settings).await;
        let (early, cooking) =
            (shop.place("pm_card_visa").await, shop.cooking(personal_basket(), 5).await);
        let (by_operator, rejected) =
            (shop.accepted("pm_card_visa").await, shop.accepted("pm_card_visa").await);
        assert_eq!(shop.view(ANA, &cooking).await["cancellation_fee_minor"], kept);
        shop.until(&early, "/state", "awaiting_restaurant").await;
        for (who, order, verb) in [
            (ANA, &early, "cancel"),
            (ANA, &cooking, "cancel"),
            (OPS, &by_operator, "cancel"),
            (DELI, &rejected, "reject"),
        ] {
            shop.act(who, order, verb).await.ok();
        }
        shop.assert_settled().await;
        assert_eq!(
            [&early, &cooking, &by_operator, &rejected].map(|order| stripe.balance(order)),
            [(0, 0), (0, kept), (0, 0), (0, 0)]
        );
        shop.refund(&cooking, "waived", kept).await.ok();
        shop.until(&cooking, "/payment/refunded_minor", 9500).await;
    }

    let shop = Shop::open("admission.cancellation_fee_percent = 40").await;
    let charged_at_once = shop.cooking(basket("pm_instant"), 5).await;
    shop.act(ANA, &charged_at_once, "cancel").await.ok();
    shop.until(&charged_at_once, "/payment/refunded_minor", 5400).await;
}
