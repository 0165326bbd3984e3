//! The probes for liveness and readiness.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use hexrank_client::GetExpiry;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::{Failure, Result};
use crate::state_server::StateServer;
use crate::support::health::{Health, Importance};

pub fn routes(health: Health, server: Arc<StateServer>) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(liveness))
        .routes(routes!(readiness))
        .with_state((health, server))
}

/// The process is serving
#[utoipa::path(get, operation_id = "health", path = "/healthz", responses((status = OK)))]
async fn liveness() -> &'static str {
    "ok\n"
}

/// The state server answers, the databases take writes, and no vital work has stalled
#[utoipa::path(get, path = "/readyz", responses((status = OK)))]
async fn readiness(State((health, server)): State<(Health, Arc<StateServer>)>) -> Result<String> {
    server.call(GetExpiry::builder().build()).await?;
    let mut text = "ready\n".to_owned();
    for work in health.all().iter().filter(|work| work.watch.is_stalled(Instant::now())) {
        match work.importance {
            Importance::Vital => return Err(Failure::unavailable(work.name, "it has stalled")),
            Importance::Secondary => text += &format!("but {} has stalled\n", work.name),
        }
    }
    Ok(text)
}
