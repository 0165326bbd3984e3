//! The Stripe provider, against a fake of Stripe that somebody else has written.

use serde_json::{Value, json};

use super::shop::{ANA, DELI, KIM, OPS, Shop, basket};
use crate::Served;
use crate::counterparts::Counterpart;

struct LocalStripe {
    _process: Counterpart,
    url: String,
    web: reqwest::Client,
}

impl LocalStripe {
    fn start() -> Self {
        let process = Counterpart::python("stripe_server.py");
        let url = format!("http://127.0.0.1:{}", process.next());
        let web = hexrank_orders::http_client().unwrap().no_proxy().build().unwrap();
        Self { _process: process, url, web }
    }

    fn settings(&self, path: &str) -> String {
        format!("payments.provider = 'stripe'\npayments.stripe_url = '{}{path}'", self.url)
    }

    async fn post(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let request = self.web.post(format!("{}/v1/{path}", self.url)).form(fields);
        Shop::send(request.bearer_auth("sk_test_key")).await.ok()["id"].as_str().unwrap().to_owned()
    }

    async fn get(&self, path: &str) -> Value {
        let request = self.web.get(format!("{}/v1/{path}", self.url));
        Shop::send(request.bearer_auth("sk_test_key")).await.ok()
    }

    async fn card(&self, number: &str) -> String {
        let card = [("card[number]", number), ("card[cvc]", "123")];
        let expiry = [("type", "card"), ("card[exp_month]", "1"), ("card[exp_year]", "2099")];
        self.post("payment_methods", &[&card[..], &expiry].concat()).await
    }
}

fn reference(order: &Value) -> &str {
    order["payment"]["reference"].as_str().unwrap()
}

#[tokio::test]
#[ignore = "it needs localstripe"]
async fn with_localstripe_money_is_held_taken_refunded_and_released() {
    let stripe = LocalStripe::start();
    let shop = Shop::open(&stripe.settings("")).await;
    let order = shop.on_its_way("pm_card_visa").await;
    let paid = shop.until(&order, "/payment/status", "captured").await;
    let intent = stripe.get(&format!("payment_intents/{}", reference(&paid))).await;
    assert_eq!(
        json!([intent["status"], intent["amount"], intent["currency"], intent["capture_method"]]),
        json!(["succeeded", 9000, "dkk", "manual"])
    );

    shop.refund(&order, "first", 1000).await.ok();
    shop.until(&order, "/payment/refunded_minor", 1000).await;
    stripe.post("refunds", &[("payment_intent", reference(&paid)), ("amount", "2500")]).await;
    shop.act(OPS, &order, "cancel").await.ok();
    shop.until(&order, "/payment/refunded_minor", 9000).await;
    // Localstripe would refund more than it has taken, so only the order API keeps this sum right.
    let refunds = stripe.get(&format!("refunds?payment_intent={}", reference(&paid))).await;
    let amounts = refunds["data"].as_array().unwrap().iter().map(|refund| &refund["amount"]);
    assert_eq!(amounts.filter_map(Value::as_i64).sum::<i64>(), 9000);
    assert_eq!(shop.act(KIM, &order, "deliver").await.status, 409);

    let rejected = shop.accepted("pm_card_visa").await;
    shop.act(DELI, &rejected, "reject").await.ok();
    let voided = shop.until(&rejected, "/payment/status", "voided").await;
    let intent = stripe.get(&format!("payment_intents/{}", reference(&voided))).await;
    assert_eq!(intent["status"], "canceled");
    shop.assert_settled().await;
}

#[tokio::test]
#[ignore = "it needs localstripe"]
async fn with_localstripe_only_a_good_method_of_the_customers_own_pays() {
    let stripe = LocalStripe::start();
    let wrong = Shop::prepare(Served::start(), &stripe.settings("/v1"), 1).await;
    assert!(wrong.spawn().err().unwrap().contains("payments.stripe_url must be"));

    let shop = Shop::open(&stripe.settings("")).await;
    let (owner, other) = (stripe.post("customers", &[]).await, stripe.post("customers", &[]).await);
    let saved = stripe.card("4242424242424242").await;
    stripe.post(&format!("payment_methods/{saved}/attach"), &[("customer", &owner)]).await;
    let iban = [("type", "sepa_debit"), ("sepa_debit[iban]", "DE89370400440532013000")];
    let refused = [
        shop.place(&saved).await,
        shop.place_as_stripe_customer(&other, &saved).await,
        shop.place("pm_unknown").await,
        shop.place(&stripe.card("4000000000000341").await).await,
        shop.place(&stripe.post("payment_methods", &iban).await).await,
    ];
    for order in refused {
        assert_eq!(shop.until(&order, "/state", "cancelled").await["reason"], "payment_declined");
    }
    let own = shop.place_as_stripe_customer(&owner, &saved).await;
    shop.until(&own, "/payment/status", "authorised").await;

    let needs_action = stripe.card("4000002500003155").await;
    let order = shop.try_place(ANA, basket(&needs_action)).await.ok()["order_id"].take();
    let order = order.as_str().unwrap();
    shop.until(order, "/payment/status", "requires_action").await;
    let waiting = shop.get(ANA, &format!("/v1/orders/{order}")).await;
    assert_eq!(waiting["payment"]["next_action"]["type"], "use_stripe_sdk");
    let secret = waiting["payment"]["client_secret"].as_str().unwrap();
    let path = format!("payment_intents/{}/_authenticate", reference(&waiting));
    stripe.post(&path, &[("client_secret", secret), ("success", "true")]).await;
    shop.until(order, "/state", "awaiting_restaurant").await;
}
