//! The Stripe provider, against the fake.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hexrank_client::Timestamp;
use serde_json::json;

use super::fake_stripe::{FakeStripe, Fault, signature};
use super::shop::{ANA, DELI, KIM, OPS, Shop, deli};
use crate::formats::fixture;
use crate::{Served, eventually};

pub async fn open(settings: &str) -> (Shop, FakeStripe) {
    let stripe = FakeStripe::start(|| {}).await;
    // With these settings, only a webhook can report a change in time.
    (
        Shop::open(&format!("{}payments.check_pending_s = 600\n{settings}", stripe.settings)).await,
        stripe,
    )
}

pub async fn deliver_event(shop: &Shop, event: &str) -> u16 {
    deliver_signed(shop, "whsec_theirs", 0, event).await
}

async fn deliver_signed(shop: &Shop, secret: &str, age_s: i64, event: &str) -> u16 {
    let header = signature(secret, Timestamp::now().unix_ms() / 1000 - age_s, event);
    Shop::send(
        shop.request("POST /v1/payments/webhook")
            .header("stripe-signature", header)
            .body(event.to_owned()),
    )
    .await
    .status
}

#[tokio::test]
async fn money_moves_once_whatever_becomes_of_each_answer() {
    let (shop, stripe) = open("").await;
    // `refunds.rs` has the stored failures whose effect comes late, or never.
    for fault in [Fault::RateLimit, Fault::LostAnswer, Fault::StoredFailure { is_done: true }] {
        stripe.ledger.lock().unwrap().faults =
            ["payment_intents", "confirm", "capture", "refunds", "cancel"]
                .map(|path| (path, fault))
                .into();
        let order = shop.on_its_way("pm_card_visa").await;
        shop.until(&order, "/payment/status", "captured").await;
        assert_eq!(stripe.balance(&order), (0, 9000));
        shop.act(KIM, &order, "deliver").await.ok();
        for _ in 0..2 {
            shop.call(
                OPS,
                &format!("POST /v1/orders/{order}/refund"),
                json!({ "amount_minor": 1000 }),
            )
            .await
            .ok();
        }
        shop.until(&order, "/payment/refunded_minor", 1000).await;

        let rejected = shop.place("pm_card_visa").await;
        shop.until(&rejected, "/state", "awaiting_restaurant").await;
        assert_eq!(stripe.balance(&rejected), (9000, 0));
        shop.act(DELI, &rejected, "reject").await.ok();
        shop.assert_settled().await;
        assert_eq!(
            [&order, &rejected].map(|order_id| stripe.balance(order_id)),
            [(0, 8000), (0, 0)]
        );

        let mut ledger = stripe.ledger.lock().unwrap();
        let posts = std::mem::take(&mut ledger.posts);
        let keys = BTreeSet::from_iter(posts.iter().map(|(_, key)| key));
        assert!(
            ledger.faults.is_empty() && keys.len() == BTreeSet::from_iter(&posts).len(),
            "a key served two steps"
        );
        let reopened = usize::from(matches!(fault, Fault::StoredFailure { .. }));
        assert_eq!(keys.len(), 7 + reopened, "only opening may take a new key: {posts:?}");
    }
}

#[tokio::test]
async fn a_method_that_cannot_be_held_is_charged_and_refunded_and_a_bad_one_is_declined() {
    let (shop, stripe) = open("").await;
    let order = shop.accepted("pm_ideal").await;
    assert_eq!(stripe.balance(&order), (0, 9000));
    shop.act(ANA, &order, "cancel").await.ok();
    for (method, message) in [
        ("pm_card_declined", "Your card was declined."),
        ("pm_unknown", "This payment method cannot be used."),
        ("../charges", "This payment method cannot be used."),
        ("pm_sepa_debit", "This payment method takes days to confirm. Please choose another."),
    ] {
        let declined = shop.until(&shop.place(method).await, "/reason", "payment_declined").await;
        assert_eq!(declined["payment"]["message"], message);
    }
    shop.assert_settled().await;
    assert_eq!(stripe.balance(&order), (0, 0));
    assert_eq!(stripe.ledger.lock().unwrap().intents[1]["status"], "canceled");
    assert_eq!(stripe.balance(&shop.accepted("pm_mobilepay").await), (9000, 0));
}

#[tokio::test]
async fn a_signed_webhook_brings_news_of_an_action_and_of_expiry() {
    let (shop, stripe) = open("").await;
    let order = shop.place("pm_card_3ds").await;
    let waiting = shop.until(&order, "/payment/status", "requires_action").await;
    assert_eq!(
        (&waiting["state"], &waiting["payment"]["client_secret"]),
        (&json!("created"), &json!(null))
    );
    let payment = shop.get(ANA, &format!("/v1/orders/{order}")).await["payment"].take();
    assert_eq!(
        json!([payment["client_secret"], payment["next_action"]]),
        json!(["pi_0_secret", { "type": "use_stripe_sdk" }])
    );
    assert_eq!(shop.get(DELI, "/v1/orders").await["orders"], json!([]));

    let authorised = stripe.move_to(&order, "requires_capture", None);
    assert_eq!(
        [
            deliver_signed(&shop, "whsec_other", 0, &authorised).await,
            deliver_signed(&shop, "whsec_theirs", 400, &authorised).await
        ],
        [400; 2]
    );
    assert_eq!(deliver_event(&shop, &authorised).await, 200);
    shop.until(&order, "/state", "awaiting_restaurant").await;

    // The event that comes is an old one, and it is the intent that counts.
    stripe.move_to(&order, "canceled", Some("automatic"));
    deliver_event(&shop, &authorised).await;
    shop.until(&order, "/reason", "authorisation_expired").await;

    shop.ping(KIM, 0).await;
    let late = shop.accepted("pm_card_visa").await;
    shop.answer_offer(KIM, "accept").await.ok();
    stripe.move_to(&late, "canceled", Some("automatic"));
    shop.act(KIM, &late, "pickup").await.ok();
    shop.until(&late, "/alert", "payment_lost").await;
    shop.act(KIM, &late, "deliver").await.ok();
    shop.assert_settled().await;
    assert_eq!(shop.get(OPS, "/v1/alerts").await["orders"][0]["order_id"], late);
    shop.act(OPS, &late, "dismiss-alert").await.ok();
    assert_eq!(shop.get(OPS, "/v1/alerts").await["orders"], json!([]));
}

#[tokio::test]
async fn a_saved_method_pays_only_for_the_stripe_customer_of_the_token() {
    let (shop, stripe) = open("").await;
    for order in
        [shop.place("pm_saved").await, shop.place_as_stripe_customer("cus_ben", "pm_saved").await]
    {
        let declined = shop.until(&order, "/reason", "payment_declined").await;
        assert_eq!(declined["payment"]["message"], "This payment method cannot be used.");
    }
    assert!(stripe.ledger.lock().unwrap().intents.is_empty());
    let own = shop.place_as_stripe_customer("cus_ana", "pm_saved").await;
    shop.until(&own, "/payment/status", "authorised").await;
    assert_eq!(stripe.intent(&own)["customer"], "cus_ana");
}

#[tokio::test]
async fn the_merchants_mistake_is_no_decline_and_is_told_only_to_operators() {
    let (shop, stripe) = open("").await;
    for path in ["payment_intents", "confirm"] {
        stripe.ledger.lock().unwrap().faults.push_back((path, Fault::Refusal));
        let order = shop.place("pm_card_visa").await;
        shop.until(&order, "/reason", "payment_failed").await;
        shop.assert_settled().await;
        let failed = shop.until(&order, "/alert", "payment_refused").await;
        assert_eq!(failed["payment"]["error"], "400 Bad Request: A message for developers");
        let seen = shop.get(ANA, &format!("/v1/orders/{order}")).await.to_string();
        assert!(seen.contains("a problem on our side") && !seen.contains("developers"), "{seen}");
    }
    eventually(async || shop.log().contains("A message for developers")).await;

    stripe.ledger.lock().unwrap().faults.push_back(("capture", Fault::Refusal));
    let order = shop.on_its_way("pm_card_visa").await;
    shop.until(&order, "/alert", "payment_refused").await;
    shop.act(OPS, &order, "retry-payment").await.ok();
    assert_eq!(shop.until(&order, "/payment/status", "captured").await["alerts"], json!([]));
}

#[tokio::test]
async fn a_wrong_url_or_key_stops_the_start() {
    let stripe = FakeStripe::start(|| {}).await;
    let refusal = async |settings: String| {
        let shop = Shop::prepare(Served::start(), &settings, 1).await;
        shop.spawn().err().unwrap()
    };
    let with_version = format!("{}/v1'", stripe.settings.trim_end().trim_end_matches('\''));
    assert!(refusal(with_version).await.contains("without /v1"));
    stripe.ledger.lock().unwrap().is_key_revoked = true;
    let printed = refusal(stripe.settings.clone()).await;
    assert!(printed.contains("STRIPE_SECRET_KEY") && !printed.contains("sk_test"), "{printed}");
}

#[tokio::test]
async fn amounts_are_converted_for_stripe_unless_the_deployment_is_older_and_has_not_said_so() {
    let stripe = FakeStripe::start(|| {}).await;
    let sent_for = async |shop: &Shop, currency: &str| {
        let mut restaurant = deli();
        restaurant["currency"] = currency.into();
        shop.call(OPS, "PUT /v1/restaurants/deli", restaurant).await.ok();
        let order = shop.accepted("pm_ideal").await;
        let intent = stripe.intent(&order);
        assert_eq!(intent["currency"], currency.to_lowercase());
        shop.act(ANA, &order, "cancel").await.ok();
        shop.until(&order, "/payment/refunded_minor", 9000).await;
        assert_eq!(stripe.balance(&order), (0, 0));
        intent["amount"].as_i64().unwrap()
    };
    let mut new = Shop::open(&stripe.settings).await;
    new.instances.clear();
    new.start_instance();
    for (currency, amount) in
        [("ISK", 900_000), ("UGX", 900_000), ("MGA", 90), ("JPY", 9000), ("DKK", 9000)]
    {
        assert_eq!(sent_for(&new, currency).await, amount, "{currency}");
    }
    for (setting, amount) in [("", 9000), ("payments.minor_unit = 'iso_4217'", 900_000)] {
        let mut old =
            Shop::prepare(Served::start(), &format!("{}{setting}", stripe.settings), 0).await;
        let file = old.server.folder.path().join("orders.db");
        std::fs::copy(fixture("orders.db"), &file).unwrap();
        old.databases.push(format!("sqlite:{}", file.display()));
        old.start_instance();
        assert_eq!(old.log().contains("set payments.minor_unit"), setting.is_empty());
        assert_eq!(sent_for(&old, "ISK").await, amount, "{setting}");
    }
}

/// A busy machine only makes the calls slower, so it cannot fail this.
#[tokio::test]
async fn a_burst_of_orders_reaches_stripe_no_faster_than_the_setting_allows() {
    let last_call = Arc::new(Mutex::new(Instant::now()));
    let noted = last_call.clone();
    let stripe = FakeStripe::start(move || *noted.lock().unwrap() = Instant::now()).await;
    let shop = Shop::open(&format!("{}payments.requests_per_s = 5", stripe.settings)).await;
    let started = Instant::now();
    for order in join_all((0..21).map(|_| shop.place("pm_card_visa"))).await {
        shop.until(&order, "/state", "awaiting_restaurant").await;
    }
    assert!(*last_call.lock().unwrap() - started >= Duration::from_millis(3900));
    assert_eq!(stripe.ledger.lock().unwrap().posts.len(), 2 * 21);
}
