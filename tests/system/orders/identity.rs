//! Tokens from an identity provider, the change of a secret, and the role for metrics.

use std::time::Duration;

use hexrank_client::Timestamp;
use hexrank_orders::Role;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::shop::{ANA, PREVIOUS_SECRET, Shop, Who, basket};
use crate::counterparts::Counterpart;
use crate::{eventually, id};

async fn status(shop: &Shop, token: &str) -> u16 {
    Shop::send(shop.request("GET /v1/orders").bearer_auth(token)).await.status
}

#[tokio::test]
#[ignore = "it needs oauth2-mock-server"]
async fn an_openid_providers_tokens_work_through_rotation_and_downtime() {
    let issuer = Counterpart::node(&["issuer.js"]);
    let url = issuer.next().as_str().unwrap().to_owned();
    let first_key = issuer.ask("add_key", json!("RS256"));
    let mut shop = Shop::open(&format!(
        "auth.jwks_url = '{url}/jwks'\nauth.issuer = '{url}'\nauth.audience = 'orders'\n\
         auth.role_claim = 'realm.roles'\nauth.refresh_s = 600"
    ))
    .await;
    let sign = |issuer: &Counterpart, kid: &Value, changes: Value| {
        let mut claims = json!({
            "sub": "x".repeat(200), "aud": ["account", "orders"], "realm": { "roles": ["customer"] },
            "nbf": Timestamp::now().unix_ms() / 1000 + 2,
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        issuer.ask("sign", json!({ "kid": kid, "claims": claims })).as_str().unwrap().to_owned()
    };
    let token = sign(&issuer, &first_key, json!({}));
    let place = shop.request("POST /v1/orders").bearer_auth(&token).header("idempotency-key", "1");
    let order = Shop::send(place.body(basket("pm_card_visa").to_string())).await.ok();
    assert!(order["customer_id"].as_str().unwrap().starts_with("sha256:"));

    let mut refused = Vec::new();
    for (changes, cause) in [
        (json!({ "iss": "https://other.example" }), "iss is not auth.issuer"),
        (json!({ "aud": "account" }), "aud does not have auth.audience"),
        (json!({ "realm": null, "role": "operator" }), "names no role"),
        (json!({ "exp": 1 }), "has expired"),
    ] {
        refused.push((sign(&issuer, &first_key, changes), cause));
    }
    let stranger = Counterpart::node(&["issuer.js"]);
    stranger.next();
    let strangers_key = stranger.ask("add_key", json!("RS256"));
    refused.push((sign(&stranger, &strangers_key, json!({ "iss": url })), "no key at"));
    for (token, cause) in &refused {
        assert_eq!(status(&shop, token).await, 401, "{cause}");
        eventually(async || shop.log().contains(cause)).await;
        assert!(token.split('.').all(|part| !shop.log().contains(part)));
    }

    for algorithm in ["PS256", "ES256", "ES384", "EdDSA"] {
        let new_key = issuer.ask("add_key", json!(algorithm));
        assert_eq!(status(&shop, &sign(&issuer, &new_key, json!({}))).await, 200, "{algorithm}");
    }

    issuer.ask("stop", Value::Null);
    assert_eq!(status(&shop, &refused[4].0).await, 401, "it tries to fetch the keys, and fails");
    assert_eq!(status(&shop, &token).await, 200);
    shop.instances.clear();
    shop.start_instance();
    assert_eq!([status(&shop, &token).await, status(&shop, &ANA.token()).await], [503, 200]);
    issuer.ask("start", Value::Null);
    assert_eq!(status(&shop, &token).await, 200);

    // A token that has been accepted before must not outlive its key.
    issuer.ask("replace_key", first_key.clone());
    assert_eq!(status(&shop, &token).await, 200);
    kill_process(Pid::from_child(&shop.instances[0].process), Signal::HUP).unwrap();
    eventually(async || shop.log().contains("reloaded")).await;
    assert_eq!(status(&shop, &token).await, 401);
    assert_eq!(status(&shop, &sign(&issuer, &first_key, json!({}))).await, 200);
}

#[tokio::test]
async fn the_previous_secret_works_and_a_refusal_is_logged_without_its_token() {
    let shop = Shop::open("").await;
    let token = |secret| {
        hexrank_orders::token(secret, Role::Customer, id("ana"), Duration::from_secs(600)).unwrap()
    };
    assert_eq!(status(&shop, &token(PREVIOUS_SECRET)).await, 200);
    let foreign = token("a third secret");
    assert_eq!(status(&shop, &foreign).await, 401);
    eventually(async || shop.log().contains("it is signed with another secret")).await;
    assert!(foreign.split('.').all(|part| !shop.log().contains(part)));
}

#[tokio::test]
async fn the_role_metrics_reads_the_metrics_and_nothing_else() {
    let shop = Shop::open("").await;
    let api = Shop::send(shop.request("GET /openapi.json")).await.ok();
    for (path, methods) in api["paths"].as_object().unwrap() {
        let guarded = methods.as_object().unwrap().iter();
        for (method, _) in guarded.filter(|(_, operation)| operation["security"] != json!([])) {
            let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            let answer = shop.call(Who(Role::Metrics, "prometheus"), &line, Value::Null).await;
            assert_eq!(answer.status, if path == "/metrics" { 200 } else { 403 }, "{line}");
        }
    }
    assert_eq!(shop.call(ANA, "GET /metrics", Value::Null).await.status, 403);
}
