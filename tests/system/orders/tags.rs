//! Who may deliver, how fast each courier is, and their place in a queue.

use serde_json::{Value, json};

use super::dispatch::each;
use super::shop::{KIM, LEE, MAX, OPS, Shop, Who, deli};

impl Shop {
    pub async fn ping_tagged(&self, courier: Who<'_>, steps: i32, tags: &[&str]) {
        self.ping(courier, steps).await;
        let path = format!("/v1/couriers/{}", courier.1);
        assert_eq!(
            self.server.request("PATCH", &path, &[], &json!({ "tags": tags }).to_string()).0,
            200
        );
    }
}

#[tokio::test]
async fn only_couriers_with_the_tags_of_the_restaurant_or_else_of_the_zone_get_an_order() {
    let zone = |setting| {
        format!(
            "dispatch.courier_tags = ['x']\nzones = [{{ name = 'a', cells = ['831f05fffffffff'], {setting} = ['food'] }}]"
        )
    };
    for settings in [
        "dispatch.courier_tags = ['food']".to_owned(),
        zone("courier_tags"),
        zone("dispatch.courier_tags"),
    ] {
        let shop = Shop::open(&settings).await;
        // They are so far off that an order goes to all who may have it.
        shop.ping_tagged(KIM, 20, &["rides"]).await;
        shop.ping_tagged(LEE, 22, &["food", "bike"]).await;
        shop.ping_tagged(MAX, 24, &["wine"]).await;
        let order = shop.accepted("pm_card_visa").await;
        shop.offer(LEE).await;
        assert_eq!(
            each(&shop.rationales(&order).await.pop().unwrap()["candidates"], "courier_id"),
            json!(["lee"])
        );
        assert_eq!(
            shop.post(OPS, &order, "reassign", json!({ "courier_id": "kim" })).await.refusal(),
            (409, "missing_tags")
        );

        let mut wine_shop = deli();
        wine_shop["courier_tags"] = json!(["wine"]);
        shop.call(OPS, "PUT /v1/restaurants/deli", wine_shop).await.ok();
        let wine = shop.accepted("pm_card_visa").await;
        assert_eq!(each(&shop.offer(MAX).await["orders"], "order_id"), json!([wine]));
        assert_eq!(shop.live_offer(KIM).await, Value::Null);
    }
}

#[tokio::test]
async fn a_queue_passes_over_those_without_the_tags_and_each_member_sees_their_place() {
    let shop = Shop::open("dispatch.courier_tags = ['food']").await;
    shop.draw_area("mall", 0.0, false, None).await;
    assert_eq!(shop.call(KIM, "GET /v1/courier/place", Value::Null).await.status, 404);
    shop.ping_tagged(KIM, 0, &["rides"]).await;
    shop.ping_tagged(LEE, 1, &["food"]).await;
    shop.ping(MAX, 30).await;
    let place = async |courier| {
        let place = shop.get(courier, "/v1/courier/place").await;
        json!([place["area_id"], place["position"], place["queue_length"], place["why_not"]])
    };
    assert_eq!(
        [place(LEE).await, place(MAX).await],
        [json!(["mall", 2, 2, null]), json!([null, null, null, "outside"])]
    );
    shop.accepted("pm_card_visa").await;
    shop.answer_offer(LEE, "accept").await.ok();
    assert_eq!(place(KIM).await, json!(["mall", 1, 1, null]));
}

#[tokio::test]
async fn a_courier_travels_at_the_speed_of_their_tag() {
    let shop = Shop::open("dispatch.vehicles = [{ tag = 'car', speed_kmh = 42 }]").await;
    shop.ping_tagged(KIM, 4, &["bike"]).await;
    shop.ping_tagged(LEE, 6, &["car"]).await;
    let order = shop.accepted("pm_card_visa").await;
    shop.offer(LEE).await;
    assert_eq!(
        each(&shop.rationales(&order).await.pop().unwrap()["candidates"], "travel_minutes"),
        json!([0.95, 1.91])
    );
}
