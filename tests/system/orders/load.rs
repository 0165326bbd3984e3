//! `hexrank load orders` does what it says. Its speed is left to the benchmarks.

use serde_json::Value;

use super::shop::{SECRET, Shop};
use crate::hexrank;

#[tokio::test]
async fn the_load_takes_each_order_to_the_door_and_keeps_its_streams_open() {
    let shop = Shop::open("").await;
    let load = |secret: &str| {
        let flags = "--orders 20 --reads 50 --streams 4 --restaurants 5 --couriers 30 --duration-s 2 --json";
        let mut command = hexrank();
        command
            .args(["load", "orders", "--api", &shop.instances[0].address])
            .args(flags.split(' '));
        command.env("HEXRANK_JWT_SECRET", secret).output().unwrap()
    };
    assert!(str::from_utf8(&load("another").stderr).unwrap().contains("the token is not valid"));

    let ran = load(SECRET);
    assert!(ran.status.success(), "{ran:?}");
    let report: Value = serde_json::from_slice(&ran.stdout).unwrap();
    let counts =
        ["order", "deliver", "search", "menu"].map(|name| crate::load::count(&report, name));
    assert_eq!((counts, &report["streams"]), ([40, 40, 50, 50], &4.into()));
    shop.assert_settled().await;
    assert_eq!(shop.count("orders WHERE state = 'delivered'").await, 44);
}
