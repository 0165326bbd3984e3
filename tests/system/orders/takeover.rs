//! Coordinators that die, stall and change mode.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::SeqCst;

use hexrank_client::{AcquireLease, EventKind, Id, ListEvents, Millis, Reason, ReleaseLease};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::fake_osrm::FakeOsrm;
use super::shop::{ANA, HOME, KIM, LEE, OPS, Shop, Who, basket};
use crate::{eventually, id};

const COURIERS: usize = 6;
const MAX_JOBS: usize = 3;
const WAVES: usize = 4;
const WAVE_LEN: usize = 25;

#[tokio::test]
async fn an_owner_that_is_paused_past_its_lease_can_assign_nothing() {
    let osrm = FakeOsrm::start().await;
    let shop = Shop::open(&format!("{}dispatch.osrm_s = 30", osrm.settings)).await;
    osrm.is_stuck.send_replace(true);
    shop.ping(KIM, 1).await;
    let (order, client) = (shop.accepted("pm_card_visa").await, shop.server.client().await);
    eventually(async || osrm.requests.load(SeqCst) > 0).await;
    let signal =
        |signal| kill_process(Pid::from_child(&shop.instances[0].process), signal).unwrap();
    signal(Signal::STOP);

    let (name, mut token) = (id("zone:861f05837ffffff"), 0);
    eventually(async || {
        let seize =
            AcquireLease::builder().name(&name).holder(id("rival")).ttl(Millis::from_secs(600));
        client.call(seize.build()).await.map(|lease| token = lease.token).is_ok()
    })
    .await;
    osrm.is_stuck.send_replace(false);
    signal(Signal::CONT);
    // The state server must refuse the old owner's renewal, its offer and its release.
    let name_of_count = "hexrank_refusals_total{code=\"lease_lost\"}";
    let is_counted = || shop.server.request("GET", "/metrics", &[], "").2.contains(name_of_count);
    eventually(async || is_counted() && shop.server.metric(name_of_count) >= 3.0).await;
    assert_eq!(shop.live_offer(KIM).await, Value::Null);

    client.call(ReleaseLease::builder().name(name).token(token).build()).await.unwrap();
    shop.answer_offer(KIM, "accept").await.ok();
    assert!(shop.rationales(&order).await.pop().unwrap()["lease_token"].as_u64() > Some(token));
}

#[tokio::test]
async fn offers_that_passed_the_guard_and_were_never_recorded_are_found_on_the_server() {
    let mut shop = Shop::open("").await;
    let (wanted, unwanted) =
        (shop.accepted("pm_card_visa").await, shop.accepted("pm_card_visa").await);
    shop.act(ANA, &unwanted, "cancel").await.ok();
    eventually(async || shop.count(&format!("steps WHERE order_id = '{unwanted}'")).await == 0)
        .await;
    shop.instances.clear();
    for (courier, order) in [("kim", &wanted), ("lee", &unwanted)] {
        shop.server.json(&format!("ping {courier} {} {}", HOME.0, HOME.1));
        let offer = shop.server.json(&format!("offer make {courier} --job {order}"));
        shop.server.json(&format!("offer accept {}", offer["offer_id"]));
    }
    shop.start_instance();
    shop.until(&wanted, "/courier_id", "kim").await;
    assert_eq!(shop.rationales(&wanted).await[0]["mode"], "recovered");
    for verb in ["pickup", "deliver"] {
        shop.act(KIM, &wanted, verb).await.ok();
    }
    shop.assert_settled().await;
}

#[tokio::test]
async fn an_order_gets_a_new_courier_from_a_state_server_that_has_lost_everything() {
    let mut shop =
        Shop::open("dispatch.offer_again_s = 0.01\ndispatch.check_s = 0.2\nsaga.step_s = 2").await;
    shop.ping(KIM, 0).await;
    let order = shop.accepted("pm_card_visa").await;
    for verb in ["decline", "decline", "accept"] {
        shop.answer_offer(KIM, verb).await.ok();
    }
    shop.instances.clear();
    shop.server.stop(Signal::KILL);
    std::fs::remove_dir_all(shop.server.data()).unwrap();
    shop.server.resume().unwrap();
    shop.server_address = shop.server.listen.clone();
    shop.start_instance();
    eventually(async || {
        shop.get(OPS, &format!("/v1/orders/{order}/events"))
            .await
            .to_string()
            .contains("The state server has no offer")
    })
    .await;
    shop.ping(LEE, 0).await;
    shop.answer_offer(LEE, "accept").await.ok();
}

/// Has each courier take their next action, through either instance. Returns how many orders they
/// delivered.
async fn work(shop: &mut Shop, random: &mut StdRng) -> usize {
    let mut delivered = 0;
    for name in (0..COURIERS).map(|number| format!("courier_{number}")) {
        let courier = Who(KIM.0, &name);
        shop.current = random.random_range(0..2);
        shop.ping(courier, random.random_range(-9..9)).await;
        if let Some(offer_id) = shop.live_offer(courier).await["offer_id"].as_u64() {
            let verb = if random.random_bool(0.8) { "accept" } else { "decline" };
            shop.call(courier, &format!("POST /v1/courier/offers/{offer_id}/{verb}"), Value::Null)
                .await;
        } else if let [.., order] =
            &shop.get(courier, "/v1/orders?open=true").await["orders"].as_array().unwrap()[..]
        {
            let verb = match order["state"].as_str() {
                Some("picked_up") => "deliver",
                _ if random.random_bool(0.1) => "give-back",
                _ => "pickup",
            };
            shop.act(courier, order["order_id"].as_str().unwrap(), verb).await.ok();
            delivered += usize::from(verb == "deliver");
        }
    }
    delivered
}

#[tokio::test]
async fn with_coordinators_killed_and_modes_flipping_no_job_or_courier_is_given_twice() {
    let settings = "dispatch.min_orders_per_km2 = 0.1\ndispatch.offer_again_s = 0.2\ndispatch.thin_s = 120\nsaga.step_s = 2";
    let (mut shop, mut random) = (Shop::open(settings).await, StdRng::seed_from_u64(1));
    shop.start_instance();
    work(&mut shop, &mut random).await;
    for number in 0..COURIERS {
        shop.server.json(&format!("courier max-jobs courier_{number} {MAX_JOBS}"));
    }
    let (mut orders, mut delivered, mut kills) = (Vec::new(), 0, 0);
    for wave in 1..=WAVES {
        for _ in 0..WAVE_LEN {
            let mut basket = basket("pm_card_visa");
            basket["dropoff"]["lat"] = (HOME.0 + random.random_range(-0.02..0.02)).into();
            orders.push(shop.cooking(basket, 0).await);
        }
        eventually(async || {
            delivered += work(&mut shop, &mut random).await;
            // Only a coordinator makes offers.
            if kills < wave && shop.metric("time_to_offer_seconds_count").await > 0.0 {
                shop.instances.remove(shop.current);
                shop.start_instance();
                kills += 1;
            }
            delivered == orders.len()
        })
        .await;
    }
    shop.assert_settled().await;

    let log =
        shop.server.client().await.call(ListEvents::builder().limit(10_000).build()).await.unwrap();
    assert_eq!((log.missed, log.events.last().unwrap().seq), (0, log.event_seq));
    let (mut holders, mut finishers) = (HashMap::<Id, Id>::new(), HashMap::new());
    for event in log.events {
        let courier = || event.courier_id.clone().unwrap();
        for job in &event.jobs {
            match (event.kind, event.reason) {
                (EventKind::Offer, Reason::Accepted) => {
                    assert!(
                        holders.insert(job.clone(), courier()).is_none()
                            && !finishers.contains_key(job)
                    );
                    assert!(
                        holders.values().filter(|holder| **holder == courier()).count() <= MAX_JOBS
                    );
                }
                (EventKind::Job, reason) => {
                    assert_eq!(holders.remove(job), Some(courier()));
                    finishers
                        .extend((reason == Reason::Completed).then(|| (job.clone(), courier())));
                }
                _ => {}
            }
        }
    }
    let (mut modes, mut tokens, mut largest) = (Vec::new(), HashSet::new(), 0);
    for order in &orders {
        let found = shop.get(OPS, &format!("/v1/orders/{order}")).await;
        assert_eq!(
            json!([found["state"], found["courier_id"]]),
            json!(["delivered", finishers[&id(order)]])
        );
        let why = shop.rationales(order).await;
        assert!(!why.is_empty());
        for why in why.iter().filter(|rationale| rationale["mode"] != "recovered") {
            modes.push(why["mode"].clone());
            tokens.insert(why["lease_token"].as_u64());
            largest = largest.max(why["stops"].as_array().unwrap().len() / 2);
        }
    }
    modes.dedup();
    println!(
        "{kills} kills, {} owners, {} runs of one mode, bundles of {largest}",
        tokens.len(),
        modes.len()
    );
    assert!(kills == WAVES && tokens.len() > WAVES && modes.len() > WAVES && largest > 1);
}
