//! Where each courier's [`Presence`] is kept.
//!
//! Nearly every courier is either nowhere, or in a queue with nothing else going on, and its record
//! has room to say so. The others have theirs in a table.

use hexrank_engine::{AreaKey, AreaMembership, MembershipState};

use super::arena::{Arena, Indexes};
use super::roster::MAX_COURIERS;
use crate::geofence::tracker::Presence;
use crate::sync::Mutex;

/// A presence as a record holds it. Either number is below [`MAX_COURIERS`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StoredPresence {
    Nowhere,
    QueuedIn { area: u32 },
    InTable { index: u32 },
}

/// Whoever calls a method must hold the lock of the courier whose presence it is.
pub struct PresenceTable {
    presences: Arena<Mutex<Presence>>,
    indexes: Indexes,
}

impl Default for PresenceTable {
    fn default() -> Self {
        Self { presences: Arena::new(MAX_COURIERS), indexes: Indexes::new(0, MAX_COURIERS) }
    }
}

impl PresenceTable {
    #[inline(always)]
    pub fn get(&self, stored: StoredPresence) -> Presence {
        match stored {
            StoredPresence::Nowhere => Presence::default(),
            StoredPresence::QueuedIn { area } => {
                let state =
                    MembershipState::Queued { area: AreaKey(area.into()), leaving_since: None };
                let membership = AreaMembership { state: Some(state), barred_from: Vec::new() };
                Presence { run: None, membership }
            }
            StoredPresence::InTable { index } => self.read(index),
        }
    }

    fn read(&self, index: u32) -> Presence {
        self.presences.get(index).lock().clone()
    }

    /// Stores `presence` in place of `old`, and returns what the record must hold from now on.
    pub fn replace(&self, old: StoredPresence, presence: Presence) -> StoredPresence {
        let old_index =
            if let StoredPresence::InTable { index } = old { Some(index) } else { None };
        if let Some(short) = short_form(&presence) {
            old_index.into_iter().for_each(|index| self.indexes.give_back(index));
            return short;
        }
        let index =
            old_index.or_else(|| self.indexes.take()).expect("there is one for each courier");
        *self.presences.get(index).lock() = presence;
        StoredPresence::InTable { index }
    }
}

fn short_form(Presence { run, membership }: &Presence) -> Option<StoredPresence> {
    match membership.state {
        _ if run.is_some() || !membership.barred_from.is_empty() => None,
        None => Some(StoredPresence::Nowhere),
        Some(MembershipState::Queued { area, leaving_since: None })
            if area.0 < MAX_COURIERS.into() =>
        {
            Some(StoredPresence::QueuedIn { area: area.0 as u32 })
        }
        Some(_) => None,
    }
}
