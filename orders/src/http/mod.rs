//! The routes. Each handler declares its own part of the OpenAPI document, so the two cannot differ.
#![allow(unused_qualifications, reason = "utoipa's macros write them")]

mod couriers;
mod extract;
mod listener;
mod operators;
mod orders;
mod restaurants;
mod routing;
mod streams;
pub mod views;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::routing::get;
use hexrank_client::GetExpiry;
use serde_json::json;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};
use utoipa::{PartialSchema, openapi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use listener::{bind, serve};

use crate::ordering::Step;
use crate::problem::{Problem, Result};
use crate::service::Tier;
use extract::RawBody;

type Shared = State<Arc<Tier>>;

const JSON: (HeaderName, HeaderValue) =
    (header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
/// They take no token.
const OPEN_ROUTES: [&str; 3] = ["/healthz", "/readyz", "/v1/payments/webhook"];

fn router(tier: Arc<Tier>) -> axum::Router {
    let (router, api) = OpenApiRouter::new()
        .routes(routes!(health))
        .routes(routes!(readiness))
        .routes(routes!(payment_webhook))
        .merge(restaurants::routes())
        .merge(orders::routes())
        .merge(couriers::routes())
        .merge(operators::routes())
        .merge(streams::routes())
        .merge(routing::routes())
        .split_for_parts();
    // No cookie is ever read, so a page of any origin can do only what its own token allows.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods(Any)
        .allow_headers(AllowHeaders::mirror_request());
    router
        .route("/openapi.json", get(([JSON], document(&api))))
        .fallback(async || Problem::not_found("route; see /openapi.json"))
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "invalid",
                "the route does not take this method",
            )
        })
        .layer(cors.expose_headers([header::ETAG, header::RETRY_AFTER]))
        .with_state(tier)
}

/// Adds what all routes have in common.
fn document(api: &openapi::OpenApi) -> Bytes {
    let mut api = json!(api);
    api["info"] = json!({ "title": "hexrank order API", "version": env!("CARGO_PKG_VERSION") });
    api["components"]["schemas"]["Problem"] = json!(Problem::schema());
    api["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" } });
    let problem = json!({ "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } });
    for (path, methods) in api["paths"].as_object_mut().into_iter().flatten() {
        for operation in methods.as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
            operation["responses"]["default"] =
                json!({ "description": "Not done", "content": problem });
            operation["security"] =
                if OPEN_ROUTES.contains(&&**path) { json!([]) } else { json!([{ "token": [] }]) };
        }
    }
    api.to_string().into()
}

/// The process is serving
#[utoipa::path(get, path = "/healthz", responses((status = OK)))]
async fn health() -> &'static str {
    "ok\n"
}

/// The databases and the state server answer
#[utoipa::path(get, path = "/readyz", responses((status = OK)))]
async fn readiness(State(tier): Shared) -> Result<&'static str> {
    tier.store.check().await?;
    tier.state.call(GetExpiry::builder().build()).await?;
    Ok("ready\n")
}

/// Takes the payment provider's signed events
#[utoipa::path(post, path = "/v1/payments/webhook", responses((status = OK)))]
async fn payment_webhook(
    State(tier): Shared,
    headers: HeaderMap,
    RawBody(body): RawBody,
) -> Result<()> {
    match tier.provider.read_webhook(&headers, &body)? {
        Some(order_id) if tier.store.shard_of(&order_id).is_ok() => {
            tier.store.make_due(&order_id, Step::Payment).await
        }
        _ => Ok(()),
    }
}
