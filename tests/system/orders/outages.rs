//! What the order API does, and says of itself, while something that it needs is failing.

use hexrank_client::{GetCounter, PlaceHold, ReleaseHold, SetCounter};

use super::shop::{ANA, Shop, basket, execute};
use crate::{Served, eventually, id};

impl Shop {
    /// Waits until the instance is not ready, and its metrics name this work as stalled.
    pub async fn until_stalled(&self, work: &str) {
        let metric = format!("stalled{{work={work:?}}}");
        eventually(async || self.metric(&metric).await == 1.0 && !self.is_ready().await).await;
    }
}

#[tokio::test]
async fn placements_that_cannot_be_stored_leave_no_hold_and_the_instance_is_not_ready() {
    let shop = Shop::open("").await;
    execute(&shop.databases[0], "ALTER TABLE order_events RENAME TO elsewhere").await;
    for key in ["same", "same", "other"] {
        let answer = shop.keyed(ANA, "POST /v1/orders", key, basket("pm_card_visa")).await;
        assert_eq!(answer.refusal(), (503, "unavailable"));
    }
    let counter = GetCounter::builder().counter_id(id("restaurant:deli")).build();
    assert_eq!(shop.server.client().await.call(counter).await.unwrap().used, 0);
    shop.until_stalled("writing orders").await;
    assert!(shop.metric("refusals_total{code=\"unavailable\"}").await >= 3.0);

    execute(&shop.databases[0], "ALTER TABLE elsewhere RENAME TO order_events").await;
    shop.keyed(ANA, "POST /v1/orders", "same", basket("pm_card_visa")).await.ok();
    eventually(async || shop.is_ready().await).await;
}

#[tokio::test]
async fn a_state_server_that_refuses_holds_makes_the_instance_not_ready() {
    let shop =
        Shop::prepare(Served::configured("limits.records = 5"), "", 1).await.with_deli().await;
    let client = shop.server.client().await;
    client.call(SetCounter::builder().counter_id(id("other")).limit(9).build()).await.unwrap();
    for number in 0..5 {
        let hold = PlaceHold::builder().hold_id(number).amounts([(id("other"), 1)]);
        client.call(hold.build()).await.unwrap();
    }
    assert_eq!(shop.try_place(ANA, basket("pm_card_visa")).await.status, 503);
    shop.until_stalled("holding capacity").await;

    // Holds that have ended take no room, however many they are.
    for number in 0..5 {
        client.call(ReleaseHold::builder().hold_id(number).build()).await.unwrap();
    }
    for _ in 0..8 {
        let order = shop.place("pm_card_declined").await;
        shop.until(&order, "/state", "cancelled").await;
        shop.assert_settled().await;
    }
    eventually(async || shop.is_ready().await).await;
}
