//! The route that Prometheus scrapes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::MetricsOrOperator;
use crate::shipping::DocumentGauges;
use crate::support::health::Health;
use crate::support::metrics::add;

/// The registry, and the gauges that are set just before it is read.
struct Scrape {
    registry: Registry,
    documents: DocumentGauges,
    resident_bytes: Gauge,
    health: Health,
    stalled: Family<[(&'static str, &'static str); 1], Gauge>,
}

pub fn routes(mut registry: Registry, documents: DocumentGauges, health: Health) -> OpenApiRouter {
    let stalled = add(
        &mut registry,
        "stalled",
        "1 if this work has stopped making progress",
        Family::default(),
    );
    let resident_bytes = add(&mut registry, "resident_bytes", "Resident memory", Gauge::default());
    OpenApiRouter::new().routes(routes!(metrics)).with_state(Arc::new(Scrape {
        registry,
        documents,
        resident_bytes,
        health,
        stalled,
    }))
}

/// Gives this instance's figures in the OpenMetrics format (metrics, operator)
#[utoipa::path(get, path = "/metrics", responses((status = OK, content(("application/openmetrics-text"), (String = "text/plain")))))]
async fn metrics(
    State(scrape): State<Arc<Scrape>>,
    _: MetricsOrOperator,
    headers: axum::http::HeaderMap,
) -> impl IntoResponse {
    scrape.documents.update();
    let mut stalled = BTreeMap::<_, bool>::new();
    for work in scrape.health.all() {
        *stalled.entry(work.name).or_default() |= work.watch.is_stalled(Instant::now());
    }
    for (name, is_stalled) in stalled {
        scrape.stalled.get_or_create(&[("work", name)]).set(is_stalled.into());
    }
    let memory = memory_stats::memory_stats();
    scrape.resident_bytes.set(memory.map_or(0, |memory| memory.physical_mem as i64));
    let mut text = String::new();
    encode(&mut text, &scrape.registry).expect("writing to a string cannot fail");
    // Generated clients know nothing of OpenMetrics, and can ask for the same text under a plainer name.
    let media_type = match headers.get(header::ACCEPT) {
        Some(accepted) if accepted == "text/plain" => "text/plain; charset=utf-8",
        _ => "application/openmetrics-text; version=1.0.0; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, media_type)], text)
}
