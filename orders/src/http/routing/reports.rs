//! The routes that report how the routing is doing.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use hexrank_client::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::{Failure, Result};
use crate::http::extract::{OperatorOnly, QueryParams};
use crate::routing::plan::Plan;
use crate::shipping::{DocumentCache, MeasuredOverride, OverrideService};
use crate::store::{ShipmentTotals, Store};

const WEEK_MS: i64 = 7 * 86_400_000;

/// What these routes read.
pub struct Parts {
    pub store: Arc<Store>,
    pub documents: Arc<DocumentCache>,
    pub overrides: Arc<OverrideService>,
    pub late_penalty_minor: u32,
    pub currency: Option<String>,
}

pub fn routes(parts: Parts) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(report))
        .routes(routes!(show_plan))
        .with_state(Arc::new(parts))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Span {
    /// The time of the earliest decision to count. The default is a week before `until`.
    since: Option<String>,
    /// The time of the latest decision to count. The default is now.
    until: Option<String>,
}

/// A summary of the decisions in a span of time. A rate is absent if there is nothing to take it
/// over.
#[derive(Serialize, ToSchema)]
struct RoutingReport {
    since: Timestamp,
    until: Timestamp,
    /// The currency of all amounts, if the settings name one.
    currency: Option<String>,
    decisions: i64,
    unfilled: i64,
    /// The number of decisions that are not unfilled, cancelled or expired. The costs, and the
    /// rates of splits and fallbacks, are taken over these.
    shipped: i64,
    predicted_on_time_rate: Option<f64>,
    shipping_per_order_minor: Option<f64>,
    /// The mean cost of shipping plus the expected late penalty.
    cost_per_order_minor: Option<f64>,
    split_rate: Option<f64>,
    fallback_rate: Option<f64>,
    /// The share of all decisions that lost a race for a counter.
    conflict_rate: Option<f64>,
    delivered: i64,
    /// The share of delivered shipments that were on time. `predicted_for_delivered` is what had
    /// been predicted for them.
    on_time_rate: Option<f64>,
    predicted_for_delivered: Option<f64>,
    /// The median time taken to decide and reserve.
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
    /// The overrides that have not ended.
    overrides: Vec<MeasuredOverride>,
}

fn ratio(part: i64, whole: i64) -> Option<f64> {
    (whole > 0).then(|| (part as f64 / whole as f64 * 1e4).round() / 1e4)
}

/// Sums up the decisions of a span of time (operator)
#[utoipa::path(get, path = "/v1/routing/report", params(Span), responses((status = OK, body = RoutingReport)))]
async fn report(
    State(parts): State<Arc<Parts>>,
    _: OperatorOnly,
    QueryParams(span): QueryParams<Span>,
) -> Result<Json<RoutingReport>> {
    let time = |name, text: Option<String>| {
        text.map(|text| text.parse::<Timestamp>())
            .transpose()
            .map_err(|error| Failure::invalid(format!("{name}: {error}")))
    };
    let until = time("until", span.until)?.unwrap_or_else(Timestamp::now);
    let since = time("since", span.since)?
        .unwrap_or(Timestamp::from_unix_ms((until.unix_ms() - WEEK_MS).max(0)));
    let totals @ ShipmentTotals { decisions, shipped, delivered, .. } =
        parts.store.shipment_totals(since, until).await?;
    let latency_ms = async |slower| {
        parts
            .store
            .shipment_latency_us(since, until, slower)
            .await
            .map(|latency_us| ratio(latency_us?, 1000))
    };
    let late = shipped as f64 - totals.on_time_ppm as f64 / 1e6;
    let penalties_minor = (late * f64::from(parts.late_penalty_minor)).round() as i64;
    Ok(Json(RoutingReport {
        since,
        until,
        currency: parts.currency.clone(),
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
        overrides: parts
            .overrides
            .measure_all()
            .await?
            .into_iter()
            .filter(|measured| measured.live)
            .collect(),
    }))
}

/// Shows the shadow prices and the penalty that are in use (operator)
#[utoipa::path(get, path = "/v1/routing/plan", responses((status = OK, body = Plan)))]
async fn show_plan(State(parts): State<Arc<Parts>>, _: OperatorOnly) -> Json<Plan> {
    Json(Plan::clone(&parts.documents.current().plan))
}
