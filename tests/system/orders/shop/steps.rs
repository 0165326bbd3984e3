//! The steps of an order's life, as its people take them.

use hexrank_orders::Role;
use serde_json::{Value, json};

use super::{ANA, Answer, HOME, KIM, OPS, Shop, Who, basket};
use crate::eventually;

impl Shop {
    pub async fn try_place(&self, who: Who<'_>, basket: Value) -> Answer {
        self.keyed(who, "POST /v1/orders", &rand::random::<u64>().to_string(), basket).await
    }

    pub async fn place(&self, payment_method: &str) -> String {
        self.try_place(ANA, basket(payment_method)).await.ok()["order_id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub async fn place_as_stripe_customer(&self, customer: &str, payment_method: &str) -> String {
        let made = self.shell(&format!(
            "hexrank orders token --role customer --subject ana --stripe-customer {customer}"
        ));
        let request = self.request("POST /v1/orders").bearer_auth(made.out.trim());
        let request = request.header("idempotency-key", rand::random::<u64>());
        let placed = Self::send(request.body(basket(payment_method).to_string())).await.ok();
        placed["order_id"].as_str().unwrap().to_owned()
    }

    pub async fn refund(&self, order: &str, key: &str, amount_minor: i64) -> Answer {
        let body = json!({ "amount_minor": amount_minor });
        self.keyed(OPS, &format!("POST /v1/orders/{order}/refund"), key, body).await
    }

    pub async fn act(&self, who: Who<'_>, order: &str, verb: &str) -> Answer {
        self.call(who, &format!("POST /v1/orders/{order}/{verb}"), Value::Null).await
    }

    pub async fn post(&self, who: Who<'_>, order: &str, verb: &str, body: Value) -> Answer {
        self.call(who, &format!("POST /v1/orders/{order}/{verb}"), body).await
    }

    pub async fn view(&self, who: Who<'_>, order: &str) -> Value {
        self.get(who, &format!("/v1/orders/{order}")).await
    }

    /// Waits until the field at `pointer` has this value, and returns the order.
    pub async fn until(&self, order: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let (value, mut found) = (value.into(), Value::Null);
        println!("waiting for {pointer} of {order} to be {value}");
        eventually(async || {
            found = self.get(OPS, &format!("/v1/orders/{order}")).await;
            found.pointer(pointer) == Some(&value)
        })
        .await;
        found
    }

    /// Pings as available, from `steps` times 111 m north of the deli.
    pub async fn ping(&self, courier: Who<'_>, steps: impl Into<f64>) {
        let report = json!({ "lat": HOME.0 + steps.into() / 1000.0, "lng": HOME.1, "availability_status": "available" });
        eventually(async || {
            self.call(courier, "POST /v1/courier/ping", report.clone()).await.ok()["result"]
                == "applied"
        })
        .await;
    }

    /// Returns the courier's live offer, or null if there is none.
    pub async fn live_offer(&self, courier: Who<'_>) -> Value {
        self.get(courier, "/v1/courier/offers").await["offers"][0].clone()
    }

    /// Waits until the courier has an offer and the order API has recorded it.
    pub async fn offer(&self, courier: Who<'_>) -> Value {
        let mut offer = Value::Null;
        eventually(async || {
            offer = self.live_offer(courier).await;
            offer["stops"][0].is_object()
        })
        .await;
        offer
    }

    /// Waits for the courier's offer, and answers it.
    pub async fn answer_offer(&self, courier: Who<'_>, verb: &str) -> Answer {
        let offer_id = &self.offer(courier).await["offer_id"];
        self.call(courier, &format!("POST /v1/courier/offers/{offer_id}/{verb}"), Value::Null).await
    }

    /// Returns the rationale of each of the order's offers.
    pub async fn rationales(&self, order: &str) -> Vec<Value> {
        let history = self.get(OPS, &format!("/v1/orders/{order}/events")).await;
        history["events"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|event| event.get("rationale").cloned())
            .collect()
    }

    /// Places an order, and has the deli accept it.
    pub async fn accepted(&self, payment_method: &str) -> String {
        self.cooking(basket(payment_method), 0).await
    }

    pub async fn cooking(&self, basket: Value, prep_minutes: u32) -> String {
        let restaurant = Who(Role::Restaurant, basket["restaurant_id"].as_str().unwrap());
        let order =
            self.try_place(ANA, basket.clone()).await.ok()["order_id"].as_str().unwrap().to_owned();
        self.until(&order, "/state", "awaiting_restaurant").await;
        let accept = format!("POST /v1/orders/{order}/accept");
        self.call(restaurant, &accept, json!({ "prep_minutes": prep_minutes })).await.ok();
        order
    }

    /// Places an order, and takes it as far as Kim's pickup.
    pub async fn on_its_way(&self, payment_method: &str) -> String {
        self.picked_up(basket(payment_method)).await
    }

    pub async fn picked_up(&self, basket: Value) -> String {
        self.ping(KIM, 0).await;
        let order = self.cooking(basket, 0).await;
        self.answer_offer(KIM, "accept").await.ok();
        self.act(KIM, &order, "pickup").await.ok();
        order
    }
}
