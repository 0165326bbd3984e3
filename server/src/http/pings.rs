//! `POST /v1/pings`.

use std::collections::BTreeSet;

use axum::extract::{Extension, Request};
use axum::response::Response;
use hexrank_engine::Role;
use hexrank_engine::checks::at_most;
use hexrank_protocol::{BaseStatus, Id, PingResult, Timestamp};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::ApiContext;
use super::endpoint::{MAX_BULK_LEN, json, output};
use super::problem::Problem;
use crate::admission::ALLOWANCE;
use crate::error::excerpt;
use crate::input::{BadPing, ping_from_json};
use crate::limits::MAX_BATCH_LEN;

/// A long batch goes to the writer this many at a time, so that it cannot fill the backlog alone.
const PORTION_LEN: usize = 1024;
/// The memory reserved for one result, which for a bad ping can be far more than the ping.
const RESULT_LEN: usize = 128;
const MAX_IGNORED_FIELDS: usize = 16;

/// What a courier's phone, or a trip system, reports. What is absent is unchanged.
#[derive(ToSchema)]
#[allow(dead_code, reason = "it documents what `ping_from_json` reads")]
pub struct Ping {
    courier_id: Id,
    /// When the ping was made, in RFC 3339 or in Unix seconds or milliseconds.
    event_ts: Timestamp,
    lat: Option<f64>,
    lng: Option<f64>,
    availability_status: Option<BaseStatus>,
    accuracy_m: Option<f64>,
    tags: Option<Vec<Id>>,
    event_id: Option<Id>,
    /// The direction of travel, clockwise from north. A number outside 0 to 360 means unknown.
    heading_deg: Option<f64>,
    /// The speed in metres a second. A number outside 0 to 600 means unknown.
    speed_mps: Option<f64>,
}

/// Applies pings in order. Each gets its own result, and a bad one does not fail the rest.
#[derive(ToSchema)]
#[allow(dead_code, reason = "it documents the body")]
pub struct Pings(Vec<Ping>);

#[derive(Serialize, ToSchema)]
pub struct PingResults {
    results: Vec<Explained>,
    /// The first few names of fields that a ping does not have, and that were therefore not kept.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schema(required = false)]
    ignored_fields: BTreeSet<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ExplainedPingResult)]
struct Explained {
    #[serde(flatten)]
    result: PingResult,
    /// What is wrong with a ping that could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

pub async fn post(
    Extension(context): Extension<ApiContext>,
    request: Request,
) -> Result<Response, Problem> {
    context.scope.permit(Role::Ingest)?;
    let (parts, body) = request.into_parts();
    let body = context.read_body(&parts, body, MAX_BULK_LEN).await?;
    if body.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::malformed("the body must be an array of pings, even of one"));
    }
    // Counting takes no memory, where a list of the items could take eight times the body.
    let count = json::<Vec<IgnoredAny>>(&body)?.len();
    at_most("pings", count, MAX_BATCH_LEN)?;
    let _results = context.node.admission.memory.reserve(count * RESULT_LEN, ALLOWANCE)?;
    // Each ping stays text until it is routed, so that a long batch takes little more than its
    // bytes.
    let pings: Vec<&RawValue> = json(&body)?;
    let mut results = Vec::with_capacity(pings.len());
    let mut ignored_fields = BTreeSet::new();
    let mut note_ignored = |name: &str| {
        if ignored_fields.len() < MAX_IGNORED_FIELDS && !ignored_fields.contains(name) {
            ignored_fields.insert(excerpt(name));
        }
    };
    for portion in pings.chunks(PORTION_LEN) {
        let (requests, faults): (Vec<_>, Vec<_>) = (portion.iter())
            .map(|text| match ping_from_json(text.get().as_bytes(), &mut note_ignored) {
                Ok(ping) => (Ok(ping.into()), None),
                Err(BadPing { cause, detail, sign_of_life }) => {
                    let refused = || Box::new(PingResult::Refused { cause }.into());
                    (
                        sign_of_life.map(|ping| (*ping).into()).ok_or_else(refused),
                        Some((cause, detail)),
                    )
                }
            })
            .unzip();
        for (reply, fault) in context.call_all(requests).await.into_iter().zip(faults) {
            let result = output(reply)?;
            results.push(match fault {
                Some((cause, detail)) => {
                    Explained { result: PingResult::Refused { cause }, detail: Some(detail) }
                }
                None => Explained { result, detail: None },
            });
        }
        tokio::task::yield_now().await;
    }
    Ok(context.respond(&PingResults { results, ignored_fields }))
}
