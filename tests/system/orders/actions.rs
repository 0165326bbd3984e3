//! Every action on an order, by every party, in every state.

use hexrank_orders::Role;
use serde_json::{Value, json};

use super::shop::{ANA, DELI, KIM, LEE, OPS, Shop, Who};

/// An order is `assigned` while it is being prepared and has a courier, and `given_back` when its
/// courier has given it up after pickup.
const STAGES: [&str; 9] = [
    "created",
    "sent",
    "preparing",
    "assigned",
    "ready",
    "picked_up",
    "given_back",
    "delivered",
    "cancelled",
];

/// What an action gives in each stage: a refusal's status, `=` if it succeeds and changes nothing,
/// or else the stage that follows. A party that is not listed for an action has the wrong role.
const TABLE: &str = "
    action        party  created   sent      preparing assigned  ready     picked_up  given_back delivered cancelled
    accept        deli   409       preparing =         =         =         =          =          =         409
    reject        deli   409       cancelled cancelled cancelled cancelled 409        409        409       =
    ready         deli   409       409       waiting   ready     =         =          =          =         409
    pickup        kim    404       404       404       picked_up picked_up =          409        409       409
    deliver       kim    404       404       404       409       409       delivered  409        =         409
    give-back     kim    404       404       404       preparing waiting   given_back =          409       409
    cancel        ana    cancelled cancelled cancelled cancelled cancelled 409        409        409       =
    cancel        ops    cancelled cancelled cancelled cancelled cancelled cancelled  cancelled  409       =
    deliver       ops    409       409       409       409       409       delivered  delivered  =         409
    reassign      ops    409       409       =         preparing waiting   unassigned unassigned 409       409
    refund        ops    409       409       409       409       409       refunded   refunded   refunded  409
    retry-payment ops    409       409       409       409       409       409        409        409       409
    dismiss-alert ops    =         =         =         =         =         =          picked_up  =         =";

const PARTIES: [Who; 4] = [ANA, DELI, KIM, OPS];
const STRANGERS: [Who; 5] = [
    Who(Role::Customer, "ben"),
    Who(Role::Restaurant, "diner"),
    LEE,
    Who(Role::Shipper, "depot"),
    Who(Role::Metrics, "prometheus"),
];

async fn order_in(shop: &Shop, stage: &str) -> String {
    let steps: &[(Who, &str)] = match stage {
        "created" => return shop.place("pm_card_requires_action").await,
        "sent" => {
            let order = shop.place("pm_card_visa").await;
            shop.until(&order, "/state", "awaiting_restaurant").await;
            return order;
        }
        "preparing" => return shop.accepted("pm_card_visa").await,
        "assigned" => &[],
        "ready" => &[(DELI, "ready")],
        "picked_up" => &[(KIM, "pickup")],
        "given_back" => &[(KIM, "pickup"), (KIM, "give-back")],
        "delivered" => &[(KIM, "pickup"), (KIM, "deliver")],
        _ => &[(ANA, "cancel")],
    };
    shop.ping(KIM, 0).await;
    let order = shop.accepted("pm_card_visa").await;
    shop.answer_offer(KIM, "accept").await.ok();
    for (who, verb) in steps {
        shop.act(*who, &order, verb).await.ok();
    }
    if steps.iter().any(|(_, verb)| *verb == "pickup") {
        shop.until(&order, "/payment/status", "captured").await;
    }
    order
}

async fn stage_of(shop: &Shop, order: &str) -> String {
    let order = shop.get(OPS, &format!("/v1/orders/{order}")).await;
    let has_courier = order["courier_id"] == "kim";
    let stage = match (order["state"].as_str().unwrap(), has_courier) {
        ("cancelled", _) => "cancelled",
        _ if order["payment"]["refunds"] != json!([]) => "refunded",
        ("awaiting_restaurant", _) => "sent",
        ("preparing", true) => "assigned",
        ("ready", false) => "waiting",
        ("picked_up", false) => "unassigned",
        ("picked_up", true) if order["alert"] == "courier_lost" => "given_back",
        (state, _) => state,
    };
    let needs_a_person = ["given_back", "unassigned"].contains(&stage);
    assert!(stage == "refunded" || needs_a_person == order["alert"].is_string(), "{order}");
    stage.to_owned()
}

async fn end(shop: &Shop, order: &str) {
    shop.act(OPS, order, "cancel").await;
    shop.assert_settled().await;
}

#[tokio::test]
async fn every_action_by_every_party_in_every_state_gives_what_the_table_says() {
    let shop = Shop::open("payments.check_pending_s = 600\ndispatch.offer_s = 600").await;
    let rows =
        Vec::from_iter(TABLE.trim().lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert_eq!(rows[0][2..], STAGES);
    let mut actions = Vec::from_iter(rows[1..].iter().map(|row| row[0]));
    actions.sort_unstable();
    actions.dedup();
    let api = Shop::send(shop.request("GET /openapi.json")).await.ok();
    let routes = api["paths"].as_object().unwrap().iter();
    let mut served = Vec::from_iter(routes.filter_map(|(path, methods)| {
        path.strip_prefix("/v1/orders/{id}/").filter(|_| methods["post"] != Value::Null)
    }));
    served.sort_unstable();
    assert_eq!(actions, served);

    let party = |name| PARTIES.into_iter().find(|party| party.1 == name).unwrap();
    for (column, stage) in (2..).zip(STAGES) {
        let mut order = order_in(&shop, stage).await;
        for (action, who) in actions
            .iter()
            .flat_map(|action| PARTIES.iter().chain(&STRANGERS).map(move |who| (action, *who)))
        {
            let own_row =
                rows[1..].iter().find(|row| row[0] == *action && party(row[1]).0 == who.0);
            let expected = match own_row {
                None => "403",
                Some(row) if row[1] == who.1 => row[column],
                Some(_) => "404",
            };
            let status = shop.act(who, &order, action).await.status;
            let next = stage_of(&shop, &order).await;
            let found = match status {
                200 if next == stage => "=".to_owned(),
                200 => next.clone(),
                _ => status.to_string(),
            };
            assert_eq!(found, expected, "{action} by {} when {stage}", who.1);
            if next != stage {
                assert_eq!(status, 200, "a refused {action} by {} changed the order", who.1);
                end(&shop, &order).await;
                order = order_in(&shop, stage).await;
            }
        }
        end(&shop, &order).await;
    }
}

#[tokio::test]
async fn a_courier_who_has_given_an_order_back_delivers_it_only_if_it_is_assigned_again() {
    let shop = Shop::open("").await;
    let order = order_in(&shop, "given_back").await;
    shop.act(OPS, &order, "dismiss-alert").await.ok();
    assert_eq!(shop.act(KIM, &order, "deliver").await.refusal(), (409, "wrong_state"));
    let reassign = format!("POST /v1/orders/{order}/reassign");
    shop.call(OPS, &reassign, json!({ "courier_id": "kim" })).await.ok();
    shop.answer_offer(KIM, "accept").await.ok();
    assert_eq!(shop.act(KIM, &order, "deliver").await.ok()["state"], "delivered");
}
