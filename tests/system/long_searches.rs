//! Searches that are too long for an I/O thread get the same answers from the scanner.

use futures_util::future::try_join_all;
use hexrank_client::{Bounds, CountCouriers, CouriersWithin, Id, Nearby, Position, Region};
use serde_json::json;

use crate::{Served, ping_in_lot, put_in_lot};

const COURIERS: u64 = 6000;

#[tokio::test]
async fn long_searches_are_answered_in_full_over_both_protocols() {
    let server = Served::configured("pings.position_ttl_s = 600");
    let client = server.client().await;
    put_in_lot(&client, 0..COURIERS).await;
    let spot = ping_in_lot(0).position.unwrap();

    // These are more than one connection may have waiting.
    let counts = (0..40).map(|_| client.call(CountCouriers::builder().resolution(7).build()));
    for cells in try_join_all(counts).await.unwrap() {
        assert!(cells.counts.iter().map(|count| u64::from(count.couriers)).eq([COURIERS]));
    }
    let (_, cells) = server.send("POST", "/v1/counts", json!({ "resolution": 15 }));
    assert_eq!(cells["counts"][0]["couriers"], COURIERS);

    let mut ids = Vec::from_iter((0..COURIERS).map(Id::from));
    ids.sort();
    let nearby = Nearby::builder().position(Position::new(spot.lat, spot.lng)).radius_m(10.0);
    let nearest = client.call(nearby.limit(5000).build()).await.unwrap();
    assert!(nearest.couriers.iter().map(|courier| &courier.courier_id).eq(&ids[..5000]));

    let world = Bounds::builder().south(-90.0).west(-180.0).north(90.0).east(180.0).build();
    let mut within = CouriersWithin::builder().region(Region::Box(world)).limit(250).build();
    let mut listed = Vec::new();
    loop {
        let page = client.call(within.clone()).await.unwrap();
        listed.extend(page.items.into_iter().map(|courier| courier.courier_id));
        within.after = page.next;
        if within.after.is_none() {
            break;
        }
    }
    assert_eq!(listed, ids);
}
