//! What every route does: fields from the path and the query or body become an operation, and its
//! reply becomes JSON.

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use axum::response::Response;
use hexrank_protocol::{Millis, Reply, Request};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::ApiContext;
use super::problem::Problem;
use crate::limits::MAX_REQUEST_LEN;

/// The longest body on the routes that take pings, areas or fences.
pub const MAX_BULK_LEN: usize = hexrank_protocol::wire::MAX_FRAME_LEN;

/// Makes an operation from a request's fields.
#[derive(Clone, Copy)]
pub enum Parser {
    Query(fn(&str) -> Result<Request, Problem>),
    Body(fn(Map<String, Value>) -> Result<Request, Problem>),
}

#[derive(Clone, Copy)]
pub struct Endpoint {
    /// The field that the path's parameter fills.
    pub path_field: Option<&'static str>,
    pub parser: Parser,
    pub render: fn(&ApiContext, Reply) -> Result<Response, Problem>,
}

impl Endpoint {
    pub async fn serve(
        self,
        context: ApiContext,
        request: axum::extract::Request,
    ) -> Result<Response, Problem> {
        let (mut parts, body) = request.into_parts();
        let parameters = RawPathParams::from_request_parts(&mut parts, &()).await;
        let parameters =
            parameters.map_err(|rejection| Problem::malformed(rejection.body_text()))?;
        let from_path = self.path_field.zip(parameters.iter().next().map(|(_, value)| value));
        let query = parts.uri.query().unwrap_or_default();

        let request = match self.parser {
            Parser::Query(parse) => {
                let mut query = form_urlencoded::Serializer::for_suffix(query.to_owned(), 0);
                parse(&query.extend_pairs(from_path).finish())
            }
            Parser::Body(parse) if query.is_empty() => parse(body_fields(
                &context.read_body(&parts, body, MAX_REQUEST_LEN).await?,
                from_path,
            )?),
            Parser::Body(_) => Err(Problem::malformed(
                "this route takes its fields in a JSON body, not in the query",
            )),
        };
        let request = with_staleness(with_key(request?, &parts)?, &parts)?;
        match context.call(request).await {
            Reply::Aged(aged) => {
                let mut response = (self.render)(&context, aged.answer)?;
                response.headers_mut().insert("hexrank-staleness-ms", aged.staleness_ms.into());
                Ok(response)
            }
            reply => (self.render)(&context, reply),
        }
    }
}

fn body_fields(
    body: &[u8],
    from_path: Option<(&str, &str)>,
) -> Result<Map<String, Value>, Problem> {
    let mut fields: Map<String, Value> =
        if body.trim_ascii().is_empty() { Map::new() } else { json(body)? };
    if let Some((name, text)) = from_path {
        let value = match name {
            "offer_id" => text
                .parse::<u64>()
                .map_err(|_| hexrank_engine::checks::not_found("offer", text))?
                .into(),
            _ => Value::from(text),
        };
        if fields.insert(name.to_owned(), value.clone()).is_some_and(|in_body| in_body != value) {
            return Err(Problem::invalid(format!("{name} in the body differs from the path")));
        }
    }
    Ok(fields)
}

pub fn json<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, Problem> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(body)
        .map_err(|error| Problem::malformed(format!("cannot read the body: {error}")))
}

pub fn with_key(request: Request, parts: &Parts) -> Result<Request, Problem> {
    match (request, parts.headers.get("idempotency-key")) {
        (Request::Command(_, command), Some(key)) => {
            let key = str::from_utf8(key.as_bytes())
                .map_err(|_| Problem::malformed("Idempotency-Key must be UTF-8"))?;
            Ok(Request::Command(Some(key.to_owned()), command))
        }
        (request, _) => Ok(request),
    }
}

fn with_staleness(request: Request, parts: &Parts) -> Result<Request, Problem> {
    match (request, parts.headers.get("hexrank-max-staleness-ms")) {
        (Request::Query(query), Some(text)) => {
            let most = text.to_str().ok().and_then(|digits| digits.parse().ok());
            let most = most.ok_or_else(|| {
                Problem::malformed("Hexrank-Max-Staleness-Ms must be a whole number")
            })?;
            Ok(Request::Stale(Millis::new(most), Box::new(query)))
        }
        (request, _) => Ok(request),
    }
}

pub fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T, Problem> {
    let query = serde_html_form::Deserializer::from_bytes(query.as_bytes());
    serde_path_to_error::deserialize(query).map_err(explain)
}

pub fn parse_body<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T, Problem> {
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(explain)
}

fn explain(error: impl std::fmt::Display) -> Problem {
    Problem::invalid(error.to_string())
}

pub fn output<T: TryFrom<Reply, Error = Reply>>(reply: Reply) -> Result<T, Problem> {
    T::try_from(reply).map_err(|other| match other {
        Reply::Refused(refusal) => Problem::of_reply(refusal),
        other => unreachable!("an operation was answered with {other:?}"),
    })
}

pub fn render<T: Serialize + TryFrom<Reply, Error = Reply>>(
    context: &ApiContext,
    reply: Reply,
) -> Result<Response, Problem> {
    Ok(context.respond(&output::<T>(reply)?))
}
