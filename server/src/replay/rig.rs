//! The server's stages one at a time, without sockets or a disk, for the benchmarks and the fuzzers.

use hexrank_engine::storage::{Format, read_entry, save_snapshot};
use hexrank_engine::{Now, SessionRequest};
use hexrank_protocol::wire::{FrameReader, Version};
use hexrank_protocol::{Position, Reply, Timestamp};

use super::Replay;
use crate::access::Rights;
use crate::handoff::{ReplyTo, Work};
use crate::net::prefetch_couriers;
use crate::node::Node;
use crate::positions::{LikelySlots, PREFETCH_LEN, Roster};
use crate::router::{Caller, Router};
use crate::sphere::Point;
use crate::storage::load_state;

/// A [`Replay`] that is fed frames. It is no part of the stable interface.
pub struct Rig(pub Replay);

/// The side of a [`Rig`] that any number of threads may use.
#[derive(Clone, Copy)]
pub struct Port<'a> {
    node: &'a Node,
    now: Now,
}

/// Requests that wait for [`Rig::decide`].
pub struct Deferred(Vec<Work>);

impl Rig {
    /// Sets the clock.
    pub fn advance_to(&mut self, wall: Timestamp) {
        self.0.advance_to(wall);
    }

    /// The state as a snapshot holds it.
    pub fn snapshot(&self) -> Vec<u8> {
        save_snapshot(self.0.rounds.engine().state(), self.0.node.fleet.positions.roster()).bytes
    }

    /// Returns the side that takes requests.
    pub fn port(&self) -> Port<'_> {
        Port { node: &self.0.node, now: self.0.now }
    }

    /// Does what the writer does, but for the disk.
    pub fn decide(&mut self, Deferred(mut works): Deferred, mut answer: impl FnMut(Reply)) {
        let Replay { rounds, now, .. } = &mut self.0;
        while !works.is_empty() || rounds.has_parked() {
            rounds.round(*now, &mut works, |_| true);
            rounds.answers.drain(..).for_each(|(_, next)| answer(next.into()));
        }
    }
}

/// Reads the state of a snapshot in the format with this number.
pub fn read_snapshot(format: u16, state: &[u8]) -> std::io::Result<()> {
    load_state(known_format(format), state, &Roster::default()).map(drop)
}

/// Reads the payload of a log entry in the format with this number.
pub fn read_decisions(format: u16, payload: &[u8]) -> std::io::Result<()> {
    read_entry(known_format(format), payload).map(drop)
}

fn known_format(number: u16) -> Format {
    Format::from_number(number).expect("the caller names a format that exists")
}

impl Port<'_> {
    /// Does what an I/O thread does with whole, well-formed frames from a client with safe retries.
    pub fn serve(self, mut frames: &[u8], mut answer: impl FnMut(Reply)) -> Deferred {
        let (mut reader, mut works) = (FrameReader::default(), Vec::new());
        let mut router = Router::new(self.node, self.now, Rights::ALL);
        let mut likely_slots = LikelySlots::default();
        for served in 0.. {
            if served % PREFETCH_LEN == 0 {
                likely_slots = prefetch_couriers(reader.clone(), frames, &router);
            }
            let Ok(Some(item)) = reader.next_item(&mut frames) else { break };
            let session_request =
                SessionRequest { session: 1, sequence: item.request_id, confirmed: item.confirmed };
            let caller = Caller {
                session_request: Some(session_request),
                is_waiting: !works.is_empty(),
                likely_slot: likely_slots[served % PREFETCH_LEN],
            };
            let routed = router.route(item.read_request(Version::NEWEST), caller);
            if let Some(reply) = routed.or_defer(&mut works, || ReplyTo::Driver) {
                answer(reply);
            }
        }
        Deferred(works)
    }

    /// How many of the positions are in a pickup area.
    pub fn count_in_areas(self, positions: &[Position]) -> usize {
        let areas = self.node.fleet.published.areas.load();
        let points = positions.iter().filter_map(|position| Point::from_position(*position).ok());
        points.filter(|point| areas.winner(*point, |_| true).is_some()).count()
    }
}
