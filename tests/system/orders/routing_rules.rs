//! The routing's rule sets and overrides.

use serde_json::{Value, json};

use super::routing::{DEPOT, chosen, network, parcel};
use super::shop::{OPS, Shop};
use crate::eventually;
use crate::formats::includes;

fn no_post(class: &str) -> Value {
    json!({ "rule_id": "no-post", "class": class, "scope": { "categories": ["kitchen"], "carriers": ["post"] }, "effect": "forbid" })
}

fn terms(override_id: &str, effect: &str, shadow: bool) -> Value {
    json!({
        "override_id": override_id, "author": "ops", "reason": "a strike", "scope": { "carriers": ["post"] },
        "effect": effect, "expires_at": "2099-01-01T00:00:00Z", "shadow": shadow,
    })
}

#[tokio::test]
async fn a_rule_set_is_replayed_and_then_reaches_every_instance() {
    let mut shop = Shop::routing("").await;
    shop.add_instance();
    for (order_id, sku) in [("a", "mug"), ("b", "knife"), ("c", "mug")] {
        shop.route(order_id, sku, 1).await;
    }
    for rules in [json!([no_post("cost")]), json!([])] {
        shop.call(OPS, "POST /v1/routing/rules", json!({ "rules": rules })).await.ok();
    }
    let replay = shop.call(OPS, "POST /v1/routing/rules/1/replay", json!({})).await.ok();
    let expected = json!({ "decisions": 3, "changed": 2, "shipping_change_minor": 2 * (605 - 470), "on_time_after": 1.0 });
    assert!(includes(&replay, &expected), "{replay}");
    assert_eq!(chosen(&shop.route("d", "mug", 1).await), "post@newark");

    shop.call(OPS, "POST /v1/routing/rules/1/activate", Value::Null).await.ok();
    shop.current = 0;
    let mut order_id = String::new();
    eventually(async || {
        order_id = rand::random::<u64>().to_string();
        chosen(&shop.route(&order_id, "mug", 1).await) == "ground@newark"
    })
    .await;
    let logged = shop.get(DEPOT, &format!("/v1/shipments/{order_id}")).await;
    assert_eq!(
        (&logged["rules_version"], &logged["options"][8]["removed_by"]),
        (&json!(1), &json!("no-post"))
    );

    shop.call(OPS, "POST /v1/routing/rules/2/activate", Value::Null).await.ok();
    assert_eq!(chosen(&shop.route("e", "mug", 1).await), "post@newark");
    assert_eq!(shop.call(OPS, "POST /v1/routing/rules/3/activate", Value::Null).await.status, 404);
}

#[tokio::test]
async fn a_malformed_rule_set_is_refused_whole_by_rule_and_cause() {
    let shop = Shop::routing("").await;
    for (field, value, cause) in [
        ("scope", json!({ "carriers": ["pots"] }), "the network has no carrier \"pots\""),
        ("scope", json!({ "carrier": ["post"] }), "unknown field `carrier`"),
        ("effect", json!("allow"), "a safety rule can only forbid"),
        ("class", json!("override"), "overrides are added on their own"),
        ("rule_id", json!("no-post"), "that of an earlier rule"),
        ("from", json!("soon"), "from"),
    ] {
        let mut wrong = no_post("safety");
        wrong["rule_id"] = "other".into();
        wrong[field] = value;
        let answer = shop
            .call(OPS, "POST /v1/routing/rules", json!({ "rules": [no_post("cost"), wrong] }))
            .await;
        let detail = answer.json["detail"].as_str().unwrap();
        assert!(
            answer.status == 422 && detail.contains("rules[1]") && detail.contains(cause),
            "{answer:?}"
        );
    }
    let twice = r#"echo '{"rules": [], "rules": []}' | hexrank routing rules add -"#;
    shop.shell(twice).assert_failed_with("duplicate field `rules`");
    assert_eq!(shop.get(OPS, "/v1/routing/rules").await["latest"], 0);
}

#[tokio::test]
async fn an_override_shows_its_cost_in_shadow_or_in_force_and_never_beats_safety() {
    let shop = Shop::routing("").await;
    let add = async |terms| shop.call(OPS, "POST /v1/routing/overrides", terms).await;
    for (field, value) in [
        ("author", json!(" ")),
        ("reason", json!("")),
        ("scope", json!({})),
        ("expires_at", json!("2020-01-01T00:00:00Z")),
    ] {
        let mut wrong = terms("wrong", "forbid", false);
        wrong[field] = value;
        assert!(add(wrong).await.json["detail"].as_str().unwrap().contains(field));
    }
    add(terms("trial", "forbid", true)).await.ok();
    assert_eq!(chosen(&shop.route("a", "mug", 1).await), "post@newark");
    add(terms("strike", "forbid", false)).await.ok();
    for order_id in ["b", "c"] {
        assert_eq!(chosen(&shop.route(order_id, "mug", 1).await), "ground@newark");
    }
    let listed = shop.get(OPS, "/v1/routing/report").await["overrides"].take();
    let expected = json!([
        { "override_id": "strike", "decisions_changed": 2, "cost_minor": 270, "created_by": "ops" },
        { "override_id": "trial", "decisions_changed": 1, "cost_minor": 135, "shadow": true },
    ]);
    assert!(includes(&listed, &expected), "{listed}");
    assert_eq!(shop.metric("routing_overrides").await, 2.0);
    shop.call(OPS, "POST /v1/routing/overrides/strike/end", Value::Null).await.ok();
    assert_eq!(chosen(&shop.route("d", "mug", 1).await), "post@newark");

    shop.call(OPS, "POST /v1/routing/rules", json!({ "rules": [no_post("safety")] })).await.ok();
    shop.call(OPS, "POST /v1/routing/rules/1/activate", Value::Null).await.ok();
    let rename_category = async |name: &str| {
        let mut renamed = network();
        for product in renamed["products"].as_array_mut().unwrap() {
            product["category"] = name.into();
        }
        shop.call(OPS, "PUT /v1/routing/network", renamed).await
    };
    let refused = rename_category("cookware").await;
    assert!(refused.json["detail"].as_str().unwrap().contains("the safety rule \"no-post\""));
    // The rule holds for its category in another case too.
    rename_category("Kitchen").await.ok();
    add(terms("anyway", "allow", false)).await.ok();
    for sku in ["mug", "battery"] {
        assert_eq!(
            chosen(&shop.call(DEPOT, "POST /v1/shipments", parcel(sku, sku, 1)).await.ok()),
            "ground@newark"
        );
    }
}
