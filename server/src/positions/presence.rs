//! Where each courier's [`Presence`] is kept.
//!
//! Nearly every courier is either nowhere, or in a queue with nothing else going on, and its record
//! has room to say so. Most of the others are only dwelling, which takes two words in one table. The
//! rest have their whole presence in another.

use std::sync::atomic::Ordering::Relaxed;

use hexrank_engine::{AreaKey, AreaMembership, MembershipState};
use hexrank_protocol::Timestamp;

use super::arena::{Arena, Indexes};
use super::roster::MAX_COURIERS;
use crate::geofence::tracker::{DwellRun, Presence};
use crate::sync::{AtomicI64, AtomicU64, Mutex};

/// A presence as a record holds it. Each number is below [`MAX_COURIERS`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StoredPresence {
    Nowhere,
    QueuedIn { area: u32 },
    Dwelling { index: u32 },
    Other { index: u32 },
}

/// Whoever calls a method must hold the lock of the courier whose presence it is.
#[derive(Default)]
pub struct PresenceTable {
    /// The area and the start of each dwell run.
    runs: Pool<(AtomicU64, AtomicI64)>,
    others: Pool<Mutex<Presence>>,
}

/// Room for an item for each courier.
struct Pool<T> {
    items: Arena<T>,
    indexes: Indexes,
}

impl<T: Default> Default for Pool<T> {
    fn default() -> Self {
        Self { items: Arena::new(MAX_COURIERS), indexes: Indexes::new(0, MAX_COURIERS) }
    }
}

impl<T: Default> Pool<T> {
    fn take(&self) -> (u32, &T) {
        let index = self.indexes.take().expect("there is one for each courier");
        (index, self.items.get(index))
    }
}

impl PresenceTable {
    #[inline(always)]
    pub fn get(&self, stored: StoredPresence) -> Presence {
        let state = match stored {
            StoredPresence::Nowhere | StoredPresence::Dwelling { .. } => None,
            StoredPresence::QueuedIn { area } => {
                Some(MembershipState::Queued { area: AreaKey(area.into()), leaving_since: None })
            }
            StoredPresence::Other { index } => return self.other(index),
        };
        Presence {
            run: self.run(stored),
            membership: AreaMembership { state, barred_from: Vec::new() },
            notes: None,
        }
    }

    #[inline(always)]
    pub fn run(&self, stored: StoredPresence) -> Option<DwellRun> {
        match stored {
            StoredPresence::Nowhere | StoredPresence::QueuedIn { .. } => None,
            StoredPresence::Dwelling { index } => {
                let (area, since) = self.runs.items.get(index);
                let since = Timestamp::from_unix_ms(since.load(Relaxed));
                Some(DwellRun { area: AreaKey(area.load(Relaxed)), since })
            }
            StoredPresence::Other { index } => self.others.items.get(index).lock().run,
        }
    }

    fn other(&self, index: u32) -> Presence {
        self.others.items.get(index).lock().clone()
    }

    /// Stores `presence` in place of `old`, and returns what the record must hold from now on.
    pub fn replace(&self, old: StoredPresence, presence: Presence) -> StoredPresence {
        match old {
            StoredPresence::Nowhere | StoredPresence::QueuedIn { .. } => {}
            StoredPresence::Dwelling { index } => self.runs.indexes.give_back(index),
            StoredPresence::Other { index } => {
                // The notes have positions in them, which must not outlast an erasure.
                *self.others.items.get(index).lock() = Presence::default();
                self.others.indexes.give_back(index)
            }
        }
        let has_more = presence.notes.is_some() || !presence.membership.barred_from.is_empty();
        match (presence.run, presence.membership.state, has_more) {
            (None, None, false) => StoredPresence::Nowhere,
            (None, Some(MembershipState::Queued { area, leaving_since: None }), false)
                if area.0 < MAX_COURIERS.into() =>
            {
                StoredPresence::QueuedIn { area: area.0 as u32 }
            }
            (Some(run), None, false) => {
                let (index, (area, since)) = self.runs.take();
                area.store(run.area.0, Relaxed);
                since.store(run.since.unix_ms(), Relaxed);
                StoredPresence::Dwelling { index }
            }
            _ => {
                let (index, other) = self.others.take();
                *other.lock() = presence;
                StoredPresence::Other { index }
            }
        }
    }
}
