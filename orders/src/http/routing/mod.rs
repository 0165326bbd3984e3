//! The routes of shipment routing.

mod network;
mod reports;
mod rules;
mod shipments;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use crate::service::Tier;

pub fn routes() -> OpenApiRouter<Arc<Tier>> {
    shipments::routes().merge(network::routes()).merge(rules::routes()).merge(reports::routes())
}
