//! An event's JSON, in which the token stands inside `by`. The released [`Actor`] cannot take a field.

use serde::{Deserialize, Serialize};

use super::{Actor, Cause, Event, EventKind, FieldChange, Reason};
use crate::{Evidence, Id, Status, Timestamp};

#[derive(Serialize, Deserialize)]
struct By {
    #[serde(flatten)]
    actor: Actor,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<Id>,
}

/// Takes the fields that are left out while they have no value, each with the test for that.
macro_rules! event_json {
    ($($(#[$meta:meta])* $field:ident: $kind:ty, unless $is_absent:literal;)*) => {
        #[derive(Serialize, Deserialize)]
        pub(super) struct EventJson {
            seq: u64,
            at: Timestamp,
            #[serde(rename = "type")]
            kind: EventKind,
            reason: Reason,
            by: By,
            $($(#[$meta])* #[serde(default, skip_serializing_if = $is_absent)] $field: $kind,)*
        }

        impl From<Event> for EventJson {
            fn from(Event { seq, at, kind, reason, by: actor, token, $($field),* }: Event) -> Self {
                Self { seq, at, kind, reason, by: By { actor, token }, $($field),* }
            }
        }

        impl From<EventJson> for Event {
            fn from(EventJson { seq, at, kind, reason, by, $($field),* }: EventJson) -> Self {
                Self { seq, at, kind, reason, by: by.actor, token: by.token, $($field),* }
            }
        }
    };
}

event_json! {
    courier_id: Option<Id>, unless "Option::is_none";
    area_id: Option<Id>, unless "Option::is_none";
    offer_id: Option<u64>, unless "Option::is_none";
    jobs: Vec<Id>, unless "Vec::is_empty";
    name: Option<Id>, unless "Option::is_none";
    status: Option<Status>, unless "Option::is_none";
    version: Option<u64>, unless "Option::is_none";
    position: Option<u32>, unless "Option::is_none";
    joined_at: Option<Timestamp>, unless "Option::is_none";
    changes: Vec<FieldChange>, unless "Vec::is_empty";
    fence_id: Option<Id>, unless "Option::is_none";
    cause: Option<Cause>, unless "Option::is_none";
    once: bool, unless "std::ops::Not::not";
    #[serde(with = "crate::embedded_json")]
    payload: Option<String>, unless "Option::is_none";
    decline_reason: Option<String>, unless "Option::is_none";
    evidence: Option<Box<Evidence>>, unless "Option::is_none";
    other_area_id: Option<Id>, unless "Option::is_none";
}
