//! Reads a request's caller, path, query and body, and refuses the request if one of them is wrong.

use std::str::FromStr;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::listener::TIMEOUT;
use super::problem::Problem;
use crate::auth::{Auth, Caller, Role};
use crate::error::{Failure, Result, require_text};

/// A caller whose token may be in the query, since a browser's `EventSource` cannot set headers.
pub struct StreamCaller(pub Caller);

/// A caller whose token has the role operator. Anybody else is refused before the body is read.
pub struct OperatorOnly(pub Caller);

/// A caller whose token has the role shipper or operator.
pub struct ShipperOrOperator(pub Caller);

/// A caller whose token has the role metrics or operator.
pub struct MetricsOrOperator;

/// Where a stream is to resume. A browser sends it as a header when it reconnects, and a new
/// `EventSource` can give it in the query.
pub struct LastEventId<T>(pub Option<T>);

pub struct PathParam<T>(pub T);

pub struct QueryParams<T>(pub T);

pub struct RawBody<const MAX_MIB: usize = 1>(pub Bytes);

/// A body in JSON. An empty body counts as `{}`.
pub struct JsonBody<T, const MAX_MIB: usize = 1>(pub T);

async fn authenticate(parts: &Parts, token: Option<&str>) -> Result<Caller> {
    let caller = auth(parts).authenticate(token).await?;
    if caller.role == Role::Metrics {
        return Err(Failure::Forbidden("the role metrics may only read /metrics".to_owned()));
    }
    Ok(caller)
}

fn auth(parts: &Parts) -> &Auth {
    parts.extensions.get::<Arc<Auth>>().expect("the router adds it to every request")
}

fn bearer(parts: &Parts) -> Option<&str> {
    let (scheme, token) = parts.headers.get("authorization")?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<&str> {
    let key = headers.get("idempotency-key").and_then(|key| str::from_utf8(key.as_bytes()).ok());
    let key = key.ok_or_else(|| {
        Failure::Malformed("this needs an Idempotency-Key header, in UTF-8".to_owned())
    })?;
    require_text("Idempotency-Key", key, 255).map(|()| key)
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        authenticate(parts, bearer(parts)).await
    }
}

impl<S: Sync> FromRequestParts<S> for OperatorOnly {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let caller = authenticate(parts, bearer(parts)).await?;
        caller.require(&[Role::Operator]).map(|()| Self(caller))
    }
}

impl<S: Sync> FromRequestParts<S> for ShipperOrOperator {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let caller = authenticate(parts, bearer(parts)).await?;
        caller.require(&[Role::Shipper, Role::Operator]).map(|()| Self(caller))
    }
}

impl<S: Sync> FromRequestParts<S> for MetricsOrOperator {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let caller = auth(parts).authenticate(bearer(parts)).await?;
        caller.require(&[Role::Metrics, Role::Operator]).map(|()| Self)
    }
}

impl<T: FromStr, S: Sync> FromRequestParts<S> for LastEventId<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        #[derive(Deserialize)]
        struct InQuery {
            last_event_id: Option<String>,
        }
        let QueryParams(InQuery { last_event_id }) =
            QueryParams::from_request_parts(parts, &()).await?;
        let header = parts.headers.get("last-event-id");
        let header = header.map(|value| value.to_str().unwrap_or_default());
        let given = header.or(last_event_id.as_deref().filter(|text| !text.is_empty()));
        let wrong = |_| Failure::invalid("Last-Event-ID must be the id of an event");
        given.map(str::parse).transpose().map(Self).map_err(wrong)
    }
}

impl<S: Sync> FromRequestParts<S> for StreamCaller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        #[derive(Deserialize)]
        struct InQuery {
            access_token: Option<String>,
        }
        let QueryParams(InQuery { access_token }) =
            QueryParams::from_request_parts(parts, &()).await?;
        authenticate(parts, bearer(parts).or(access_token.as_deref())).await.map(Self)
    }
}

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for PathParam<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(name)| Self(name))
            .map_err(|_| Failure::NotFound("id as the one in the path"))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for QueryParams<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = serde_html_form::Deserializer::from_bytes(
            parts.uri.query().unwrap_or_default().as_bytes(),
        );
        serde_path_to_error::deserialize(query)
            .map(Self)
            .map_err(|error| Failure::invalid(error.to_string()))
    }
}

impl<S: Sync, const MAX_MIB: usize> FromRequest<S> for RawBody<MAX_MIB> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        match tokio::time::timeout(
            TIMEOUT,
            axum::body::to_bytes(request.into_body(), MAX_MIB << 20),
        )
        .await
        {
            Ok(Ok(body)) => Ok(Self(body)),
            // Reading also fails if the caller hangs up, but then nobody sees the answer.
            Ok(Err(_)) => Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "too_large",
                format!("the body is over the limit of {MAX_MIB} MiB"),
            )),
            Err(_) => Err(Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                "invalid",
                "the body took too long to arrive",
            )),
        }
    }
}

impl<T: DeserializeOwned, S: Sync, const MAX_MIB: usize> FromRequest<S> for JsonBody<T, MAX_MIB> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let RawBody(body) = RawBody::<MAX_MIB>::from_request(request, state).await?;
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii();
        let json = if json.is_empty() { b"{}" } else { json };
        serde_json::from_slice::<serde::de::IgnoredAny>(json)
            .map_err(|error| Failure::Malformed(format!("cannot read the body: {error}")))?;
        // The body is not parsed into a `Value` first, since that would keep only the last of a
        // field that is given twice.
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
            .map(Self)
            .map_err(|error| Failure::invalid(error.to_string()).into())
    }
}
