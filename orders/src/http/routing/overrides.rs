//! The routes for operators' overrides.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use hexrank_client::Id;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::Result;
use crate::http::extract::{JsonBody, OperatorOnly, PathParam};
use crate::routing::overrides::OverrideTerms;
use crate::shipping::{MeasuredOverride, OverrideService};

pub fn routes(overrides: Arc<OverrideService>) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(add_override, list_overrides))
        .routes(routes!(end_override))
        .with_state(overrides)
}

#[derive(Serialize, ToSchema)]
struct Overrides {
    overrides: Vec<MeasuredOverride>,
}

/// Adds an override, which is in force at once (operator)
#[utoipa::path(post, path = "/v1/routing/overrides", request_body = OverrideTerms, responses((status = OK, body = MeasuredOverride)))]
async fn add_override(
    State(overrides): State<Arc<OverrideService>>,
    OperatorOnly(caller): OperatorOnly,
    JsonBody(terms): JsonBody<OverrideTerms>,
) -> Result<Json<MeasuredOverride>> {
    overrides.measure(overrides.add(terms, &caller.id).await?).await.map(Json)
}

/// Lists the latest 200 overrides, with their age and cost (operator)
#[utoipa::path(get, path = "/v1/routing/overrides", responses((status = OK, body = Overrides)))]
async fn list_overrides(
    State(overrides): State<Arc<OverrideService>>,
    _: OperatorOnly,
) -> Result<Json<Overrides>> {
    Ok(Json(Overrides { overrides: overrides.measure_all().await? }))
}

/// Ends an override before its expiry (operator)
#[utoipa::path(post, path = "/v1/routing/overrides/{id}/end", params(("id" = String, Path)), responses((status = OK, body = MeasuredOverride)))]
async fn end_override(
    State(overrides): State<Arc<OverrideService>>,
    _: OperatorOnly,
    PathParam(id): PathParam<Id>,
) -> Result<Json<MeasuredOverride>> {
    overrides.measure(overrides.end(&id).await?).await.map(Json)
}
