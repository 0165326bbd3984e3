//! Shops that share one service are kept apart.

use serde_json::{Value, json};

use super::routing::{DEPOT, day, parcel};
use super::shop::{Answer, Shop};

/// Makes a call with a token that the command line has made for a shop.
async fn call(api: &Shop, shop: &str, line: &str, body: Value) -> Answer {
    let made =
        api.shell(&format!("hexrank orders token --role shipper --subject app --shop {shop}"));
    Shop::send(api.request(line).bearer_auth(made.out.trim()).body(body.to_string())).await
}

fn listed(page: &Value) -> Vec<Value> {
    let shipments = page["shipments"].as_array().unwrap().iter();
    shipments.map(|shipment| json!([shipment["shop"], shipment["order_id"]])).collect()
}

#[tokio::test]
async fn a_shop_has_its_own_order_ids_and_reaches_only_its_own_shipments() {
    let api = Shop::routing("").await;
    api.route("plain", "mug", 1).await;
    for (shop, order_id, sku) in
        [("north", "1001", "kettle"), ("south", "1001", "mug"), ("north", "1002", "mug")]
    {
        let decided = call(&api, shop, "POST /v1/shipments", parcel(order_id, sku, 1)).await.ok();
        assert_eq!(
            json!([decided["shop"], decided["goods"][0]["sku"], decided["differs_in"]]),
            json!([shop, sku, null])
        );
    }
    for (method, action) in
        [("GET", ""), ("POST", "/confirm"), ("POST", "/cancel"), ("POST", "/delivered")]
    {
        for (order_id, query, status) in
            [("1002", "", 404), ("plain", "", 404), ("1002", "?shop=north", 403)]
        {
            let line = format!("{method} /v1/shipments/{order_id}{action}{query}");
            let answer = call(&api, "south", &line, json!({ "delivered_on": day(0) })).await;
            assert_eq!(answer.status, status, "{line}");
        }
    }
    for (line, body) in [
        ("POST /v1/routing/stock/mug", json!({ "warehouse_id": "newark", "on_hand": 0 })),
        ("POST /v1/routing/bookings", json!({ "bookings": [] })),
    ] {
        assert_eq!(call(&api, "south", line, body).await.status, 403, "{line}");
    }
    let own = call(&api, "south", "GET /v1/shipments", Value::Null).await.ok();
    assert_eq!(listed(&own), [json!(["south", "1001"])]);
    call(&api, "south", "POST /v1/shipments/1001/cancel", Value::Null).await.ok();

    // A warehouse reaches them all.
    assert_eq!(api.ship("1002", "confirm").await.ok()["shop"], "north");
    assert_eq!(api.ship("1001", "confirm").await.refusal(), (409, "ambiguous_id"));
    assert_eq!(api.ship("1001", "confirm?shop=north").await.ok()["status"], "confirmed");
    assert!(api.shell("hexrank routing show 1001 --shop south").out.contains("cancelled"));
    let first = api.get(DEPOT, "/v1/shipments?limit=3").await;
    let rest =
        api.get(DEPOT, &format!("/v1/shipments?after={}", first["next"].as_str().unwrap())).await;
    assert_eq!(
        json!([listed(&first), listed(&rest), rest["next"]]),
        json!([[["north", "1002"], ["south", "1001"], ["north", "1001"]], [[null, "plain"]], null])
    );
    assert_eq!(listed(&api.get(DEPOT, "/v1/shipments?shop=north").await).len(), 2);
    assert_eq!(api.call(DEPOT, "GET /v1/shipments?after=x", Value::Null).await.status, 422);
}
