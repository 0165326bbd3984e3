//! How far this node has come with taking erased couriers out of its files.
//!
//! ```text
//! erasure ─► scrub, in the log ─► positions and recordings are cleaned ─► a snapshot replaces the log
//! ```
//!
//! The scrub's log entry is the last record of who was erased. So no snapshot may replace it before the
//! cleaning is done, and a start after a crash then finds the entry and cleans again.

use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicI64, AtomicU64};

use crossbeam_channel::{Receiver, Sender};
use hexrank_engine::{Scrubber, Tick};
use hexrank_protocol::Id;

pub struct Scrubs {
    /// Scrubs are due at the multiples of this in the server's time, so that all fleets share a snapshot.
    period: Tick,
    /// Erasures up to this time need not wait for their subscribers, since a node is stopping.
    hurried_through: AtomicI64,
    sender: Sender<Cleaning>,
    /// The maintenance thread takes the cleanings from here.
    pub cleanings: Receiver<Cleaning>,
    /// How many scrubs have come to each stage.
    requested: AtomicU64,
    cleaned: AtomicU64,
    finished: AtomicU64,
}

/// The couriers who must be taken out of one fleet's recordings.
pub struct Cleaning {
    pub fleet: Id,
    pub is_erased: Box<dyn Fn(&Id) -> bool + Send>,
}

impl Scrubs {
    /// An erasure is scrubbed after at least half of `erase_within`, and at most all of it.
    pub fn new(erase_within: Tick) -> Self {
        let (sender, cleanings) = crossbeam_channel::unbounded();
        let (requested, cleaned, finished) = Default::default();
        let (period, hurried_through) = ((erase_within / 2).max(1), AtomicI64::new(-1));
        Self { period, hurried_through, sender, cleanings, requested, cleaned, finished }
    }

    /// The time of the latest erasure whose scrub is due at `now`. Both are the server's times.
    pub fn due_through(&self, now: Tick) -> Tick {
        (now - now % self.period - self.period).max(self.hurried_through.load(Acquire))
    }

    /// When the scrub of an erasure is due, unless it is hurried.
    pub fn due_at(&self, erased_at: Tick) -> Tick {
        (erased_at + self.period - 1) / self.period * self.period + self.period
    }

    /// Makes the scrubs of all erasures up to `now` due.
    pub fn hurry(&self, now: Tick) {
        self.hurried_through.fetch_max(now, AcqRel);
    }

    /// Has the files follow a scrub that the engine has made.
    pub fn request(&self, fleet: &Id, is_erased: impl Fn(&Id) -> bool + Send + 'static) {
        self.requested.fetch_add(1, AcqRel);
        let cleaning = Cleaning { fleet: fleet.clone(), is_erased: Box::new(is_erased) };
        self.sender.send(cleaning).expect("the receiver is kept here");
    }

    /// Does the same for the scrubs that a start has found in the log.
    pub fn resume(&self, scrubs: Vec<(Id, Scrubber)>) {
        for (fleet, scrubber) in scrubs {
            self.request(&fleet, move |courier_id| scrubber.includes(courier_id));
        }
    }

    pub fn note_cleaned(&self, count: usize) {
        self.cleaned.fetch_add(count as u64, AcqRel);
    }

    /// Notes that the first `count` scrubs are in a snapshot, and that the log before it is deleted.
    pub fn note_finished(&self, count: u64) {
        self.finished.fetch_max(count, AcqRel);
    }

    pub fn requested(&self) -> u64 {
        self.requested.load(Acquire)
    }

    pub fn allow_snapshot(&self) -> bool {
        self.cleaned.load(Acquire) == self.requested()
    }

    /// How many scrubs have left traces in the files so far.
    pub fn unfinished(&self) -> u64 {
        let finished = self.finished.load(Acquire);
        self.requested() - finished
    }
}
