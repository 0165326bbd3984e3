//! Heading and speed, the tags and attributes that a backend sets, and the filters on them.

use std::collections::{BTreeMap, BTreeSet};

use hexrank_protocol::BaseStatus::{Available, Offline, OnTrip};
use hexrank_protocol::{
    CancelOffer, CountCouriers, CouriersWithin, ListTags, Nearby, OfferNearest, PingRefusal,
    Status, UpdateCourier,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

impl World {
    #[track_caller]
    pub(super) fn update(&mut self, courier: &str, mut fields: Value) -> Courier {
        fields["courier_id"] = courier.into();
        self.ok::<UpdateCourier>(fields)
    }

    fn tags(&mut self) -> Vec<String> {
        let tags = self.ok::<ListTags>(json!({})).items.into_iter();
        tags.map(|tag| format!("{} {}", tag.name, tag.couriers)).collect()
    }
}

#[test]
fn heading_and_speed_belong_to_one_position() {
    let mut world = World::new();
    let moving = |world: &World, heading_deg, speed_mps| {
        let mut ping = world.ping("a").at(IN.0, IN.1);
        (ping.heading_deg, ping.speed_mps) = (Some(heading_deg), Some(speed_mps));
        ping
    };
    let shown = |world: &mut World| {
        let fix = world.courier("a").position.unwrap();
        let near = &world
            .ok::<Nearby>(json!({ "position": { "lat": IN.0, "lng": IN.1 }, "radius_m": 1 }))
            .couriers[0];
        let within = &world.ok::<CouriersWithin>(json!({ "region": everywhere() })).items[0];
        let motion = (fix.heading_deg, fix.speed_mps);
        assert_eq!(
            [(near.heading_deg, near.speed_mps), (within.heading_deg, within.speed_mps)],
            [motion; 2]
        );
        motion
    };
    world.send(moving(&world, 359.994, 0.0));
    assert_eq!(shown(&mut world), (Some(359.99), Some(0.0)));
    world.at(1.0).report("a", Available);
    assert_eq!(shown(&mut world), (Some(359.99), Some(0.0)));
    world.at(2.0);
    world.send(moving(&world, -1.0, 13.5));
    assert_eq!(shown(&mut world), (None, Some(13.5)));
    world.at(3.0).fix("a", IN);
    assert_eq!(shown(&mut world), (None, None));
    world.at(4.0);
    world.send(moving(&world, 361.0, 601.0));
    assert_eq!(shown(&mut world), (None, None));
}

#[test]
fn an_update_changes_what_it_names_and_nothing_else() {
    let mut world = World::new();
    let made =
        world.update("a", json!({ "tags": ["van"], "attributes": { "seats": 4, "plate": "007" } }));
    let changed = world.update(
        "a",
        json!({ "attributes": { "seats": null, "rating": 4.9 }, "expected_version": made.version }),
    );
    world.restart(0.0, "");
    for courier in [changed, world.courier("a")] {
        assert_eq!(
            json!([courier.tags, courier.attributes, courier.version]),
            json!([["van"], { "plate": "007", "rating": 4.9 }, made.version + 1])
        );
    }
    let too_many = Value::from_iter((0..31).map(|number| (format!("a{number}"), number)));
    for (mut fields, code) in [
        (json!({ "expected_version": made.version, "tags": [] }), Code::VersionMismatch),
        (json!({ "courier_id": "nobody", "expected_version": 1 }), Code::NotFound),
        (json!({ "attributes": { "a b": 1 } }), Code::Invalid),
        (json!({ "attributes": { "note": "x".repeat(129) } }), Code::TooLarge),
        (json!({ "attributes": too_many }), Code::TooLarge),
    ] {
        fields.as_object_mut().unwrap().entry("courier_id").or_insert("a".into());
        assert_eq!(world.refused::<UpdateCourier>(fields.clone()), code, "{fields}");
    }
    assert_eq!(world.courier("a").version, made.version + 1);
}

#[test]
fn an_update_and_the_phones_pings_do_not_make_each_other_stale() {
    let mut world = World::with_couriers(&["slow", "fast"]);
    world.at(10.0).update("slow", json!({ "tags": ["van"] }));
    assert_eq!(world.send(Ping::new(id("slow"), time(9.0)).status(Offline)), APPLIED);
    assert_eq!(world.courier("slow").status, Status::Offline);

    assert_eq!(world.send(Ping::new(id("fast"), time(15.0)).status(Available)), APPLIED);
    assert_eq!(world.update("fast", json!({ "status": OnTrip })).status, Status::OnTrip);
    // The phone repeats the status that it has reported before, which is no news.
    assert_eq!(world.send(Ping::new(id("fast"), time(16.0)).status(Available)), APPLIED);
    assert_eq!(world.courier("fast").status, Status::OnTrip);
}

#[test]
fn a_courier_whose_attributes_no_ping_would_bring_back_is_not_forgotten() {
    let mut world = World::with_couriers(&["plain", "rated"]);
    world.update("rated", json!({ "attributes": { "rating": 5 } }));
    let must_be_remembered = ["plain", "rated"].map(|courier| {
        let positions = &world.fleet().positions;
        positions.record(positions.find(&id(courier)).unwrap()).packed_status().must_be_remembered()
    });
    assert_eq!(must_be_remembered, [false, true]);
}

#[test]
fn losing_a_required_tag_by_an_update_ends_the_place() {
    let mut world = World::with_lot(json!({ "dwell_s": 0, "required_tags": ["permit"] }));
    world.update("a", json!({ "tags": ["permit"] }));
    world.fix("a", IN);
    world.update("a", json!({ "tags": [] }));
    assert_eq!(world.story(), ["a joined L: dwelled at 0", "a left L: ineligible at 0"]);
}

#[test]
fn thousands_of_tags_are_in_use_at_once_and_unused_ones_are_freed() {
    let mut world = World::new();
    for courier in 0..80 {
        let tags = (0..64).map(|number| Id::from(64 * courier + number));
        assert_eq!(
            world.send(world.ping(&format!("c{courier}")).at(IN.0, IN.1).tags(tags)),
            APPLIED
        );
    }
    let too_many = world.ping("greedy").tags((0..65).map(Id::from));
    assert_eq!(world.send(too_many), PingResult::Refused { cause: PingRefusal::TooManyTags });
    assert_eq!(world.nearby(IN, 1.0, json!({ "tags": ["5000", "5001"] })), ["c78 0.0"]);

    for courier in 0..80 {
        world.update(
            &format!("c{courier}"),
            json!({ "tags": ["car", if courier % 2 == 0 { "even" } else { "odd" }] }),
        );
    }
    assert_eq!(world.tags(), ["car 80", "even 40", "odd 40"]);
}

fn everywhere() -> Value {
    json!({ "box": { "south": 30, "west": -130, "north": 40, "east": -120 } })
}

/// A courier's tags and attributes, as the test knows them.
#[derive(Default)]
struct Known {
    tags: BTreeSet<String>,
    attributes: BTreeMap<String, Value>,
}

const NAMES: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
const SIGNS: [&str; 6] = ["=", "!=", "<", "<=", ">", ">="];
/// Some of these differ only in bits that a search's quick test does not see.
const NUMBERS: [f64; 8] = [-2.5, -0.0, 0.0, 4.0, 4.8, 4.800_000_000_1, 6.0, 1e300];
const TEXTS: [&str; 3] = ["car", "van", "4"];

/// Most couriers have one of the first few, and together they have more tags than the index has bits.
fn some_tags(most: usize, random: &mut StdRng) -> BTreeSet<String> {
    let len = random.random_range(0..=most);
    let mut tag = |_| {
        let among = if random.random_bool(0.7) { 4 } else { 300 };
        format!("t{}", random.random_range(0..among))
    };
    (0..len).map(&mut tag).collect()
}

/// Changes a courier at random, on the server and in the test's knowledge alike.
fn change(world: &mut World, number: usize, known: &mut Known, random: &mut StdRng) {
    let mut attributes = BTreeMap::new();
    for name in NAMES.iter().take(random.random_range(0..=NAMES.len())) {
        let value = match random.random_range(0..8) {
            0 => Value::Null,
            1 | 2 => json!(TEXTS.choose(random)),
            _ => json!(NUMBERS.choose(random)),
        };
        attributes.insert(name.to_string(), value);
    }
    known.tags = some_tags(5, random);
    world.update(&format!("c{number:03}"), json!({ "tags": known.tags, "attributes": attributes }));
    known.attributes.extend(attributes);
}

struct Wish {
    tags: [BTreeSet<String>; 3],
    conditions: Vec<(&'static str, &'static str, String)>,
}

impl Wish {
    fn random(random: &mut StdRng) -> Self {
        let tags = [1, 3, 2].map(|most| some_tags(most, random));
        let len = random.random_range(0..3);
        let condition = |_| {
            let (name, sign) = (*NAMES.choose(random).unwrap(), *SIGNS.choose(random).unwrap());
            match SIGNS[..2].contains(&sign) && random.random() {
                true => (name, sign, TEXTS.choose(random).unwrap().to_string()),
                false => (name, sign, format!("{:?}", NUMBERS.choose(random).unwrap())),
            }
        };
        Self { tags, conditions: (0..len).map(condition).collect() }
    }

    fn as_filter(&self) -> Value {
        let conditions =
            self.conditions.iter().map(|(name, sign, value)| format!("{name}{sign}{value}"));
        let [tags, any_tags, not_tags] = &self.tags;
        json!({ "tags": tags, "any_tags": any_tags, "not_tags": not_tags, "where": Vec::from_iter(conditions) })
    }

    fn is_met_by(&self, Known { tags, attributes }: &Known) -> bool {
        let holds = |(name, sign, given): &(&str, &str, String)| {
            let order = match attributes.get(*name) {
                None | Some(Value::Null) => return false,
                Some(Value::String(text)) => {
                    return *sign == if text == given { "=" } else { "!=" };
                }
                Some(number) => given
                    .parse()
                    .ok()
                    .and_then(|given| number.as_f64().unwrap().partial_cmp(&given)),
            };
            let holding = match order {
                None => &["!="][..],
                Some(std::cmp::Ordering::Less) => &["!=", "<", "<="],
                Some(std::cmp::Ordering::Equal) => &["=", "<=", ">="],
                Some(std::cmp::Ordering::Greater) => &["!=", ">", ">="],
            };
            holding.contains(sign)
        };
        let [all, any, none] = &self.tags;
        all.is_subset(tags)
            && (any.is_empty() || !any.is_disjoint(tags))
            && none.is_disjoint(tags)
            && self.conditions.iter().all(holds)
    }
}

#[test]
fn every_operation_that_takes_a_filter_agrees_with_brute_force() {
    let (mut random, mut world) =
        (StdRng::seed_from_u64(1), World::with_lot(json!({ "dwell_s": 0 })));
    // The couriers are in the same order by id, by distance from the lot's middle, and in its queue.
    let mut couriers = Vec::from_iter((0..300).map(|_| Known::default()));
    for (number, known) in couriers.iter_mut().enumerate() {
        world.fix(&format!("c{number:03}"), (IN.0 + number as f64 * 3e-6, IN.1));
        change(&mut world, number, known, &mut random);
    }
    let mut lens = BTreeSet::new();
    for _ in 0..400 {
        let number = random.random_range(0..couriers.len());
        change(&mut world, number, &mut couriers[number], &mut random);
        let wish = Wish::random(&mut random);
        let matching = (0..couriers.len()).filter(|number| wish.is_met_by(&couriers[*number]));
        let (expected, mut filter) =
            (Vec::from_iter(matching.map(|number| id(&format!("c{number:03}")))), wish.as_filter());
        lens.insert(expected.len());

        let search = json!({ "position": { "lat": IN.0, "lng": IN.1 }, "radius_m": 500, "limit": 7, "filter": filter });
        let nearest = world.ok::<Nearby>(search).couriers.into_iter().map(|found| found.courier_id);
        assert_eq!(Vec::from_iter(nearest), expected[..expected.len().min(7)], "{filter}");
        let within = world.ok::<CouriersWithin>(
            json!({ "region": everywhere(), "limit": 1000, "filter": filter }),
        );
        assert_eq!(
            Vec::from_iter(within.items.into_iter().map(|found| found.courier_id)),
            expected,
            "{filter}"
        );
        let counts = world.ok::<CountCouriers>(json!({ "resolution": 3, "filter": filter })).counts;
        assert_eq!(
            counts.iter().map(|count| count.couriers as usize).sum::<usize>(),
            expected.len(),
            "{filter}"
        );

        let offer = op::<OfferNearest>(
            json!({ "lat": IN.0, "lng": IN.1, "radius_m": 500, "filter": filter }),
        );
        let offered =
            world.call(offer).ok().map(|made| (made.nearest.offer_id, made.nearest.courier_id));
        let check = |world: &mut World, made: Option<(u64, Id)>| {
            assert_eq!(made.as_ref().map(|(_, courier_id)| courier_id), expected.first());
            made.map(|(offer_id, _)| world.ok::<CancelOffer>(json!({ "offer_id": offer_id })));
        };
        check(&mut world, offered);
        filter["area_id"] = "L".into();
        let reserved =
            world.call(op::<ReserveNext>(filter)).ok().map(|made| (made.offer_id, made.courier_id));
        check(&mut world, reserved);
    }
    assert!(lens.contains(&0) && lens.len() > 50, "the filters are too much alike: {lens:?}");
}
