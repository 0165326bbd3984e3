//! Joins the groups of routes, and adds what they share: authentication, CORS and the OpenAPI
//! document.

use std::sync::Arc;

use axum::Extension;
use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{Method, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_request};
use axum::routing::get;
use hexrank_protocol::openapi::for_other_languages;
use serde_json::json;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};
use utoipa::{PartialSchema, openapi};
use utoipa_axum::router::OpenApiRouter;

use super::extract::RawBody;
use super::problem::Problem;
use super::requests::{RequestMetrics, measure};
use super::views::JSON;
use crate::auth::Auth;
use crate::error::Failure;

/// These routes take no token.
const OPEN_ROUTES: [&str; 3] = ["/healthz", "/readyz", "/v1/payments/webhook"];

pub fn router(routes: OpenApiRouter, auth: Arc<Auth>, metrics: RequestMetrics) -> axum::Router {
    let (router, api) = routes.split_for_parts();
    // No cookie is ever read, so a page of any origin can do only what its own token allows.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods(Any)
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::ETAG, header::RETRY_AFTER]);
    router
        .route("/openapi.json", get(([JSON], document(&api))))
        .fallback(async || Failure::NotFound("route; see /openapi.json"))
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "invalid",
                "the route does not take this method",
            )
        })
        .layer((
            cors,
            from_fn_with_state(metrics, measure),
            Extension(auth),
            map_request(read_body_of_get),
        ))
}

/// A connection that is closed with input unread is reset, which would cut a long reply short.
async fn read_body_of_get(mut request: Request) -> Request {
    if request.method() == Method::GET && !request.body().is_end_stream() {
        let body = std::mem::take(request.body_mut());
        let _ = RawBody::<1>::from_request(Request::new(body), &()).await;
    }
    request
}

/// Completes the OpenAPI document with what all routes have in common.
fn document(api: &openapi::OpenApi) -> Bytes {
    let mut api = json!(api);
    api["info"] = json!({ "title": "hexrank order API", "version": env!("CARGO_PKG_VERSION") });
    api["components"]["schemas"]["Problem"] = json!(Problem::schema());
    api["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" } });
    let failure = json!({ "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } });
    // The first release took no body here.
    api["paths"]["/v1/orders/{id}/deliver"]["post"]["requestBody"]["required"] = false.into();
    for (path, methods) in api["paths"].as_object_mut().into_iter().flatten() {
        for operation in
            methods.as_object_mut().into_iter().flat_map(|methods| methods.values_mut())
        {
            for (status, response) in operation["responses"].as_object_mut().into_iter().flatten() {
                let reason =
                    status.parse::<StatusCode>().ok().and_then(|status| status.canonical_reason());
                if response.get("description").is_none() {
                    response["description"] = reason.into();
                }
            }
            operation["responses"]["default"] =
                json!({ "description": "Not done", "content": failure });
            operation["security"] =
                if OPEN_ROUTES.contains(&&**path) { json!([]) } else { json!([{ "token": [] }]) };
        }
    }
    for_other_languages(&mut api);
    api.to_string().into()
}
