//! The probes for liveness and readiness.

use std::sync::Arc;

use axum::extract::State;
use hexrank_client::GetExpiry;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::Result;
use crate::state_server::StateServer;
use crate::store::Store;

pub fn routes(store: Arc<Store>, server: Arc<StateServer>) -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(health))
        .routes(routes!(readiness))
        .with_state((store, server))
}

/// The process is serving
#[utoipa::path(get, path = "/healthz", responses((status = OK)))]
async fn health() -> &'static str {
    "ok\n"
}

/// The databases and the state server answer
#[utoipa::path(get, path = "/readyz", responses((status = OK)))]
async fn readiness(
    State((store, server)): State<(Arc<Store>, Arc<StateServer>)>,
) -> Result<&'static str> {
    store.check().await?;
    server.call(GetExpiry::builder().build()).await?;
    Ok("ready\n")
}
