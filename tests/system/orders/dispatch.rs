//! Whom an order is offered to, when, and with which others.

use hexrank_client::{Area, Outline, Policy, PutAreas, Timestamp};
use serde_json::{Value, json};

use super::fake_osrm::FakeOsrm;
use super::shop::{ANA, DELI, HOME, KIM, LEE, MAX, OPS, Shop, Who, basket, deli};
use crate::{Served, eventually, id};

const ZOE: Who = Who(KIM.0, "zoe");

/// Returns the field `name` of each of `items`.
pub fn each(items: &Value, name: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

pub fn to_door(steps: f64) -> Value {
    let mut basket = basket("pm_card_visa");
    basket["dropoff"]["lat"] = (HOME.0 + steps / 1000.0).into();
    basket
}

impl Shop {
    async fn carry(&self, courier: Who<'_>, max_jobs: u8) {
        self.call(courier, "PUT /v1/courier/capacity", json!({ "max_jobs": max_jobs })).await.ok();
    }

    async fn deliver(&self, courier: Who<'_>, orders: &[&String]) {
        for verb in ["pickup", "deliver"] {
            for order in orders {
                self.act(courier, order, verb).await.ok();
            }
        }
    }

    /// Draws a pickup area of 300 m radius, some steps north of the deli, that couriers join
    /// without dwelling.
    pub async fn draw_area(&self, name: &str, steps: f64, queue_only: bool, serves: Option<f64>) {
        let circle = |steps: f64| Outline::Circle {
            lat: HOME.0 + steps / 1000.0,
            lng: HOME.1,
            radius_m: 300.0,
        };
        let policy =
            Policy::builder().dwell(std::time::Duration::ZERO).queue_only(queue_only).build();
        let area = Area::builder().area_id(id(name)).policy(policy).outline(circle(steps));
        let areas =
            PutAreas::builder().areas([area.maybe_serves(serves.map(circle)).build()]).build();
        self.server.client().await.call(areas).await.unwrap();
    }
}

#[tokio::test]
async fn an_order_waits_until_the_courier_should_leave_and_its_offer_says_why() {
    let shop = Shop::open("dispatch.mode = 'single'").await;
    for (courier, steps) in [(KIM, 2), (LEE, 4), (MAX, 6)] {
        shop.ping(courier, steps).await;
    }
    let (slow, quick) =
        (shop.cooking(to_door(-20.0), 30).await, shop.accepted("pm_card_visa").await);
    assert_eq!(each(&shop.offer(KIM).await["orders"], "order_id"), json!([quick]));
    let why = shop.rationales(&quick).await.pop().unwrap();
    assert_eq!(
        json!([
            why["mode"],
            each(&why["candidates"], "courier_id"),
            each(&why["candidates"], "travel_minutes")
        ]),
        json!(["single", ["kim", "lee", "max"], [0.95, 1.91, 2.86]])
    );
    assert_eq!(shop.rationales(&slow).await, [] as [Value; 0]);
    shop.answer_offer(KIM, "accept").await.ok();
    shop.act(DELI, &slow, "ready").await.ok();
    assert_eq!(shop.answer_offer(LEE, "decline").await.status, 204);
    shop.answer_offer(MAX, "accept").await.ok();
    assert_eq!(shop.get(ANA, &format!("/v1/orders/{slow}")).await["stops"], Value::Null);
    for (name, count) in [
        ("offers_total{mode=\"single\"}", 3.0),
        ("time_to_offer_seconds_count", 3.0),
        ("bundle_size_sum", 3.0),
        ("offer_answers_total{answer=\"accepted\"}", 2.0),
        ("offer_answers_total{answer=\"missed\"}", 1.0),
    ] {
        eventually(async || shop.metric(name).await == count).await;
    }
}

#[tokio::test]
async fn a_fresh_position_across_the_border_beats_a_stale_one_at_the_door() {
    let shop = Shop::open("dispatch.max_age_s = 10\nadmission.zone_resolution = 10").await;
    let event_ts = Timestamp::now().unix_ms() - 10_500;
    shop.call(
        KIM,
        "POST /v1/courier/ping",
        json!({ "lat": HOME.0, "lng": HOME.1, "event_ts": event_ts }),
    )
    .await
    .ok();
    let order = shop.accepted("pm_card_visa").await;
    eventually(async || {
        shop.ping(LEE, 12).await;
        shop.live_offer(LEE).await["stops"][0].is_object()
    })
    .await;
    assert_eq!(
        each(&shop.rationales(&order).await.pop().unwrap()["candidates"], "courier_id"),
        json!(["lee"])
    );
}

#[tokio::test]
async fn in_thin_supply_three_get_the_offer_and_the_first_to_accept_the_job() {
    let shop = Shop::open("").await;
    for (courier, steps) in [(KIM, 20), (LEE, 22), (MAX, 24), (ZOE, 25)] {
        shop.ping(courier, steps).await;
    }
    let unwanted = shop.accepted("pm_card_visa").await;
    shop.offer(MAX).await;
    shop.act(ANA, &unwanted, "cancel").await.ok();
    shop.assert_settled().await;

    let order = shop.accepted("pm_card_visa").await;
    let late = format!("POST /v1/courier/offers/{}/accept", shop.offer(KIM).await["offer_id"]);
    shop.answer_offer(LEE, "decline").await.ok();
    shop.answer_offer(MAX, "accept").await.ok();
    assert_eq!(shop.call(KIM, &late, Value::Null).await.refusal(), (409, "offer_ended"));
    let why = shop.rationales(&order).await.pop().unwrap();
    assert_eq!(each(&why["candidates"], "offered"), json!([true, true, true, false]));
    shop.deliver(MAX, &[&order]).await;
    shop.assert_settled().await;
}

#[tokio::test]
async fn a_pickup_in_or_served_by_an_area_goes_down_its_queue_and_then_to_others() {
    for (centre, serves) in [(0.0, None), (10.0, Some(0.0))] {
        let shop = Shop::open("").await;
        shop.draw_area("mall", centre, false, serves).await;
        shop.draw_area("rank", -6.0, true, None).await;
        for (courier, steps) in [(KIM, centre + 2.0), (LEE, centre), (ZOE, -6.0), (MAX, -12.0)] {
            shop.ping(courier, steps).await;
        }
        let order = shop.accepted("pm_card_visa").await;
        for (courier, verb) in [(KIM, "decline"), (LEE, "decline"), (MAX, "accept")] {
            shop.answer_offer(courier, verb).await.ok();
        }
        let mut why = shop.rationales(&order).await;
        why.retain(|rationale| rationale["mode"] != "recovered");
        assert_eq!(
            [each(&json!(why), "mode"), each(&json!(why), "area_id")],
            [json!(["queue", "queue", "batch"]), json!(["mall", "mall", null])]
        );
    }
}

#[tokio::test]
async fn orders_beyond_the_length_of_a_queue_go_to_others_in_good_time() {
    let shop = Shop::open("dispatch.thin_offers = 1").await;
    shop.draw_area("mall", 0.0, false, None).await;
    shop.ping(KIM, 0).await;
    shop.ping(LEE, 30).await;
    let (_, second) = (shop.cooking(to_door(5.0), 10).await, shop.cooking(to_door(5.0), 10).await);
    assert_eq!(each(&shop.offer(LEE).await["orders"], "order_id"), json!([second]));
    assert_eq!(shop.live_offer(KIM).await, Value::Null);
}

#[tokio::test]
async fn an_operators_choice_ends_a_live_offer_and_beats_nearer_couriers() {
    let shop = Shop::open("dispatch.offer_s = 600").await;
    for (courier, steps) in [(KIM, 0), (LEE, 1), (MAX, 9), (ZOE, 12)] {
        shop.ping(courier, steps).await;
    }
    let order = shop.accepted("pm_card_visa").await;
    let late = format!("POST /v1/courier/offers/{}/accept", shop.offer(KIM).await["offer_id"]);
    for courier in [MAX, ZOE] {
        shop.call(
            OPS,
            &format!("POST /v1/orders/{order}/reassign"),
            json!({ "courier_id": courier.1 }),
        )
        .await
        .ok();
        assert_eq!(shop.call(KIM, &late, Value::Null).await.refusal(), (409, "offer_ended"));
        shop.answer_offer(courier, "accept").await.ok();
    }
    assert_eq!(shop.rationales(&order).await.pop().unwrap()["mode"], "operator");
}

#[tokio::test]
async fn nothing_waits_for_long_on_a_courier_who_never_picks_up_and_an_operator_is_told() {
    let settings = "dispatch.mode = 'batch'\ndispatch.pickup_s = 0\ndispatch.dropoff_s = 0\ndispatch.speed_kmh = 1000\n\
                    dispatch.check_s = 0.2\nsaga.overdue_s = 1\nadmission.prep_minutes = 0\nadmission.slack_minutes = 0";
    let shop = Shop::open(settings).await;
    shop.ping(KIM, 0).await;
    let stuck = shop.cooking(to_door(0.0), 0).await;
    shop.answer_offer(KIM, "accept").await.ok();
    shop.ping(LEE, 5).await;
    shop.cooking(to_door(0.0), 0).await;
    shop.offer(LEE).await;
    shop.until(&stuck, "/alert", "overdue").await;
    shop.deliver(KIM, &[&stuck]).await;
    shop.until(&stuck, "/alert", Value::Null).await;
}

#[tokio::test]
async fn a_batch_is_bundled_stacked_and_followed_up_within_the_couriers_capacity() {
    let shop =
        Shop::open("dispatch.mode = 'batch'\ndispatch.lead_s = 3600\ndispatch.collect_s = 0\nadmission.slack_minutes = 30")
            .await;
    let mut next_door = deli();
    next_door["lat"] = (HOME.0 + 0.001).into();
    shop.call(OPS, "PUT /v1/restaurants/diner", next_door).await.ok();
    let mut from_diner = to_door(14.0);
    from_diner["restaurant_id"] = "diner".into();
    let (unwanted, far) =
        (shop.cooking(to_door(10.0), 0).await, shop.cooking(to_door(20.0), 0).await);
    let near = shop.cooking(from_diner, 0).await;
    shop.ping(KIM, 100).await;
    assert_eq!(
        shop.call(KIM, "PUT /v1/courier/capacity", json!({ "max_jobs": 0 })).await.status,
        422
    );
    shop.carry(KIM, 3).await;
    shop.ping(KIM, -3).await;
    let stops = shop.offer(KIM).await["stops"].take();
    assert_eq!(each(&stops, "order_id").as_array().unwrap()[3..], [&*unwanted, &*near, &*far]);

    // The offer is taken back, and that is not held against Kim.
    shop.act(ANA, &unwanted, "cancel").await.ok();
    eventually(async || !shop.offer(KIM).await.to_string().contains(&unwanted)).await;
    // The other two come free one after the other, and a round may fall between them.
    if shop.answer_offer(KIM, "accept").await.ok()["orders"][1].is_null() {
        shop.offer(KIM).await;
        shop.answer_offer(KIM, "accept").await.ok();
    }

    let stacked = shop.cooking(to_door(17.0), 0).await;
    let stops = shop.offer(KIM).await["stops"].take();
    assert_eq!(each(&stops, "order_id").as_array().unwrap()[3..], [&*near, &*stacked, &*far]);
    assert_eq!(
        each(&shop.answer_offer(KIM, "accept").await.ok()["orders"], "order_id"),
        json!([stacked])
    );

    for order in [&near, &stacked, &far] {
        shop.act(KIM, order, "pickup").await.ok();
    }
    // 23 steps are 11 minutes, and two doors on the way take 2 each.
    let eta = shop.get(ANA, &format!("/v1/orders/{far}")).await["position"]["eta"].take();
    let eta_ms =
        eta.as_str().unwrap().parse::<Timestamp>().unwrap().unix_ms() - Timestamp::now().unix_ms();
    assert!((14..15).contains(&(eta_ms / 60_000)), "{eta_ms}");
    let next = shop.cooking(to_door(-9.0), 0).await;
    shop.act(KIM, &near, "deliver").await.ok();
    assert_eq!(each(&shop.offer(KIM).await["stops"], "order_id"), json!([next, next]));
    shop.answer_offer(KIM, "accept").await.ok();
    assert_eq!(shop.rationales(&next).await.pop().unwrap()["mode"], "batch");
    shop.deliver(KIM, &[&stacked, &far, &next]).await;
    shop.assert_settled().await;
}

#[tokio::test]
async fn a_zone_with_its_own_figures_batches_under_pressure_and_stops_when_that_eases() {
    let zone = "zones = [{ name = 'centre', cells = ['851f0583fffffff'], dispatch.min_orders_per_km2 = 0.019 }]";
    let server = Served::configured("pings.position_ttl_s = 600");
    // The lease must be there when it is listed.
    let settings = format!("dispatch.lease_s = 60\n{zone}");
    let shop = Shop::prepare(server, &settings, 1).await.with_deli().await;
    let report = async || shop.get(OPS, "/v1/zones").await["zones"][0].clone();
    let changes =
        async |mode: &str| shop.metric(&format!("mode_changes_total{{mode=\"{mode}\"}}")).await;
    shop.ping(KIM, 0).await;
    for _ in 0..3 {
        shop.cooking(to_door(5.0), 60).await;
    }
    eventually(async || report().await["pending_orders"] == 3).await;
    assert_eq!(report().await["mode"], "single", "too few have been placed");
    shop.cooking(to_door(5.0), 60).await;
    eventually(async || report().await["mode"] == "batch").await;
    assert_eq!(shop.server.json("lease list")["items"][0]["name"], "zone:centre");

    for courier in [LEE, MAX, ZOE, Who(KIM.0, "ida")] {
        shop.ping(courier, 0).await;
    }
    eventually(async || report().await["idle_couriers"] == 5).await;
    assert_eq!(report().await["mode"], "batch", "4 for 5 is not below 0.8");
    shop.ping(Who(KIM.0, "bo"), 0).await;
    eventually(async || report().await["mode"] == "single").await;
    assert_eq!([changes("batch").await, changes("single").await], [1.0, 1.0]);
}

#[tokio::test]
async fn couriers_are_ranked_by_road_and_by_the_straight_line_while_osrm_is_slow() {
    let osrm = FakeOsrm::start().await;
    // A coordinator that lost its lease would start afresh, and count a second failure.
    let settings = "dispatch.mode = 'single'\ndispatch.osrm_s = 6\ndispatch.lease_s = 60";
    let shop = Shop::open(&format!("{}{settings}", osrm.settings)).await;
    for (courier, steps) in [(KIM, -1), (LEE, -2), (MAX, 6), (ZOE, 9)] {
        shop.ping(courier, steps).await;
    }
    // Not even a door on the island is left without a courier.
    let order = shop.cooking(to_door(-1.0), 0).await;
    shop.answer_offer(MAX, "accept").await.ok();
    let why = shop.rationales(&order).await.pop().unwrap();
    assert_eq!(
        json!([
            why["by_road"],
            each(&why["candidates"], "courier_id"),
            each(&why["candidates"], "travel_minutes")
        ]),
        json!([true, ["max", "zoe", "lee"], [2.0, 3.0, 7.33]])
    );

    osrm.is_stuck.send_replace(true);
    let order = shop.accepted("pm_card_visa").await;
    shop.offer(KIM).await;
    assert_eq!(shop.rationales(&order).await.pop().unwrap()["by_road"], false);
    assert_eq!(shop.metric("osrm_failures_total").await, 1.0);
}

#[tokio::test]
async fn by_default_a_zone_batches_and_says_so_if_no_courier_takes_a_bundle() {
    let shop = Shop::open("").await;
    shop.ping(KIM, 0).await;
    for _ in 0..2 {
        shop.cooking(to_door(5.0), 60).await;
    }
    eventually(async || shop.log().contains("the zone cannot bundle orders")).await;
    assert_eq!(shop.get(OPS, "/v1/zones").await["zones"][0]["mode"], "batch");
}
