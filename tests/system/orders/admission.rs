//! The caps on open orders.

use futures_util::future::join_all;
use hexrank_orders::Role;
use rustix::process::Signal;
use serde_json::json;

use super::shop::{ANA, HOME, KIM, LEE, OPS, Shop, Who, basket, deli};
use crate::eventually;

#[tokio::test]
async fn as_a_restaurant_fills_its_quote_rises_and_at_its_cap_it_refuses() {
    let shop = Shop::open("").await;
    let mut small = deli();
    small["max_open_orders"] = 5.into();
    shop.call(OPS, "PUT /v1/restaurants/deli", small).await.ok();
    let quote = async || {
        let hit = &shop.get(ANA, &format!("/v1/restaurants?lat={}&lng={}", HOME.0, HOME.1)).await["restaurants"]
            [0];
        json!([hit["busy"], hit["quoted_minutes"], hit["delivery_fee_minor"]])
    };
    eventually(async || quote().await == json!([false, 25, 0])).await;
    let mut orders = Vec::new();
    for _ in 0..4 {
        orders.push(shop.place("pm_card_visa").await);
    }
    eventually(async || quote().await == json!([true, 37, 180])).await;
    let mut thrifty = basket("pm_card_visa");
    thrifty["delivery_fee_minor"] = 0.into();
    assert_eq!(shop.try_place(ANA, thrifty).await.refusal(), (409, "fee_changed"));

    let rush = join_all((0..10).map(|_| shop.try_place(ANA, basket("pm_card_visa")))).await;
    let (taken, refused): (Vec<_>, Vec<_>) = rush.iter().partition(|answer| answer.status == 201);
    assert_eq!(
        (taken.len(), &taken[0].json["total_minor"], shop.count("orders").await),
        (1, &json!(9180), 5)
    );
    assert!(refused.iter().all(|answer| answer.refusal() == (409, "no_capacity")
        && answer.headers.contains_key("retry-after")));
    shop.act(ANA, &orders[0], "cancel").await.ok();
    eventually(async || shop.try_place(ANA, basket("pm_card_visa")).await.status == 201).await;
}

#[tokio::test]
async fn a_zones_cap_follows_its_couriers_and_never_falls_below_the_floor() {
    let shop = Shop::open("admission.zone_floor = 1\nadmission.orders_per_courier = 1.5").await;
    shop.place("pm_card_visa").await;
    assert!(
        shop.try_place(ANA, basket("pm_card_visa")).await.json["detail"]
            .as_str()
            .unwrap()
            .contains("neighbourhood")
    );
    shop.ping(KIM, 0).await;
    shop.ping(LEE, 0).await;
    eventually(async || shop.try_place(ANA, basket("pm_card_visa")).await.status == 201).await;
    shop.place("pm_card_visa").await;
    assert_eq!(shop.try_place(ANA, basket("pm_card_visa")).await.refusal(), (409, "no_capacity"));
}

#[tokio::test]
async fn without_the_state_server_nothing_is_placed_and_browsing_goes_on() {
    let mut shop = Shop::open("").await;
    assert_eq!(Shop::send(shop.request("GET /readyz")).await.status, 200);
    shop.server.stop(Signal::KILL);
    let refused = shop.try_place(ANA, basket("pm_card_visa")).await;
    assert!(
        refused.refusal() == (503, "unavailable") && refused.headers.contains_key("retry-after")
    );
    assert_eq!(
        (Shop::send(shop.request("GET /readyz")).await.status, shop.count("orders").await),
        (503, 0)
    );
    assert_eq!(shop.get(ANA, "/v1/restaurants/deli").await["busy"], true);
}

#[tokio::test]
async fn holds_are_made_to_agree_with_the_database() {
    let shop = Shop::open("admission.reconcile_s = 0.1").await;
    let order = shop.accepted("pm_card_visa").await;
    let (own, stray) = (format!("order:{order}:"), format!("order:ord_{}:0", "0".repeat(30)));
    for line in [
        format!("hold release {own}0"),
        format!("hold place {stray} restaurant:deli=1"),
        format!("hold confirm {stray}"),
    ] {
        shop.server.json(&line);
    }
    let holds = || {
        shop.server.json("hold list")["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hold| hold["hold_id"].clone())
            .collect::<Vec<_>>()
    };
    eventually(async || holds() == [json!(format!("{own}1"))]).await;
    shop.act(ANA, &order, "cancel").await.ok();
    shop.assert_settled().await;
}

#[tokio::test]
async fn a_busy_fee_rises_in_steps_that_can_be_charged() {
    let shop = Shop::open("admission.busy_fee_minor = 1250").await;
    let mut restaurant = deli();
    (restaurant["max_open_orders"], restaurant["currency"]) = (3.into(), "MGA".into());
    shop.call(OPS, "PUT /v1/restaurants/deli", restaurant).await.ok();
    for fee in [0, 0, 400] {
        assert_eq!(
            shop.try_place(ANA, basket("pm_card_visa")).await.ok()["delivery_fee_minor"],
            fee
        );
    }
}

#[tokio::test]
async fn a_fee_comes_from_the_zone_and_the_currency_before_the_general_setting() {
    let shop = Shop::open(
        "admission.fee_minor = 1\nadmission.fees.JPY.fee_minor = 2\n\
         zones = [{ name = 'city', cells = ['831f05fffffffff'], admission = { fee_minor = 3, fees.JPY.fee_minor = 4 } }]",
    )
    .await;
    for (lat, currency, fee) in
        [(40.0, "DKK", 1), (40.0, "jpy", 2), (HOME.0, "DKK", 3), (HOME.0, "JPY", 4)]
    {
        let (mut restaurant, mut wanted) = (deli(), basket("pm_card_visa"));
        (restaurant["lat"], restaurant["currency"]) = (lat.into(), currency.into());
        wanted["dropoff"]["lat"] = lat.into();
        shop.call(OPS, "PUT /v1/restaurants/deli", restaurant).await.ok();
        assert_eq!(shop.try_place(ANA, wanted).await.ok()["delivery_fee_minor"], fee);
    }
}

#[tokio::test]
async fn a_customer_may_have_only_so_many_unpaid_and_open_orders() {
    let settings = "admission.max_unpaid_per_customer = 3\nadmission.max_open_per_customer = 5\n\
                    payments.check_pending_s = 600";
    let shop = Shop::open(settings).await;
    let (mut paid, ben) = (Vec::new(), Who(Role::Customer, "ben"));
    for _ in 0..5 {
        paid.push(shop.accepted("pm_card_visa").await);
    }
    assert_eq!(
        shop.try_place(ANA, basket("pm_card_visa")).await.refusal(),
        (409, "too_many_orders")
    );

    let unpaid = (0..20).map(|_| shop.try_place(ben, basket("pm_card_requires_action")));
    let answers = join_all(unpaid).await;
    let refused = answers.iter().filter(|answer| answer.refusal() == (409, "too_many_orders"));
    assert_eq!(refused.count(), 17);

    shop.act(ANA, &paid[0], "cancel").await.ok();
    shop.place("pm_card_visa").await;
}
