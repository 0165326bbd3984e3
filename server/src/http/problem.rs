//! Errors as RFC 9457 problem details.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hexrank_protocol::{Code, Courier, Refusal};
use serde::Serialize;
use utoipa::ToSchema;

/// An RFC 9457 problem.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    detail: String,
    code: Code,
    /// The courier's current record, if the condition was about a courier.
    #[serde(skip_serializing_if = "Option::is_none")]
    current: Option<Box<Courier>>,
    /// A refusal that came as a reply has been counted where it was made.
    #[serde(skip)]
    is_counted: bool,
}

/// Marks a response as a refusal that the metrics have yet to count.
#[derive(Clone, Copy)]
pub struct Uncounted(pub Code);

impl Problem {
    pub fn new(status: StatusCode, code: Code, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            kind: "about:blank",
            title,
            status: status.as_u16(),
            detail: detail.into(),
            code,
            current: None,
            is_counted: false,
        }
    }

    pub fn of_reply(refusal: Refusal) -> Self {
        Self { is_counted: true, ..refusal.into() }
    }

    /// The request cannot be read.
    pub fn malformed(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, Code::Invalid, detail)
    }

    /// The request can be read, but a value in it is wrong.
    pub fn invalid(detail: impl Into<String>) -> Self {
        Refusal::new(Code::Invalid, detail).into()
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.code {
            Code::Invalid | Code::KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound | Code::UnknownFleet => StatusCode::NOT_FOUND,
            code if code.is_transient() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::CONFLICT,
        };
        Self { current: refusal.current, ..Self::new(status, refusal.code, refusal.message) }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("it came from a status code");
        let retry = self.code.is_transient().then_some([(header::RETRY_AFTER, "1")]);
        let challenge =
            (self.code == Code::Unauthenticated).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (
            status,
            [(header::CONTENT_TYPE, "application/problem+json")],
            retry,
            challenge,
            (!self.is_counted).then_some(axum::Extension(Uncounted(self.code))),
            axum::Json(self),
        )
            .into_response()
    }
}
