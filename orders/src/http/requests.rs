//! Times each request, and counts the refused ones.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::problem::ProblemCode;
use crate::support::metrics::{Labelled, add, labelled};

type Route = [(&'static str, String); 2];

#[derive(Clone)]
pub struct RequestMetrics {
    seconds: Family<Route, Histogram, fn() -> Histogram>,
    refusals: Labelled,
}

impl RequestMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 2.5, 11));
        Self {
            seconds: add(
                registry,
                "request_seconds",
                "From a request to its answer's head",
                Family::new_with_constructor(histogram),
            ),
            refusals: labelled(registry, "refusals", "Refused requests", "code"),
        }
    }
}

/// Only routes and methods that exist get a series, so that callers cannot add any.
pub async fn measure(
    State(metrics): State<RequestMetrics>,
    request: Request,
    next: Next,
) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    if let Some(ProblemCode(code)) = response.extensions().get() {
        metrics.refusals.count(code);
    }
    if let Some(route) =
        route.filter(|_| ["GET", "POST", "PUT", "DELETE"].contains(&method.as_str()))
    {
        let labels = [("method", method.to_string()), ("route", route.as_str().to_owned())];
        metrics.seconds.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
    }
    response
}
