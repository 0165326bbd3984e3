//! Searching for restaurants, their menus, and importing them.

use serde_json::json;

use super::shop::{ANA, DELI, HOME, OPS, Shop, deli};
use crate::{Ran, eventually, example, run};

async fn names(shop: &Shop, words: &str) -> Vec<String> {
    let request = shop
        .request("GET /v1/restaurants")
        .query(&[("lat", HOME.0), ("lng", HOME.1)])
        .query(&[("q", words)]);
    let found = Shop::send(request.bearer_auth(ANA.token())).await.ok();
    found["restaurants"]
        .as_array()
        .unwrap()
        .iter()
        .map(|restaurant| restaurant["name"].as_str().unwrap().to_owned())
        .collect()
}

fn import(shop: &Shop, file: &str, flags: &str, input: &str) -> Ran {
    let fixed = ["orders", "import", file, "--json", "--database", &shop.databases[0]];
    run(&Vec::from_iter(fixed.into_iter().chain(flags.split_whitespace())), input)
}

#[tokio::test]
async fn a_few_words_find_what_is_serving_and_in_range_whatever_the_case_accents_or_one_typo() {
    let shop = Shop::open("").await;
    for (name, more) in [
        ("Café Nørrebro", json!({ "lat": 55.69, "cuisine": "coffee_shop;sandwich" })),
        ("Soup Kitchen", json!({ "lat": 55.70 })),
        ("Far Soup", json!({ "lat": 55.72 })),
        ("Wide Soup", json!({ "lat": 56.1, "delivery_radius_m": 50_000 })),
        ("Never Soup", json!({ "hours": "24/7 off", "time_zone": "Europe/Copenhagen" })),
    ] {
        let mut restaurant = deli();
        (restaurant["name"], restaurant["menu"]) = (name.into(), json!([]));
        restaurant.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        shop.call(OPS, &format!("PUT /v1/restaurants/{name}"), restaurant).await.ok();
    }
    for words in [
        "cafe norrebro",
        "CAFÉ",
        "cafe\u{301}",
        "nørebro",
        "norerbro",
        "nørr",
        "sandwhich",
        "café \" (",
    ] {
        assert_eq!(names(&shop, words).await, ["Café Nørrebro"], "{words}");
    }
    assert_eq!(names(&shop, "soup").await, ["Soup Kitchen", "Wide Soup", "Deli"]);
    assert_eq!(names(&shop, "").await, ["Deli", "Café Nørrebro", "Soup Kitchen", "Wide Soup"]);
    for words in ["nrrebr", "cafe soup", "name:deli OR *", "deli'; DROP TABLE restaurants; --"] {
        assert_eq!(names(&shop, words).await, [""; 0], "{words}");
    }
    let page = shop
        .get(ANA, &format!("/v1/restaurants?lat={}&lng={}&limit=1&after=2", HOME.0, HOME.1))
        .await;
    assert_eq!(
        (&page["restaurants"][0]["name"], &page["next"]),
        (&json!("Soup Kitchen"), &json!(3))
    );
}

#[tokio::test]
async fn closed_and_sold_out_show_at_once_and_change_the_menus_etag() {
    let mut shop = Shop::open("").await;
    shop.start_instance();
    let menu = async |etag: &str| {
        Shop::send(
            shop.request("GET /v1/restaurants/deli/menu")
                .bearer_auth(ANA.token())
                .header("if-none-match", etag),
        )
        .await
    };
    let etag = menu("\"none\"").await.headers["etag"].to_str().unwrap().to_owned();
    assert_eq!(
        [menu(&etag).await.status, menu(&format!("\"a\", W/{etag}")).await.status],
        [304; 2]
    );
    shop.call(DELI, "PUT /v1/restaurants/deli/menu/pie/available", json!({ "available": false }))
        .await
        .ok();
    assert_eq!(menu(&etag).await.ok()["menu"][1]["available"], false);

    assert_eq!(names(&shop, "deli").await, ["Deli"]);
    shop.call(DELI, "PUT /v1/restaurants/deli/closed", json!({ "closed": true })).await.ok();
    assert_eq!(names(&shop, "deli").await, [""; 0]);
    assert_eq!(shop.call(OPS, "PUT /v1/restaurants/deli", deli()).await.ok()["closed"], true);
    shop.current = 1;
    eventually(async || names(&shop, "deli").await.is_empty()).await;
}

#[tokio::test]
async fn a_wrong_restaurant_is_refused_with_the_cause() {
    let shop = Shop::open("").await;
    for (name, value, cause) in [
        ("hours", json!("9-17 weekdays"), "OpenStreetMap's syntax"),
        ("hours", json!("09:00-17:00"), "hours need a time_zone"),
        ("time_zone", json!("Mars/Olympus"), "time_zone must be"),
        ("currency", json!("kroner"), "three letters"),
        ("lat", json!(122.4), "swapped"),
        (
            "menu",
            json!([{ "item_id": 1, "name": "x", "price_minor": -1 }]),
            "item \"1\": price_minor",
        ),
        ("radius", json!(1), "unknown field `radius`"),
    ] {
        let mut wrong = deli();
        wrong[name] = value;
        let refused = shop.call(OPS, "PUT /v1/restaurants/deli", wrong).await;
        assert!(
            refused.status == 422 && refused.json["detail"].as_str().unwrap().contains(cause),
            "{refused:?}"
        );
    }
}

#[tokio::test]
async fn an_import_is_all_or_nothing_and_can_be_repeated() {
    let shop = Shop::open("").await;
    let lines = std::fs::read_to_string(example("restaurants.jsonl")).unwrap();
    let spoilt = format!("{lines}{{\"name\":\"Nowhere\"}}\n");
    import(&shop, "-", "", &spoilt)
        .assert_failed_with("standard input: line 4: missing field `lat` (nothing was imported");
    assert_eq!(shop.count("restaurants").await, 1);
    let report = |created: u8, unchanged: u8, skipped: u8| {
        [json!({ "created": created, "replaced": 0, "unchanged": unchanged, "skipped": skipped })]
    };
    assert_eq!(import(&shop, "-", "--skip-invalid", &spoilt).lines(), report(3, 0, 1));
    assert_eq!(
        import(&shop, "-", "", &format!("\u{feff}{}", lines.replace('\n', "\r\n\r\n"))).lines(),
        report(0, 3, 0)
    );
    eventually(async || names(&shop, "margherita").await == ["Pizzeria Søren"]).await;
}

#[tokio::test]
async fn an_import_without_dishes_keeps_a_menu_if_told_to_and_otherwise_says_that_it_is_emptied() {
    let shop = Shop::open("").await;
    let file = format!("restaurant_id,name,lat,lng\ndeli,New Deli,{},{}\n", HOME.0, HOME.1);
    let import = |flags| import(&shop, "-", &format!("--delivery-radius-m 3000 {flags}"), &file);

    import("--keep-menus --currency EUR").assert_failed_with("line 2: the currency changes");
    assert_eq!(import("--keep-menus --currency dkk").err, "");
    eventually(async || names(&shop, "tomato").await == ["New Deli"]).await;
    assert_eq!(shop.get(ANA, "/v1/restaurants/deli/menu").await["menu"], deli()["menu"]);

    assert!(import("--currency DKK").err.contains("has no dishes for them: 1"));
    eventually(async || names(&shop, "tomato").await.is_empty()).await;
}

#[tokio::test]
async fn a_restaurant_imports_the_same_from_a_spreadsheet_a_data_frame_and_a_map() {
    let (shop, flags) =
        (Shop::open("").await, "--currency DKK --time-zone UTC --delivery-radius-m 900");
    let clean = r#"{"restaurant_id":"7","name":"Søren","lat":55.676,"lng":12.5,"max_open_orders":5,"menu":[{"item_id":"1","name":"Soup","price_minor":900}]}"#;
    assert_eq!(import(&shop, "-", flags, clean).lines()[0]["created"], 1);
    let menu = r#"[{"item_id":1,"name":"Soup","price_minor":900.0,"available":null}]"#;
    let of_frame = format!(
        r#""restaurant_id":7.0,"name":"Søren","cuisine":NaN,"hours":"","max_open_orders":5.0,"menu":{menu}"#
    );
    let point = r#""geometry":{"type":"Point","coordinates":[12.5,55.676]}"#;
    let in_a_cell = menu.replace('"', "\"\"");
    for text in [
        format!(
            "Restaurants\r\n;Restaurant ID;Name;Latitude;Longitude;Max open orders;Cuisine;Menu\r\n0;7;Søren;55,676;12,5;5,0;NULL;\"{in_a_cell}\"\r\n"
        ),
        format!("{{\"index\":0,{of_frame},\"lat\":\"55.676\",\"lon\":12.5}}"),
        format!("[\n{{{of_frame},\n\"lat\":55.676,\"lng\":12.5}}\n]"),
        format!(
            "{{\n\"type\":\"FeatureCollection\",\"features\":[\n{{\"type\":\"Feature\",\"properties\":{{{of_frame}}},{point}}}\n]}}"
        ),
    ] {
        let ran = import(&shop, "-", flags, &text);
        assert!(
            ran.lines()[0]["unchanged"] == 1 && !ran.err.contains("ignored"),
            "{text}\n{}",
            ran.err
        );
    }

    import(&shop, "-", flags, "name;lat;lng;delivery_radius_m\nDeli;55,6;12,5;5.000")
        .assert_failed_with("is ambiguous");
    let with =
        |field: &str| import(&shop, "-", flags, &clean.replacen('{', &format!("{{{field},"), 1));
    with(r#""opening_hour":"Mo off""#).assert_failed_with("did you mean hours?");
    with(r#""delivery_radius_km":3"#).assert_failed_with("did you mean delivery_radius_m?");
    let ran = with(r#""phone":"1","hours":"17:00+""#);
    assert!(
        ran.succeeded
            && ran.err.contains("ignored: \"phone\"")
            && ran.err.contains("line 1: in its hours, an open end")
    );
    eventually(async || {
        shop.call(OPS, "GET /v1/restaurants/7", json!({})).await.json["warnings"][0].is_string()
    })
    .await;
}

#[tokio::test]
#[ignore = "it needs the public data in HEXRANK_TEST_DATA"]
async fn the_restaurants_of_copenhagen_load_and_are_found() {
    let data = std::env::var("HEXRANK_TEST_DATA").unwrap();
    let shop = Shop::open("").await;
    let flags =
        "--currency DKK --time-zone Europe/Copenhagen --delivery-radius-m 6000 --skip-invalid";
    let imported = import(&shop, &format!("{data}/restaurants/copenhagen.jsonl"), flags, "");
    println!("{}{}", imported.err, imported.out);
    let count = |name: &str| imported.lines()[0][name].as_u64().unwrap();
    assert!(count("created") >= 760 && count("created") + count("skipped") == 777);
    // These two have no hours, and so are always open.
    eventually(async || names(&shop, "SILBERBAUER bistró").await == ["Silberbauers Bistro"]).await;
    assert_eq!(names(&shop, "shirzda").await, ["Shirzad Persisk Restaurant"]);
}
