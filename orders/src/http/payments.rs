//! The route that the payment provider calls.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::RawBody;
use crate::error::Result;
use crate::payments::Payments;

pub fn routes(payments: Arc<Payments>) -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(payment_webhook)).with_state(payments)
}

/// Takes the payment provider's signed events
#[utoipa::path(post, path = "/v1/payments/webhook", responses((status = OK)))]
async fn payment_webhook(
    State(payments): State<Arc<Payments>>,
    headers: HeaderMap,
    RawBody(body): RawBody,
) -> Result<()> {
    payments.receive_webhook(&headers, &body).await
}
