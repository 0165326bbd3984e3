//! What `replay` prints.

use hexrank_client::{Event, EventKind, Id, Queue, Reason, Refusal, Reply, Timestamp};
use hexrank_server::replay::AreaFigures;
use serde::Serialize;
use serde_json::json;

use crate::files::RowCounts;
use crate::output::{cell, escape_for_terminal, table};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Line<'a> {
    Joined {
        #[serde(flatten)]
        change: PlaceChange,
        restored: bool,
    },
    Left(PlaceChange),
    Waitlisted(PlaceChange),
    LeftWaitlist(PlaceChange),
    Moved(PlaceChange),
    Event {
        event: Event,
    },
    Reply {
        line: u64,
        at: Timestamp,
        reply: Reply,
    },
    Refused {
        line: u64,
        at: Timestamp,
        #[serde(flatten)]
        refusal: Refusal,
    },
    Queue {
        area_id: Id,
        couriers: Vec<Id>,
    },
    Pings(&'a RowCounts),
    Summary(AreaFigures),
}

/// A change of a courier's place in a queue, with its time and reason.
#[derive(Serialize)]
pub struct PlaceChange {
    area_id: Id,
    courier_id: Id,
    at: Timestamp,
    reason: Reason,
    position: u32,
}

impl Line<'_> {
    pub fn from_event(event: &Event) -> Option<Self> {
        let (area_id, courier_id) = event.area_id.clone().zip(event.courier_id.clone())?;
        let Event { at, reason, .. } = *event;
        let change = PlaceChange { area_id, courier_id, at, reason, position: event.position? };
        match (event.kind, reason) {
            (EventKind::Joined, _) => {
                Some(Self::Joined { change, restored: reason == Reason::Restored })
            }
            (EventKind::Left, _) => Some(Self::Left(change)),
            (EventKind::Waitlisted, _) => Some(Self::Waitlisted(change)),
            (EventKind::LeftWaitlist, _) => Some(Self::LeftWaitlist(change)),
            (
                EventKind::Member,
                Reason::Missed | Reason::Manual | Reason::Reinstated | Reason::Rebuilt,
            ) => Some(Self::Moved(change)),
            _ => None,
        }
    }

    pub fn from_reply(line: u64, at: Timestamp, reply: Reply) -> Self {
        match reply {
            Reply::Refused(refusal) => Self::Refused { line, at, refusal },
            reply => Self::Reply { line, at, reply },
        }
    }

    pub fn from_queue(queue: Queue) -> Self {
        let couriers = queue.couriers.into_iter().map(|member| member.courier_id).collect();
        Self::Queue { area_id: queue.area_id, couriers }
    }

    pub fn to_text(&self) -> String {
        escape_for_terminal(match self {
            Self::Joined { change, .. } => change.describe("joined"),
            Self::Left(change) => change.describe("left"),
            Self::Waitlisted(change) => change.describe("waitlisted"),
            Self::LeftWaitlist(change) => change.describe("left the waitlist"),
            Self::Moved(change) => format!("{} to {}", change.describe("moved"), change.position),
            Self::Event { event } => cell("", &json!(event)),
            Self::Reply { line, at, reply } => {
                format!("{at}  line {line}: {}", cell("", &json!(reply)))
            }
            Self::Refused { line, at, refusal } => {
                format!("{at}  line {line}: {refusal} ({})", refusal.code)
            }
            Self::Queue { area_id, couriers } => {
                format!(
                    "queue of {area_id}: {}",
                    couriers.iter().map(Id::as_str).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Pings(counts) => counts.to_string(),
            Self::Summary(AreaFigures {
                area_id, joins, restored, waitlisted, departures, ..
            }) => {
                let rows: Vec<_> = departures.iter().map(|row| json!(row)).collect();
                let rows = if rows.is_empty() { "nobody left".to_owned() } else { table(&rows) };
                let counts = format!("{joins} joins, {restored} restored, {waitlisted} waitlisted");
                return format!("\n{}: {counts}\n{rows}", escape_for_terminal(area_id));
            }
        })
    }
}

impl PlaceChange {
    fn describe(&self, what: &str) -> String {
        let Self { area_id, courier_id, at, reason, .. } = self;
        let why = if *reason == Reason::Dwelled { String::new() } else { format!(" ({reason})") };
        format!("{at}  {area_id}  {what:6}  {courier_id}{why}")
    }
}
