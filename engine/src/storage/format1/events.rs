//! Format 1 stored the protocol's events. These are today's records of them.

use std::io;

use borsh::BorshDeserialize;
use hexrank_protocol::{Event, EventKind};

use super::{to_borsh, types};
use crate::events::{EventRecord, History, Subject};

/// Takes one event off the front of the bytes.
pub fn read_event(bytes: &mut &[u8]) -> io::Result<EventRecord> {
    let event = Event::deserialize(bytes)?;
    let (kind, reason, seq, at, by) =
        (event.kind, event.reason, event.seq, event.at, event.by.clone());
    let lacking = || io::Error::other(format!("event {seq} lacks a field that its kind has"));
    let subject = subject(event).ok_or_else(lacking)?;
    Ok(EventRecord { kind, reason, seq, at, by, subject, token: None, changes: Vec::new() })
}

pub fn load_history(saved: &types::History) -> io::Result<History> {
    let (mut history, mut bytes) = (History::default(), &saved.events[..]);
    for _ in 0..saved.len {
        history.add(&History::encode_event(&read_event(&mut bytes)?), u32::MAX);
    }
    Ok(history)
}

pub fn save_history(history: &History) -> types::History {
    let events = history.events();
    types::History { events: events.iter().flat_map(to_borsh).collect(), len: events.len() as u32 }
}

fn subject(event: Event) -> Option<Subject> {
    let Event { courier_id, area_id, offer_id, jobs, name, status, version, .. } = event;
    Some(match event.kind {
        EventKind::Expiry => Subject::Server,
        EventKind::Courier => Subject::Courier {
            courier_id: courier_id?,
            status: status?,
            version: version?,
            cause: None,
        },
        EventKind::CourierLost => Subject::CourierWithJobs { courier_id: courier_id?, jobs },
        EventKind::Pass | EventKind::Forfeited => {
            Subject::CourierInArea { courier_id: courier_id?, area_id: area_id?, grounds: None }
        }
        EventKind::Joined
        | EventKind::Left
        | EventKind::Member
        | EventKind::Waitlisted
        | EventKind::LeftWaitlist => Subject::Place {
            courier_id: courier_id?,
            area_id: area_id?,
            queue_version: version?,
            position: event.position?,
            joined_at: event.joined_at?,
            grounds: None,
        },
        EventKind::Offer | EventKind::Job => Subject::Offer {
            offer_id: offer_id?,
            courier_id: courier_id?,
            area_id,
            jobs,
            payload: None,
            decline_reason: None,
        },
        EventKind::Area => Subject::Area { area_id: area_id? },
        EventKind::Hold | EventKind::Counter => Subject::Named { name: name? },
        EventKind::Lease => Subject::Lease { name: name?, token: version? },
        _ => return None,
    })
}
