//! Tokens, other people's orders, limits, and the OpenAPI document.

use std::time::Duration;

use futures_util::future::join_all;
use hexrank_orders::{Config, Role};
use serde_json::{Value, json};

use super::shop::{ANA, DELI, KIM, LEE, OPS, SECRET, Shop, Who};
use crate::{example, hexrank, id, run};

#[tokio::test]
async fn every_documented_route_is_served_and_keeps_strangers_from_an_order() {
    let shop = Shop::open("").await;
    let order = shop.on_its_way("pm_card_visa").await;
    let before = shop.until(&order, "/payment/status", "captured").await["version"].clone();
    let api = Shop::send(shop.request("GET /openapi.json")).await.ok();
    let text = api.to_string();
    for name in
        text.split("#/components/schemas/").skip(1).map(|rest| rest.split('"').next().unwrap())
    {
        assert!(api["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
    let manual = [
        include_str!("../../../docs/reference/order-api.md"),
        include_str!("../../../docs/reference/routing.md"),
    ]
    .concat();
    let strangers = [
        Who(Role::Customer, "ben"),
        Who(Role::Restaurant, "ana"),
        Who(Role::Customer, "deli"),
        LEE,
    ];
    for (path, methods) in api["paths"].as_object().unwrap() {
        assert!(manual.contains(path), "{path} is not in the manual");
        for (method, operation) in methods.as_object().unwrap() {
            let own = if path.starts_with("/v1/orders") {
                &order
            } else if path.contains("offers") {
                "1"
            } else if path.contains("customers") {
                "ana"
            } else {
                "deli"
            };
            let line = format!(
                "{} {}",
                method.to_uppercase(),
                path.replace("{id}", own).replace("{item_id}", "pie")
            );
            if operation["security"] == json!([]) {
                continue;
            }
            assert_eq!(
                Shop::send(shop.request(&line)).await.refusal(),
                (401, "unauthenticated"),
                "{line}"
            );
            if path.contains("{id}") && !line.starts_with("GET /v1/restaurants") {
                let body = match path.rsplit('/').next().unwrap() {
                    name @ ("closed" | "available") => json!({ name: true }),
                    "menu" => json!({ "menu": [] }),
                    "hours" => json!({ "hours": "24/7" }),
                    _ if method == "put" => super::shop::deli(),
                    _ => Value::Null,
                };
                for stranger in strangers {
                    let answer = shop.call(stranger, &line, body.clone()).await;
                    assert!(
                        [403, 404].contains(&answer.status),
                        "{line} for {}: {answer:?}",
                        stranger.1
                    );
                }
            }
        }
    }
    assert_eq!(shop.get(OPS, &format!("/v1/orders/{order}")).await["version"], before);
    for stranger in strangers {
        assert_eq!(shop.get(stranger, "/v1/orders").await["orders"], json!([]));
    }
    let shown = async |who| {
        let order = shop.get(who, &format!("/v1/orders/{order}")).await;
        ["dropoff", "payment", "position"].map(|name| !order[name].is_null())
    };
    assert_eq!(
        [shown(ANA).await, shown(DELI).await, shown(KIM).await],
        [[true; 3], [false; 3], [true, false, false]]
    );
    for (who, verb) in
        [(ANA, "accept"), (ANA, "deliver"), (DELI, "cancel"), (KIM, "refund"), (KIM, "reassign")]
    {
        assert_eq!(shop.act(who, &order, verb).await.status, 403, "{verb}");
    }
}

#[tokio::test]
async fn only_a_live_token_signed_with_the_secret_will_do() {
    let shop = Shop::open("auth.leeway_s = 0").await;
    let made = hexrank()
        .args(["orders", "token", "--role", "customer", "--subject", "ana"])
        .env("HEXRANK_JWT_SECRET", SECRET)
        .output();
    let status = async |token: &str| {
        Shop::send(shop.request("GET /v1/orders").bearer_auth(token)).await.status
    };
    assert_eq!(status(str::from_utf8(&made.unwrap().stdout).unwrap().trim()).await, 200);

    let token = |secret, life_s| {
        hexrank_orders::token(secret, Role::Customer, id("ana"), Duration::from_secs(life_s))
            .unwrap()
    };
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", OPS.token().split('.').nth(1).unwrap());
    assert_eq!(
        [status(&token("another secret, also 32 bytes long", 60)).await, status(&unsigned).await],
        [401; 2]
    );

    let order = shop.place("pm_card_visa").await;
    shop.until(&order, "/state", "awaiting_restaurant").await;
    let brief = token(SECRET, 5);
    let stream = shop
        .request(&format!("GET /v1/orders/{order}/track"))
        .bearer_auth(&brief)
        .send()
        .await
        .unwrap();
    assert!(stream.text().await.unwrap().contains("awaiting_restaurant"), "it ends with its token");
    crate::eventually(async || status(&brief).await == 401).await;
}

#[tokio::test]
async fn bodies_rates_and_streams_are_limited() {
    let shop =
        Shop::open("limits.requests_per_s = 1\nlimits.burst = 10\nlimits.streams_per_caller = 2")
            .await;
    assert_eq!(
        shop.call(OPS, "PUT /v1/restaurants/big", json!({ "name": "n".repeat(1 << 20) }))
            .await
            .refusal(),
        (413, "too_large")
    );
    let answers = join_all((0..40).map(|_| shop.call(ANA, "GET /v1/orders", Value::Null))).await;
    assert!(answers.iter().any(|answer| answer.refusal() == (429, "rate_limited")
        && answer.headers.contains_key("retry-after")));

    let streams = [
        shop.listen(DELI, "/v1/orders/stream", None).await,
        shop.listen(DELI, "/v1/orders/stream", None).await,
    ];
    assert_eq!(shop.call(DELI, "GET /v1/orders/stream", Value::Null).await.status, 429);
    drop(streams);
    crate::eventually(async || {
        shop.request("GET /v1/orders/stream")
            .bearer_auth(DELI.token())
            .send()
            .await
            .unwrap()
            .status()
            == 200
    })
    .await;
}

#[test]
fn a_wrong_setting_stops_the_start_and_the_example_is_sound() {
    assert!(Config::from_toml(&std::fs::read_to_string(example("orders.toml")).unwrap()).is_ok());
    for (text, cause) in [
        ("[saga]\nstep = 1", "line 2: unknown field `step`"),
        ("saga.step_s = 0", "saga.step_s must be"),
        ("auth.jwks_url = 'x'", "auth.jwks_url is not"),
        ("admission.fees.jpy.fee_minor = 1", "must be three capitals"),
        ("webhooks = ['x']", "number 1 is not"),
        ("dispatch.single_below = 2", "dispatch.single_below must be from 0 to 1.2"),
        ("zones = [{ name = 'a', cells = ['x'] }]", "line 1: \"x\" is not an H3 cell"),
        (
            "zones = [{ name = 'a', cells = ['861f05837ffffff', '871f05831ffffff'] }]",
            "lies within 861f05837ffffff",
        ),
        (
            "dispatch.batch_from = 2\nzones = [{ name = 'a', cells = ['861f05837ffffff'], dispatch.single_below = 5 }]",
            "zone \"a\": dispatch.single_below must be from 0 to 2",
        ),
    ] {
        assert!(
            Config::from_toml(text).is_err_and(|error| error.to_string().contains(cause)),
            "{text}"
        );
    }
    run(&["orders", "serve", "--listen", "127.0.0.1:0"], "")
        .assert_failed_with("set HEXRANK_JWT_SECRET");
}

#[tokio::test]
async fn it_works_in_the_fleet_that_it_is_given_and_outlives_sighup() {
    let mut shop = Shop::prepare(crate::Served::start(), "", 1).await;
    shop.server.json("fleet create north");
    shop.fleet = "north";
    let shop = shop.with_deli().await;
    let process = rustix::process::Pid::from_child(&shop.instances[0].process);
    rustix::process::kill_process(process, rustix::process::Signal::HUP).unwrap();
    crate::eventually(async || shop.log().contains("reloaded")).await;

    shop.on_its_way("pm_card_visa").await;
    let jobs = |fleet| {
        shop.server.json(&format!("job list --fleet {fleet}"))["items"].as_array().unwrap().len()
    };
    assert_eq!([jobs("north"), jobs("default")], [1, 0]);
    assert_eq!(shop.server.json("fleet show default")["couriers"], 0);
}
