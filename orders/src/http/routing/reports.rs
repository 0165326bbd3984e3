//! How the routing is doing.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use hexrank_client::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::rules::{MeasuredOverride, measured_overrides};
use crate::http::Shared;
use crate::http::extract::{OperatorOnly, QueryParams};
use crate::problem::{Problem, Result};
use crate::routing::planner::Plan;
use crate::service::Tier;
use crate::store::ShipmentTotals;

const WEEK_MS: i64 = 7 * 86_400_000;

pub fn routes() -> OpenApiRouter<Arc<Tier>> {
    OpenApiRouter::new().routes(routes!(report)).routes(routes!(show_plan))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Span {
    /// Of the decisions. A week before `until` if absent.
    since: Option<String>,
    /// Now if absent.
    until: Option<String>,
}

/// A rate is absent if there is nothing to take it over.
#[derive(Serialize, ToSchema)]
struct RoutingReport {
    since: Timestamp,
    until: Timestamp,
    decisions: i64,
    unfilled: i64,
    /// Those that are neither unfilled, cancelled nor expired. Costs and the rates below are over these.
    shipped: i64,
    predicted_on_time_rate: Option<f64>,
    shipping_per_order_minor: Option<f64>,
    /// With the expected penalty.
    cost_per_order_minor: Option<f64>,
    split_rate: Option<f64>,
    fallback_rate: Option<f64>,
    /// Over all decisions.
    conflict_rate: Option<f64>,
    delivered: i64,
    /// Of those delivered, and what had been predicted for the same ones.
    on_time_rate: Option<f64>,
    predicted_for_delivered: Option<f64>,
    /// Of deciding and reserving.
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
    /// Those that have not ended.
    overrides: Vec<MeasuredOverride>,
}

fn ratio(part: i64, whole: i64) -> Option<f64> {
    (whole > 0).then(|| (part as f64 / whole as f64 * 1e4).round() / 1e4)
}

/// Sums up the decisions of a span of time (operator)
#[utoipa::path(get, path = "/v1/routing/report", params(Span), responses((status = OK, body = RoutingReport)))]
async fn report(
    State(tier): Shared,
    _: OperatorOnly,
    QueryParams(span): QueryParams<Span>,
) -> Result<Json<RoutingReport>> {
    let time = |name, text: Option<String>| {
        text.map(|it| it.parse::<Timestamp>())
            .transpose()
            .map_err(|error| Problem::invalid(format!("{name}: {error}")))
    };
    let until = time("until", span.until)?.unwrap_or_else(Timestamp::now);
    let since = time("since", span.since)?
        .unwrap_or(Timestamp::from_unix_ms((until.unix_ms() - WEEK_MS).max(0)));
    let totals @ ShipmentTotals { decisions, shipped, delivered, .. } =
        tier.store.shipment_totals(since, until).await?;
    let latency_ms = async |slower| {
        tier.store.shipment_latency_us(since, until, slower).await.map(|it| ratio(it?, 1000))
    };
    let late = shipped as f64 - totals.on_time_ppm as f64 / 1e6;
    let penalties_minor = (late * f64::from(tier.config.routing.late_penalty_minor)).round() as i64;
    Ok(Json(RoutingReport {
        since,
        until,
        decisions,
        unfilled: totals.unfilled,
        shipped,
        predicted_on_time_rate: ratio(totals.on_time_ppm, shipped * 1_000_000),
        shipping_per_order_minor: ratio(totals.shipping_minor, shipped),
        cost_per_order_minor: ratio(totals.shipping_minor + penalties_minor, shipped),
        split_rate: ratio(totals.splits, shipped),
        fallback_rate: ratio(totals.fallbacks, shipped),
        conflict_rate: ratio(totals.conflicts, decisions),
        delivered,
        on_time_rate: ratio(totals.delivered_on_time, delivered),
        predicted_for_delivered: ratio(totals.delivered_on_time_ppm, delivered * 1_000_000),
        p50_ms: latency_ms(decisions / 2).await?,
        p99_ms: latency_ms(decisions / 100).await?,
        overrides: measured_overrides(&tier).await?.into_iter().filter(|it| it.live).collect(),
    }))
}

/// Shows the shadow prices and the penalty that are in use (operator)
#[utoipa::path(get, path = "/v1/routing/plan", responses((status = OK, body = Plan)))]
async fn show_plan(State(tier): Shared, _: OperatorOnly) -> Json<Plan> {
    Json(Plan::clone(&tier.routing.documents().plan))
}
