//! Server-sent events: decisions, and one courier's positions.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::{Extension, Path, RawQuery};
use axum::http::HeaderMap;
use axum::response::sse::{self, Sse};
use futures_util::stream::{self, Stream, StreamExt};
use hexrank_engine::checks::not_found;
use hexrank_protocol::{
    AwaitEvents, Courier, EventBatch, EventFilter, EventKind, GetCourier, Id, Millis,
};
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use super::ApiContext;
use super::endpoint::{output, parse_query};
use super::problem::Problem;
use super::tickets::TicketExpiry;

/// An idle stream gets a line this often, which keeps proxies from closing it.
const WAIT: Millis = Millis::from_secs(10);
const INTERVALS: std::ops::RangeInclusive<Millis> = Millis::new(100)..=Millis::from_secs(3600);

/// Follows the events that match, as server-sent events. A field may be repeated to match any.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventsQuery {
    /// The stream starts after this event, and not from now. `Last-Event-ID` overrides it.
    after: Option<u64>,
    #[serde(default, rename = "type")]
    kinds: Vec<EventKind>,
    #[serde(default)]
    area_id: Vec<Id>,
    #[serde(default, alias = "driver_id")]
    courier_id: Vec<Id>,
    #[serde(default)]
    fence_id: Vec<Id>,
}

/// Follows a courier's latest position, as server-sent events.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PositionsQuery {
    /// The seconds between positions, from 0.1 to 3600. The default is 1.
    interval_s: Option<Millis>,
}

pub async fn events(
    Extension(context): Extension<ApiContext>,
    RawQuery(query): RawQuery,
    ticket: Option<Extension<TicketExpiry>>,
    headers: HeaderMap,
) -> Result<Sse<impl Stream<Item = Result<sse::Event, Infallible>>>, Problem> {
    let query: EventsQuery = parse_query(&query.unwrap_or_default())?;
    let last_seen = headers.get("last-event-id").map(|text| {
        let number = text.to_str().ok().and_then(|text| text.parse::<u64>().ok());
        number.ok_or_else(|| Problem::malformed("Last-Event-ID must be an event's seq"))
    });
    let filter = EventFilter::builder()
        .kinds(query.kinds)
        .area_ids(query.area_id)
        .courier_ids(query.courier_id)
        .fence_ids(query.fence_id)
        .build();
    let ask = move |after, wait| {
        AwaitEvents::builder().filter(filter.clone()).maybe_after(after).wait(wait).build()
    };

    // The first answer fixes the starting point before the caller is told that the stream is open.
    let first: EventBatch = output(
        context.call(ask(last_seen.transpose()?.or(query.after), Millis::new(0)).into()).await,
    )?;
    let end = end_of_access(context.clone(), ticket);
    let later = stream::unfold(first.cursor, move |cursor| {
        let (context, request) = (context.clone(), ask(Some(cursor), WAIT));
        async move {
            let request = Some(request).filter(|_| !context.node.is_stopping())?;
            let batch: EventBatch = output(context.call_uncharged(request.into()).await).ok()?;
            let cursor = batch.cursor;
            Some((batch, cursor))
        }
    });
    Ok(Sse::new(
        stream::iter([first])
            .chain(later.take_until(end))
            .flat_map(|batch| stream::iter(messages(batch)))
            .map(Ok),
    ))
}

/// Waits until the caller has lost its token or its fleet, or its ticket has expired.
async fn end_of_access(context: ApiContext, ticket: Option<Extension<TicketExpiry>>) {
    let now = context.node.clock.now();
    let left_ms =
        ticket.map_or(i64::MAX, |Extension(TicketExpiry(expires_at))| -now.age_of(expires_at));
    let ended = context.scope.as_ref().clone().ended(&context.node);
    let _ = tokio::time::timeout(Duration::from_millis(left_ms.max(0) as u64), ended).await;
}

fn messages(EventBatch { events, missed, cursor, .. }: EventBatch) -> Vec<sse::Event> {
    let message = |value: serde_json::Value| sse::Event::default().data(value.to_string());
    let gap = (missed > 0).then(|| message(json!({ "type": "gap", "missed": missed })));
    // An id without data raises no event, and moves the point from which a browser resumes.
    let progress = events
        .last()
        .is_none_or(|last| last.seq < cursor)
        .then(|| sse::Event::default().id(cursor.to_string()));
    let events = events.iter().map(|event| message(json!(event)).id(event.seq.to_string()));
    gap.into_iter().chain(events).chain(progress).collect()
}

pub async fn positions(
    Extension(context): Extension<ApiContext>,
    courier_id: Result<Path<String>, axum::extract::rejection::PathRejection>,
    RawQuery(query): RawQuery,
    ticket: Option<Extension<TicketExpiry>>,
) -> Result<Sse<impl Stream<Item = Result<sse::Event, Infallible>>>, Problem> {
    let Path(courier_id) =
        courier_id.map_err(|rejection| Problem::malformed(rejection.body_text()))?;
    let courier_id = Id::new(&courier_id).map_err(|_| not_found("courier", &courier_id))?;
    let interval = parse_query::<PositionsQuery>(&query.unwrap_or_default())?
        .interval_s
        .unwrap_or(Millis::from_secs(1));
    if !INTERVALS.contains(&interval) {
        return Err(Problem::invalid("interval_s must be from 0.1 to 3600"));
    }
    let (node, end) = (context.node.clone(), end_of_access(context.clone(), ticket));
    let request = GetCourier::builder().courier_id(courier_id).build();
    let first: Courier = output(context.call(request.clone().into()).await)?;
    let later = stream::unfold((context, request), move |(context, request)| async move {
        tokio::time::sleep(Duration::from(interval)).await;
        let courier = output(context.call_uncharged(request.clone().into()).await).ok()?;
        Some((courier, (context, request)))
    })
    .take_until(end)
    .take_while(move |_| std::future::ready(!node.is_stopping()));
    let message = |courier: Courier| json!({ "courier_id": courier.courier_id, "status": courier.status, "position": courier.position });
    Ok(Sse::new(
        stream::iter([first])
            .chain(later)
            .map(move |courier| Ok(sse::Event::default().data(message(courier).to_string()))),
    ))
}
