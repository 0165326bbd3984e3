use hexrank_protocol::BaseStatus::OnTrip;
use hexrank_protocol::{Code, CountCouriers, CouriersWithin, MakeOffer, Nearby, Status};
use serde_json::{Value, json};

use super::{FAR, IN, Spot, World, id};

impl World {
    /// Describes each courier found by its id and distance, as in `a 222.4`.
    pub(super) fn nearby(&mut self, (lat, lng): Spot, radius_m: f64, filter: Value) -> Vec<String> {
        let search = json!({ "position": { "lat": lat, "lng": lng }, "radius_m": radius_m, "filter": filter });
        let found = self.ok::<Nearby>(search).couriers.into_iter();
        found.map(|courier| format!("{} {:.1}", courier.courier_id, courier.distance_m)).collect()
    }
}

#[test]
fn one_free_courier_is_found_behind_fifty_busy_ones() {
    let mut world = World::new();
    for number in 0..50 {
        world.send(world.ping(&format!("busy{number}")).at(39.4, -76.4).status(OnTrip));
    }
    world.fix("free", (39.3, -76.4));
    assert_eq!(world.nearby((39.4, -76.4), 20_000.0, json!({})), ["free 11119.5"]);
}

#[test]
fn fewer_than_asked_for_are_returned_once_each() {
    let mut world = World::new();
    world.fix("a", (37.7749, -122.4194));
    world.fix("b", (37.7765, -122.4133));
    assert_eq!(world.nearby((37.7879, -122.4074), 5000.0, json!({})), ["b 1369.6", "a 1789.3"]);
}

#[test]
fn a_search_sees_across_the_antimeridian() {
    let mut world = World::new();
    world.fix("a", (0.0, 179.999));
    assert_eq!(world.nearby((0.0, -179.999), 1000.0, json!({})), ["a 222.4"]);
}

#[test]
fn filters_pick_by_status_tags_age_and_queue() {
    let mut world = World::with_queue(&["queued"]);
    world.at(10.0).fix("offered", IN);
    world.ok::<MakeOffer>(json!({ "courier_id": "offered", "ttl_s": 100 }));
    world.send(world.ping("van").at(IN.0, IN.1).tags([id("van"), id("cold")]));
    world.send(world.ping("bike").at(IN.0, IN.1).tags([id("cold")]));
    for (filter, expected) in [
        (json!({}), "bike queued van"),
        (json!({ "status": ["offered", "offline"] }), "offered"),
        (json!({ "tags": ["cold"] }), "bike van"),
        (json!({ "tags": ["cold", "van"] }), "van"),
        (json!({ "tags": ["unheard of"] }), ""),
        (json!({ "max_age_s": 4.999 }), "bike van"),
        (json!({ "max_age_s": 5 }), "bike queued van"),
        (json!({ "queued": true }), "queued"),
        (json!({ "queued": false }), "bike van"),
    ] {
        assert_eq!(
            world.nearby(IN, 0.0, filter.clone()).join(" ").replace(" 0.0", ""),
            expected,
            "{filter}"
        );
    }
    assert_eq!(
        world.at(35.0).nearby(IN, 0.0, json!({ "max_age_s": 100 })),
        ["bike 0.0", "van 0.0"]
    );
}

#[test]
fn regions_are_listed_in_pages_and_counted_by_cell() {
    let mut world = World::with_couriers(&["far"]);
    ["d", "b", "a", "c"].iter().for_each(|courier| world.fix(courier, IN));
    world.send(world.ping("busy").at(IN.0, IN.1).status(OnTrip));
    let [cell, far_cell] = [IN, FAR].map(|(lat, lng)| {
        h3o::LatLng::new(lat, lng).unwrap().to_cell(h3o::Resolution::Ten).to_string()
    });
    let triangle = [[-122.387, 37.615], [-122.385, 37.615], [-122.386, 37.617], [-122.387, 37.615]];
    for region in [
        json!({ "cell": cell }),
        json!({ "box": { "south": 37.616, "west": 170, "north": 37.617, "east": -122.386 } }),
        json!({ "outline": { "type": "Polygon", "coordinates": [triangle] } }),
    ] {
        let first = world.ok::<CouriersWithin>(json!({ "region": region, "limit": 2 }));
        let second = world
            .ok::<CouriersWithin>(json!({ "region": region, "limit": 2, "after": first.next }));
        let ids: Vec<_> =
            first.items.into_iter().chain(second.items).map(|courier| courier.courier_id).collect();
        assert_eq!((ids, second.next), (["a", "b", "c", "d"].map(id).to_vec(), None), "{region}");
    }
    assert_eq!(
        world.refused::<CouriersWithin>(json!({ "region": { "cell": "nonsense" } })),
        Code::Invalid
    );

    let counts = world.ok::<CountCouriers>(json!({ "resolution": 10 })).counts.into_iter();
    let mut expected = [
        (cell.clone(), Status::Available, 4),
        (cell, Status::OnTrip, 1),
        (far_cell, Status::Available, 1),
    ];
    expected.sort();
    assert_eq!(
        counts.map(|count| (count.cell, count.status, count.couriers)).collect::<Vec<_>>(),
        expected
    );
}
