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

    pub async fn break_writes(&self) {
        execute(&self.databases[0], "ALTER TABLE order_events RENAME TO elsewhere").await;
    }

    /// Makes every round of dispatch fail, by damaging an order that waits for a courier.
    pub async fn break_dispatch(&self) {
        self.accepted("pm_card_visa").await;
        execute(&self.databases[0], "UPDATE orders SET record = '{}' WHERE waits_in IS NOT NULL")
            .await;
    }

    /// The state server must have a limit of five records.
    pub async fn fill_with_holds(&self) {
        let client = self.server.client().await;
        client.call(SetCounter::builder().counter_id(id("other")).limit(9).build()).await.unwrap();
        for number in 0..5 {
            let hold = PlaceHold::builder().hold_id(number).amounts([(id("other"), 1)]);
            client.call(hold.build()).await.unwrap();
        }
    }
}

#[tokio::test]
async fn placements_that_cannot_be_stored_leave_no_hold_and_the_instance_is_not_ready() {
    let shop = Shop::open("").await;
    shop.break_writes().await;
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
    shop.fill_with_holds().await;
    assert_eq!(shop.try_place(ANA, basket("pm_card_visa")).await.status, 503);
    shop.until_stalled("holding capacity").await;

    // Holds that have ended take no room, however many they are.
    let client = shop.server.client().await;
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

#[tokio::test]
async fn an_instance_whose_dispatch_makes_no_progress_is_not_ready() {
    let shop = Shop::open("").await;
    shop.break_dispatch().await;
    shop.until_stalled("dispatch").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn on_a_small_disk_that_is_full_the_instance_is_not_ready_until_there_is_room() {
    let (disk, mut shop) =
        (crate::small_disks::SmallDisk::mount(16), Shop::prepare(Served::start(), "", 1).await);
    shop.databases[0] = format!("sqlite:{}/orders.db", disk.path().display());
    let (shop, filler) = (shop.with_deli().await, disk.path().join("filler"));
    std::fs::write(&filler, vec![1; 16 << 20]).unwrap_err();
    eventually(async || shop.try_place(ANA, basket("pm_card_visa")).await.status == 503).await;
    shop.until_stalled("writing orders").await;
    std::fs::remove_file(filler).unwrap();
    eventually(async || shop.is_ready().await).await;
    shop.on_its_way("pm_card_visa").await;
}
