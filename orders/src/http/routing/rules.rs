//! The routes for rule sets.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::{Result, require};
use crate::http::extract::{JsonBody, OperatorOnly, PathParam};
use crate::routing::rules::{Activation, RuleSet};
use crate::shipping::{Replay, RuleSetService, RuleVersions};

pub fn routes(rule_sets: RuleSetService) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(add_rules, show_versions))
        .routes(routes!(show_rules))
        .routes(routes!(replay_rules))
        .routes(routes!(activate_rules))
        .with_state(Arc::new(rule_sets))
}

#[derive(Serialize, ToSchema)]
struct RulesAdded {
    version: i64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReplayLength {
    /// How many of the latest decisions to replay. The default is 10,000, and the maximum is
    /// 200,000.
    decisions: Option<u32>,
}

/// Stores a rule set as a new version, which changes nothing until it is activated (operator)
#[utoipa::path(post, path = "/v1/routing/rules", request_body = RuleSet, responses((status = OK, body = RulesAdded)))]
async fn add_rules(
    State(rule_sets): State<Arc<RuleSetService>>,
    _: OperatorOnly,
    JsonBody(rules): JsonBody<RuleSet>,
) -> Result<Json<RulesAdded>> {
    Ok(Json(RulesAdded { version: rule_sets.add(&rules).await? }))
}

/// Says which version is the latest, and which is in force (operator)
#[utoipa::path(get, path = "/v1/routing/rules", responses((status = OK, body = RuleVersions)))]
async fn show_versions(
    State(rule_sets): State<Arc<RuleSetService>>,
    _: OperatorOnly,
) -> Result<Json<RuleVersions>> {
    rule_sets.versions().await.map(Json)
}

/// Shows a version (operator)
#[utoipa::path(get, path = "/v1/routing/rules/{id}", params(("id" = i64, Path)), responses((status = OK, body = RuleSet)))]
async fn show_rules(
    State(rule_sets): State<Arc<RuleSetService>>,
    _: OperatorOnly,
    PathParam(version): PathParam<i64>,
) -> Result<Json<RuleSet>> {
    rule_sets.find(version).await.map(Json)
}

/// Says what a version would have done to the latest decisions (operator)
#[utoipa::path(post, path = "/v1/routing/rules/{id}/replay", params(("id" = i64, Path)), request_body = ReplayLength, responses((status = OK, body = Replay)))]
async fn replay_rules(
    State(rule_sets): State<Arc<RuleSetService>>,
    _: OperatorOnly,
    PathParam(version): PathParam<i64>,
    JsonBody(body): JsonBody<ReplayLength>,
) -> Result<Json<Replay>> {
    let decisions = body.decisions.unwrap_or(10_000);
    require((1..=200_000).contains(&decisions), "decisions must be from 1 to 200000")?;
    rule_sets.replay(version, decisions as usize).await.map(Json)
}

/// Puts a version in force, be it a new one or an earlier (operator)
#[utoipa::path(post, path = "/v1/routing/rules/{id}/activate", params(("id" = i64, Path)), responses((status = OK, body = Activation)))]
async fn activate_rules(
    State(rule_sets): State<Arc<RuleSetService>>,
    OperatorOnly(caller): OperatorOnly,
    PathParam(version): PathParam<i64>,
) -> Result<Json<Activation>> {
    rule_sets.activate(version, caller.id).await.map(Json)
}
