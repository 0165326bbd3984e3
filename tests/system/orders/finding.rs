//! How an operator finds orders, and the commands that act on them.

use serde_json::{Value, json};

use super::dispatch::{each, to_door};
use super::shop::{ANA, DELI, KIM, LEE, OPS, Shop, Who, basket, deli};
use crate::Served;

#[tokio::test]
async fn orders_are_found_by_party_time_and_lateness_across_databases() {
    // An order for next door is promised at once, and any other in a minute or more.
    let settings = "admission.prep_minutes = 0\nadmission.slack_minutes = 0";
    let shop = Shop::prepare(Served::start(), settings, 3).await.with_deli().await;
    shop.call(OPS, "PUT /v1/restaurants/diner", deli()).await.ok();
    let (late, punctual) =
        (shop.picked_up(to_door(0.0)).await, shop.cooking(to_door(25.0), 0).await);
    shop.act(KIM, &late, "deliver").await.ok();
    shop.answer_offer(KIM, "accept").await.ok();
    let mut others = Vec::new();
    for number in 0..6 {
        let mut basket = to_door(if number == 0 { 0.0 } else { 25.0 });
        basket["restaurant_id"] = "diner".into();
        others.insert(
            0,
            shop.try_place(Who(ANA.0, &format!("customer_{number}")), basket).await.ok(),
        );
    }
    let (other, placed_at) =
        (|at: usize| &others[at]["order_id"], others[2]["created_at"].as_str().unwrap());
    for (query, expected) in [
        ("customer_id=ana".to_owned(), json!([punctual, late])),
        ("restaurant_id=diner&limit=4".to_owned(), json!([other(0), other(1), other(2), other(3)])),
        ("courier_id=kim&open=true".to_owned(), json!([punctual])),
        ("customer_id=ana&restaurant_id=diner".to_owned(), json!([])),
        (format!("since={placed_at}"), json!([other(0), other(1), other(2)])),
        (format!("until={placed_at}&restaurant_id=diner"), json!([other(3), other(4), other(5)])),
        ("late=true".to_owned(), json!([other(5), late])),
        ("late=true&state=delivered".to_owned(), json!([late])),
        ("customer_id=%27%20OR%201=1--".to_owned(), json!([])),
    ] {
        assert_eq!(
            each(&shop.get(OPS, &format!("/v1/orders?{query}")).await["orders"], "order_id"),
            expected,
            "{query}"
        );
    }
    assert_eq!(
        [
            shop.view(OPS, &late).await["late_minutes"].take(),
            shop.view(OPS, &punctual).await["late_minutes"].take()
        ],
        [1, 0]
    );
    for (who, query) in
        [(DELI, "customer_id=ana"), (ANA, "customer_id=customer_1"), (DELI, "late=true")]
    {
        assert_eq!(
            shop.call(who, &format!("GET /v1/orders?{query}"), Value::Null).await.status,
            403
        );
    }
}

#[tokio::test]
async fn the_commands_find_reassign_refund_and_cancel() {
    let shop = Shop::open("").await;
    let order = shop.picked_up(basket("pm_card_visa")).await;
    shop.until(&order, "/payment/status", "captured").await;
    let orders = |line: &str| shop.shell(&format!("hexrank orders {line}"));
    let found = orders("find --customer ana --courier kim --open").out;
    assert!(found.contains(&order) && found.contains("picked_up"), "{found}");
    assert_eq!(orders("find --late").out.trim(), "no orders");

    shop.ping(LEE, 0).await;
    assert!(orders(&format!("reassign {order} --courier lee")).succeeded);
    shop.answer_offer(LEE, "accept").await.ok();
    orders(&format!("refund {order}")).assert_failed_with("--amount-minor");
    for _ in 0..2 {
        assert!(
            orders(&format!(
                "refund {order} --amount-minor 700 --reason cold --idempotency-key once"
            ))
            .succeeded
        );
    }
    shop.until(&order, "/payment/refunded_minor", 700).await;
    assert_eq!(
        orders(&format!("cancel {order} --json")).lines()[0]["reason"],
        "operator_cancelled"
    );
    shop.assert_settled().await;
    assert_eq!(
        orders(&format!("show {order} --json")).lines()[0]["payment"]["refunded_minor"],
        9000
    );
    orders(&format!("refund {order} --all"))
        .assert_failed_with("only 0 has been taken and not refunded");
}
