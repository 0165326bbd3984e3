//! The server's stages one at a time, without sockets or a disk, for the benchmarks and the fuzzers.

use hexrank_engine::storage::{Format, read_entry};
use hexrank_engine::{Now, SessionRequest};
use hexrank_protocol::wire::{FrameReader, Version};
use hexrank_protocol::{Position, Reply, Timestamp};

use super::Replay;
use crate::handoff::{ReplyTo, Work};
use crate::net::{prefetch_couriers, serve_offline};
use crate::node::{Node, Scope};
use crate::positions::{LikelySlots, PREFETCH_LEN};
use crate::router::{Caller, Router};
use crate::sphere::Point;
use crate::storage::load_new_engines;

/// A [`Replay`] that is fed frames. It is no part of the stable interface.
pub struct Rig(pub Replay);

/// The side of a [`Rig`] that any number of threads may use.
#[derive(Clone, Copy)]
pub struct Port<'a> {
    node: &'a Node,
    scope: &'a Scope,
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
        self.0.rounds.copy_state().save().bytes
    }

    /// Returns the side that takes requests.
    pub fn port(&self) -> Port<'_> {
        Port { node: &self.0.node, scope: &self.0.scope, now: self.0.now }
    }

    /// Does what the server does with a Redis client's bytes, and returns its own.
    pub fn serve_resp(&mut self, input: &[u8]) -> Vec<u8> {
        let Replay { node, rounds, now, .. } = &mut self.0;
        serve_offline(node, *now, input, |works| {
            rounds.accept(works);
            while rounds.has_waiting() {
                rounds.round(*now, |_| true);
            }
            std::mem::take(rounds.answers())
        })
    }

    /// Does what the writer does, but for the disk.
    pub fn decide(&mut self, Deferred(works): Deferred, mut answer: impl FnMut(Reply)) {
        let Replay { rounds, now, .. } = &mut self.0;
        rounds.accept(works);
        while rounds.has_waiting() {
            rounds.round(*now, |_| true);
            rounds.answers().drain(..).for_each(|(_, next)| answer(next.into()));
        }
    }
}

/// Reads the state of a snapshot in the format with this number.
pub fn read_snapshot(format: u16, state: &[u8]) -> std::io::Result<()> {
    load_new_engines(known_format(format), state).map(drop)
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
        let mut router = Router::new(self.node, self.now, self.scope);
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
        let areas = self.scope.fleet.published.areas.load();
        let points = positions.iter().filter_map(|position| Point::from_position(*position).ok());
        points.filter(|point| areas.winner(*point, |_| true).is_some()).count()
    }
}
