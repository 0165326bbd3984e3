//! Turns a failure into an HTTP reply, in the format of RFC 9457.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Conflict, Failure};

/// An RFC 9457 problem.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    /// Names the condition that failed, for programs to read.
    code: &'static str,
    detail: String,
    #[serde(skip)]
    retry_after_s: Option<u32>,
    /// What failed behind the service. It is logged, and not sent.
    #[serde(skip)]
    cause: Option<String>,
}

/// A problem's code, as its response carries it to the metrics.
#[derive(Clone, Copy)]
pub struct ProblemCode(pub &'static str);

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self {
            kind: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail: detail.into(),
            retry_after_s: None,
            cause: None,
        }
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let (status, retry_after_s) = match failure {
            Failure::Malformed(_) => (StatusCode::BAD_REQUEST, None),
            Failure::Invalid(_) | Failure::KeyReused => (StatusCode::UNPROCESSABLE_ENTITY, None),
            Failure::Unauthenticated(_) => (StatusCode::UNAUTHORIZED, None),
            Failure::Forbidden(_) => (StatusCode::FORBIDDEN, None),
            Failure::NotFound(_) => (StatusCode::NOT_FOUND, None),
            Failure::Conflict(Conflict::NoCapacity, _) => (StatusCode::CONFLICT, Some(30)),
            Failure::Conflict(..) => (StatusCode::CONFLICT, None),
            Failure::RateLimited(_) => (StatusCode::TOO_MANY_REQUESTS, Some(1)),
            Failure::Unavailable { .. } => (StatusCode::SERVICE_UNAVAILABLE, Some(2)),
        };
        let (detail, cause) = match failure {
            Failure::Unavailable { what, .. } => {
                (format!("{what} is not available"), Some(failure.to_string()))
            }
            _ => (failure.to_string(), None),
        };
        Self { retry_after_s, cause, ..Self::new(status, failure.code(), detail) }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        Problem::from(self).into_response()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        if let Some(cause) = &self.cause {
            tracing::warn!(?cause, "a request failed");
        }
        let status = StatusCode::from_u16(self.status).expect("it came from a status code");
        let retry = self.retry_after_s.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (
            status,
            [(header::CONTENT_TYPE, "application/problem+json")],
            retry,
            challenge,
            axum::Extension(ProblemCode(self.code)),
            axum::Json(self),
        )
            .into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_of_an_outage_is_kept_from_the_caller() {
        let problem = Problem::from(Failure::unavailable("the database", "password refused"));
        assert_eq!(
            serde_json::json!(problem),
            serde_json::json!({
                "type": "about:blank",
                "title": "Service Unavailable",
                "status": 503,
                "code": "unavailable",
                "detail": "the database is not available",
            })
        );
        assert_eq!(problem.cause.as_deref(), Some("the database: password refused"));
        assert_eq!(problem.into_response().headers()[header::RETRY_AFTER], "2");
    }
}
