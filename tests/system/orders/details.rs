//! What an order carries besides its dishes, who sees it, and what a restaurant can change.

use hexrank_client::Timestamp;
use serde_json::{Value, json};

use super::shop::{ANA, DELI, HOME, KIM, OPS, Shop, basket, deli};
use crate::eventually;

pub fn menu_with_options() -> Value {
    let option = |id: &str, price: u32| json!({ "option_id": id, "name": id.to_uppercase(), "price_minor": price });
    let mut menu = deli()["menu"].take();
    menu[0]["option_groups"] = json!([
        { "name": "Size", "min": 1, "max": 1, "options": [option("small", 0), option("large", 1000)] },
        { "name": "Extras", "max": 2, "options": [option("bread", 200), option("cream", 300), option("egg", 400)] },
    ]);
    menu
}

/// Each of its personal texts has the word `secret`.
pub fn personal_basket() -> Value {
    let mut basket = basket("pm_card_visa");
    basket["dropoff"]["address"] = "1 secret Street\n2100 København Ø".into();
    basket["dropoff"]["instructions"] = "The secret door code is 12".into();
    basket["items"][0]["note"] = "A secret allergy".into();
    (basket["note"], basket["tip_minor"]) = ("A secret birthday".into(), 500.into());
    (basket["metadata"], basket["requires_pin"]) = (json!({ "cart": ["secret", 7] }), true.into());
    basket
}

fn minutes_between(earlier: &Value, later: &Value) -> f64 {
    let [from, to] =
        [earlier, later].map(|time| time.as_str().unwrap().parse::<Timestamp>().unwrap());
    (to.unix_ms() - from.unix_ms()) as f64 / 60_000.0
}

#[tokio::test]
async fn each_party_sees_only_the_details_that_it_needs() {
    let shop = Shop::open("").await;
    shop.ping(KIM, 0).await;
    let (given, order) = (personal_basket(), shop.cooking(personal_basket(), 0).await);
    let offer = shop.offer(KIM).await;
    assert!(offer["orders"][0]["tip_minor"] == 500 && !offer.to_string().contains("secret"));
    shop.answer_offer(KIM, "accept").await.ok();
    let fields = [
        "/dropoff/address",
        "/dropoff/instructions",
        "/note",
        "/items/0/note",
        "/tip_minor",
        "/metadata",
    ];
    for (who, shown, total_minor) in [
        (ANA, "yyyyyy", 9500),
        (OPS, "yyyyyy", 9500),
        (DELI, "--yy--", 9000),
        (KIM, "yy--y-", 9500),
    ] {
        let view = shop.view(who, &order).await;
        for (field, shown) in fields.iter().zip(shown.chars()) {
            let found = view.pointer(field).filter(|value| !value.is_null());
            assert_eq!(
                found,
                given.pointer(field).filter(|_| shown == 'y'),
                "{field} for {}",
                who.1
            );
        }
        assert_eq!(
            (&view["total_minor"], view["pin"].is_string()),
            (&json!(total_minor), who.1 == "ana")
        );
    }
    shop.act(ANA, &order, "cancel").await.ok();
    assert!(!shop.view(KIM, &order).await.to_string().contains("secret"));

    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    for (pointer, value) in [
        ("/note", json!("n".repeat(1001))),
        ("/dropoff/address", json!("a\0b")),
        ("/items/0/note", json!("\u{1b}[2J")),
        ("/tip_minor", json!(-1)),
        ("/tip_minor", json!(i64::MAX)),
        ("/metadata", json!("text")),
        ("/metadata/cart", json!("m".repeat(4096))),
        ("/metadata/cart", deep),
    ] {
        let mut wrong = personal_basket();
        *wrong.pointer_mut(pointer).unwrap() = value;
        assert_eq!(shop.try_place(ANA, wrong).await.refusal(), (422, "invalid"), "{pointer}");
    }
    let mut with_nul = personal_basket();
    with_nul["metadata"] = json!({ "a\0": "b\0" });
    let placed = shop.try_place(ANA, with_nul.clone()).await.ok();
    assert_eq!(
        shop.view(ANA, placed["order_id"].as_str().unwrap()).await["metadata"],
        with_nul["metadata"]
    );
}

#[tokio::test]
async fn options_are_checked_priced_and_frozen() {
    let shop = Shop::open("").await;
    let put_menu = async |menu| {
        shop.call(DELI, "PUT /v1/restaurants/deli/menu", json!({ "menu": menu })).await
    };
    let mut menu = menu_with_options();
    menu[0]["option_groups"][1]["options"][2]["available"] = false.into();
    put_menu(menu).await.ok();
    let choose = async |chosen: &[(&str, u32)]| {
        let mut basket = basket("pm_card_visa");
        let options =
            chosen.iter().map(|(id, price)| json!({ "option_id": id, "price_minor": price }));
        basket["items"][0]["options"] = options.collect();
        shop.try_place(ANA, basket).await
    };
    for (chosen, refusal) in [
        (&[][..], (409, "wrong_options")),
        (&[("small", 0), ("large", 1000)], (409, "wrong_options")),
        (&[("large", 900)], (409, "price_changed")),
        (&[("small", 0), ("egg", 400)], (409, "sold_out")),
        (&[("small", 0), ("ham", 0)], (409, "not_on_menu")),
        (&[("small", 0), ("bread", 200), ("bread", 200)], (422, "invalid")),
    ] {
        assert_eq!(choose(chosen).await.refusal(), refusal, "{chosen:?}");
    }
    let placed = choose(&[("bread", 200), ("large", 1000)]).await.ok();
    assert_eq!(placed["total_minor"], 2 * (4500 + 1000 + 200));

    for (pointer, value) in [
        ("/0/min", json!(2)),
        ("/0/max", json!(0)),
        ("/1/options/0/option_id", json!("small")),
        ("/1/options/0/price_minor", json!(-1)),
    ] {
        let mut wrong = menu_with_options();
        *wrong[0]["option_groups"].pointer_mut(pointer).unwrap() = value;
        assert_eq!(put_menu(wrong).await.refusal(), (422, "invalid"), "{pointer}");
    }
    put_menu(deli()["menu"].take()).await.ok();
    assert_eq!(
        shop.view(DELI, placed["order_id"].as_str().unwrap()).await["items"][0]["options"],
        json!([
            { "option_id": "large", "group": "Size", "name": "LARGE", "price_minor": 1000 },
            { "option_id": "bread", "group": "Extras", "name": "BREAD", "price_minor": 200 },
        ])
    );
}

#[tokio::test]
async fn a_restaurant_edits_its_menu_and_hours_until_an_operator_retires_it() {
    let shop = Shop::open("").await;
    let found = async |words: &str| {
        let path = format!("/v1/restaurants?q={words}&lat={}&lng={}", HOME.0, HOME.1);
        shop.get(ANA, &path).await["restaurants"].as_array().unwrap().len()
    };
    let mut menu = shop.get(DELI, "/v1/restaurants/deli/menu").await;
    menu["menu"][1]["name"] = "Rhubarb crumble".into();
    shop.call(DELI, "PUT /v1/restaurants/deli/menu", menu.clone()).await.ok();
    assert_eq!([found("rhubarb").await, found("apple").await], [1, 0]);
    menu["currency"] = "EUR".into();
    assert_eq!(shop.call(DELI, "PUT /v1/restaurants/deli/menu", menu).await.status, 422);

    let put_hours = async |body| shop.call(DELI, "PUT /v1/restaurants/deli/hours", body).await;
    for wrong in
        [json!({}), json!({ "hours": "off" }), json!({ "hours": "soon", "time_zone": "UTC" })]
    {
        assert_eq!(put_hours(wrong).await.status, 422);
    }
    assert_eq!(put_hours(json!({ "hours": "off", "time_zone": "UTC" })).await.ok()["open"], false);
    assert_eq!(put_hours(json!({ "hours": "24/7" })).await.ok()["open"], true);

    let order = shop.accepted("pm_card_visa").await;
    let retire =
        async |who| shop.call(who, "DELETE /v1/restaurants/deli", Value::Null).await.status;
    assert_eq!([retire(DELI).await, retire(OPS).await, retire(OPS).await], [403, 204, 204]);
    assert_eq!(found("").await, 0);
    assert_eq!(shop.try_place(ANA, basket("pm_card_visa")).await.status, 404);
    assert_eq!(put_hours(json!({ "hours": "24/7" })).await.status, 404);
    shop.act(DELI, &order, "ready").await.ok();
    shop.call(OPS, "PUT /v1/restaurants/deli", deli()).await.ok();
    assert_eq!(found("").await, 1);
}

#[tokio::test]
async fn the_promise_the_stream_and_the_courier_follow_a_kitchen_that_runs_late() {
    let shop = Shop::open("").await;
    shop.ping(KIM, 0).await;
    let order = shop.accepted("pm_card_visa").await;
    shop.answer_offer(KIM, "accept").await.ok();
    let first = shop.view(ANA, &order).await;
    let mut events = shop
        .listen(ANA, &format!("/v1/orders/{order}/track"), Some(&first["version"].to_string()))
        .await;
    let revise = async |minutes: u32| {
        shop.post(DELI, &order, "accept", json!({ "prep_minutes": minutes })).await
    };

    let later = revise(8).await.ok();
    assert_eq!(
        ["ready_at", "promised_at"].map(|name| minutes_between(&first[name], &later[name])),
        [8.0; 2]
    );
    assert_eq!(later["courier_id"], "kim", "the courier can wait that long");
    let (_, event) = events.next().await.unwrap();
    assert_eq!(
        [&event["ready_at"], &event["promised_at"]],
        [&later["ready_at"], &later["promised_at"]]
    );
    assert_eq!(
        [revise(8).await.ok(), shop.act(DELI, &order, "accept").await.ok()],
        [later.clone(), later]
    );

    let much_later = revise(40).await.ok();
    assert_eq!(much_later["courier_id"], Value::Null);
    assert_eq!(minutes_between(&much_later["ready_at"], &much_later["deadline"]), 15.0);
    eventually(async || shop.server.json("courier show kim")["jobs"] == json!([])).await;
    assert_eq!(shop.live_offer(KIM).await, Value::Null);
    assert_eq!(revise(0).await.ok()["promised_at"], first["promised_at"]);
    shop.answer_offer(KIM, "accept").await.ok();
    shop.act(DELI, &order, "ready").await.ok();
    assert_eq!(revise(5).await.refusal(), (409, "wrong_state"));

    let slow = shop.view(ANA, &shop.cooking(basket("pm_card_visa"), 90).await).await;
    assert!(minutes_between(&slow["ready_at"], &slow["promised_at"]) > 4.0, "{slow}");
}
