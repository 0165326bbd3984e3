//! Why a request, or a step, was not done: an RFC 9457 problem.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// An RFC 9457 problem.
#[derive(Debug, Clone, Serialize, ToSchema, thiserror::Error)]
#[error("{}", .cause.as_ref().unwrap_or(.detail))]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    pub status: u16,
    /// Which condition failed, for programs.
    pub code: &'static str,
    detail: String,
    #[serde(skip)]
    retry_after_s: Option<u32>,
    /// For the log and for operators.
    #[serde(skip)]
    cause: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        let (title, detail) = (status.canonical_reason().unwrap_or_default(), detail.into());
        Self {
            kind: "about:blank",
            title,
            status: status.as_u16(),
            code,
            detail,
            retry_after_s: None,
            cause: None,
        }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", detail)
    }

    pub fn conflict(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, code, detail)
    }

    /// Also for what belongs to somebody else, so that ids cannot be probed.
    pub fn not_found(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", format!("there is no such {what}"))
    }

    pub fn unavailable(what: &str, cause: impl std::fmt::Display) -> Self {
        let problem = Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "unavailable",
            format!("{what} is not available"),
        );
        Self { cause: Some(format!("{what}: {cause}")), ..problem.retry_after(2) }
    }

    pub fn retry_after(self, seconds: u32) -> Self {
        Self { retry_after_s: Some(seconds), ..self }
    }
}

/// For work that is done again and again. It logs only the first of a run of failures.
#[derive(Default)]
pub struct FailureLog {
    is_failing: bool,
}

impl FailureLog {
    pub fn note<T>(&mut self, what: &str, outcome: Result<T>) -> Option<T> {
        let was_failing = std::mem::replace(&mut self.is_failing, outcome.is_err());
        if let (Err(problem), false) = (&outcome, was_failing) {
            tracing::warn!(cause = ?problem.to_string(), "cannot {what}");
        }
        outcome.ok()
    }
}

/// Fails as invalid unless the condition holds.
pub fn require(holds: bool, rule: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Problem::invalid(rule)) }
}

/// PostgreSQL cannot store a NUL, and no name needs one, or any other control character.
pub fn require_text(name: &str, text: &str, max_len: usize) -> Result<()> {
    if (1..=max_len).contains(&text.len()) && !text.contains(char::is_control) {
        return Ok(());
    }
    Err(Problem::invalid(format!(
        "{name} must be 1 to {max_len} bytes of text, without control characters"
    )))
}

impl From<sqlx::Error> for Problem {
    fn from(error: sqlx::Error) -> Self {
        Self::unavailable("the database", error)
    }
}

impl From<hexrank_client::Error> for Problem {
    fn from(error: hexrank_client::Error) -> Self {
        Self::unavailable("the state server", error)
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
            axum::Json(self),
        )
            .into_response()
    }
}
