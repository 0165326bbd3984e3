//! Rule sets and overrides.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::Shared;
use crate::http::extract::{JsonBody, OperatorOnly, PathParam};
use crate::problem::{Result, require};
use crate::routing::overrides::{self, Override, Terms};
use crate::routing::replay::{Replay, replay};
use crate::routing::rules::{Activation, RuleSet};
use crate::service::Tier;
use crate::store::DocumentKind;

pub fn routes() -> OpenApiRouter<Arc<Tier>> {
    OpenApiRouter::new()
        .routes(routes!(add_rules, show_versions))
        .routes(routes!(show_rules))
        .routes(routes!(replay_rules))
        .routes(routes!(activate_rules))
        .routes(routes!(add_override, list_overrides))
        .routes(routes!(end_override))
}

#[derive(Serialize, ToSchema)]
struct RulesAdded {
    version: i64,
}

#[derive(Serialize, ToSchema)]
struct RuleVersions {
    /// They count from 1.
    latest: i64,
    active: Option<Activation>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReplayLength {
    /// The latest so many: 10,000 if absent, and at most 200,000.
    decisions: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct Overrides {
    overrides: Vec<MeasuredOverride>,
}

#[derive(Serialize, ToSchema)]
pub struct MeasuredOverride {
    #[serde(flatten)]
    terms: Terms,
    created_by: Id,
    created_at: Timestamp,
    ends_at: Timestamp,
    pub live: bool,
    /// Up to its end.
    age_s: i64,
    /// Or, in shadow mode, that it would have.
    decisions_changed: i64,
    /// What those changes add to shipping and the expected penalty.
    cost_minor: i64,
}

async fn measure(
    tier: &Tier,
    Override { terms, created_by, created_at, ends_at }: Override,
) -> Result<MeasuredOverride> {
    let ((decisions_changed, cost_minor), now) =
        (tier.store.override_effects(&terms.override_id).await?, Timestamp::now());
    let age_s = (now.min(ends_at).unix_ms() - created_at.unix_ms()) / 1000;
    Ok(MeasuredOverride {
        terms,
        created_by,
        created_at,
        ends_at,
        live: now < ends_at,
        age_s,
        decisions_changed,
        cost_minor,
    })
}

/// Newest first.
pub async fn measured_overrides(tier: &Tier) -> Result<Vec<MeasuredOverride>> {
    let mut all = Vec::new();
    for one in tier.routing.documents().overrides.iter().rev() {
        all.push(measure(tier, one.clone()).await?);
    }
    Ok(all)
}

/// Stores a rule set as a new version, which changes nothing until it is activated (operator)
#[utoipa::path(post, path = "/v1/routing/rules", request_body = RuleSet, responses((status = OK, body = RulesAdded)))]
async fn add_rules(
    State(tier): Shared,
    _: OperatorOnly,
    JsonBody(rules): JsonBody<RuleSet>,
) -> Result<Json<RulesAdded>> {
    rules.check(tier.routing.documents().network()?)?;
    Ok(Json(RulesAdded {
        version: tier.store.publish_document(DocumentKind::Rules, &rules).await?,
    }))
}

/// Says which version is the latest, and which is in force (operator)
#[utoipa::path(get, path = "/v1/routing/rules", responses((status = OK, body = RuleVersions)))]
async fn show_versions(State(tier): Shared, _: OperatorOnly) -> Result<Json<RuleVersions>> {
    let [latest] = tier.store.document_versions([DocumentKind::Rules]).await?;
    let active = tier
        .store
        .latest_document(DocumentKind::Activation)
        .await?
        .map(|(_, activation)| activation);
    Ok(Json(RuleVersions { latest, active }))
}

/// Shows a version (operator)
#[utoipa::path(get, path = "/v1/routing/rules/{id}", params(("id" = i64, Path)), responses((status = OK, body = RuleSet)))]
async fn show_rules(
    State(tier): Shared,
    _: OperatorOnly,
    PathParam(version): PathParam<i64>,
) -> Result<Json<RuleSet>> {
    tier.store.document(DocumentKind::Rules, version).await.map(Json)
}

/// Says what a version would have done to the latest decisions (operator)
#[utoipa::path(post, path = "/v1/routing/rules/{id}/replay", params(("id" = i64, Path)), request_body = ReplayLength, responses((status = OK, body = Replay)))]
async fn replay_rules(
    State(tier): Shared,
    _: OperatorOnly,
    PathParam(version): PathParam<i64>,
    JsonBody(body): JsonBody<ReplayLength>,
) -> Result<Json<Replay>> {
    let decisions = body.decisions.unwrap_or(10_000);
    require((1..=200_000).contains(&decisions), "decisions must be from 1 to 200000")?;
    replay(&tier, &tier.store.document(DocumentKind::Rules, version).await?, decisions as usize)
        .await
        .map(Json)
}

/// Puts a version in force, be it a new one or an earlier (operator)
#[utoipa::path(post, path = "/v1/routing/rules/{id}/activate", params(("id" = i64, Path)), responses((status = OK, body = Activation)))]
async fn activate_rules(
    State(tier): Shared,
    OperatorOnly(caller): OperatorOnly,
    PathParam(version): PathParam<i64>,
) -> Result<Json<Activation>> {
    let rules: RuleSet = tier.store.document(DocumentKind::Rules, version).await?;
    rules.check_safety(tier.routing.documents().network()?)?;
    let activation = Activation { version, author: caller.id, at: Timestamp::now() };
    tier.store.publish_document(DocumentKind::Activation, &activation).await?;
    tier.routing.refresh(&tier.store).await.map(|()| Json(activation))
}

/// Adds an override, which is in force at once (operator)
#[utoipa::path(post, path = "/v1/routing/overrides", request_body = Terms, responses((status = OK, body = MeasuredOverride)))]
async fn add_override(
    State(tier): Shared,
    OperatorOnly(caller): OperatorOnly,
    JsonBody(terms): JsonBody<Terms>,
) -> Result<Json<MeasuredOverride>> {
    measure(&tier, overrides::add(&tier, terms, &caller.id).await?).await.map(Json)
}

/// Lists the latest 200 overrides, with their age and cost (operator)
#[utoipa::path(get, path = "/v1/routing/overrides", responses((status = OK, body = Overrides)))]
async fn list_overrides(State(tier): Shared, _: OperatorOnly) -> Result<Json<Overrides>> {
    Ok(Json(Overrides { overrides: measured_overrides(&tier).await? }))
}

/// Ends an override before its expiry (operator)
#[utoipa::path(post, path = "/v1/routing/overrides/{id}/end", params(("id" = String, Path)), responses((status = OK, body = MeasuredOverride)))]
async fn end_override(
    State(tier): Shared,
    _: OperatorOnly,
    PathParam(id): PathParam<Id>,
) -> Result<Json<MeasuredOverride>> {
    measure(&tier, overrides::end(&tier, &id).await?).await.map(Json)
}
