//! The Stripe provider, against the fake.

use std::collections::BTreeSet;

use hexrank_client::Timestamp;
use serde_json::json;

use super::fake_stripe::{FakeStripe, Fault, signature};
use super::shop::{ANA, DELI, KIM, OPS, Shop};

async fn open() -> (Shop, FakeStripe) {
    let stripe = FakeStripe::start(|| {}).await;
    // With these settings, only a webhook can report a change in time.
    (Shop::open(&format!("{}payments.check_pending_s = 600", stripe.settings)).await, stripe)
}

async fn deliver_event(shop: &Shop, secret: &str, age_s: i64, event: &str) -> u16 {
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
    let (shop, stripe) = open().await;
    let faults = [
        Fault::RateLimit,
        Fault::LostAnswer,
        Fault::StoredFailure { is_done: false },
        Fault::StoredFailure { is_done: true },
    ];
    for fault in faults {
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
        if !matches!(fault, Fault::StoredFailure { .. }) {
            assert_eq!(keys.len(), 7, "a retry must keep its key: {posts:?}");
        }
    }
}

#[tokio::test]
async fn a_method_that_cannot_be_held_is_charged_and_refunded_and_a_bad_one_is_declined() {
    let (shop, stripe) = open().await;
    let order = shop.accepted("pm_ideal").await;
    assert_eq!(stripe.balance(&order), (0, 9000));
    shop.act(ANA, &order, "cancel").await.ok();
    for (method, message) in [
        ("pm_card_declined", "Your card was declined."),
        ("pm_unknown", "No such object"),
        ("../charges", "that is not the id of a payment method"),
    ] {
        let declined = shop.until(&shop.place(method).await, "/reason", "payment_declined").await;
        assert_eq!(declined["payment"]["message"], message);
    }
    shop.assert_settled().await;
    assert_eq!(stripe.balance(&order), (0, 0));
    assert_eq!(stripe.ledger.lock().unwrap().intents[1]["status"], "canceled");
}

#[tokio::test]
async fn a_signed_webhook_brings_news_of_an_action_and_of_expiry() {
    let (shop, stripe) = open().await;
    let order = shop.place("pm_card_3ds").await;
    let waiting = shop.until(&order, "/payment/status", "requires_action").await;
    assert_eq!(
        (&waiting["state"], &waiting["payment"]["client_secret"]),
        (&json!("created"), &json!(null))
    );
    assert_eq!(
        shop.get(ANA, &format!("/v1/orders/{order}")).await["payment"]["client_secret"],
        "pi_0_secret"
    );
    assert_eq!(shop.get(DELI, "/v1/orders").await["orders"], json!([]));

    let authorised = stripe.move_to(&order, "requires_capture", None);
    assert_eq!(
        [
            deliver_event(&shop, "whsec_other", 0, &authorised).await,
            deliver_event(&shop, "whsec_theirs", 400, &authorised).await
        ],
        [400; 2]
    );
    assert_eq!(deliver_event(&shop, "whsec_theirs", 0, &authorised).await, 200);
    shop.until(&order, "/state", "awaiting_restaurant").await;

    // The event that comes is an old one, and it is the intent that counts.
    stripe.move_to(&order, "canceled", Some("automatic"));
    deliver_event(&shop, "whsec_theirs", 0, &authorised).await;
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
