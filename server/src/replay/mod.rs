//! The server's own ping path and engine, run offline on a clock that the pings set.

mod facts;
mod rebuild;
#[cfg(feature = "rig")]
#[doc(hidden)]
pub mod rig;
mod summary;
mod timeline;

use std::sync::Arc;

use hexrank_engine::checks::invalid;
use hexrank_engine::{ListKind, Now, Tick};
use hexrank_protocol::{
    Area, Event, Id, Ping, PingResult, PutAreas, Query, Queue, Refusal, Reply, Request, Timestamp,
};

pub(crate) use rebuild::routes;
pub use rebuild::{LiveServer, Rebuild, RebuildError, RebuildOptions};
pub use summary::{AreaFigures, Departures, Summary};
pub use timeline::{Arrival, Timeline};

use crate::config::Config;
use crate::handoff::ReplyTo;
use crate::input::recorded::Recorded;
use crate::node::{Node, Scope};
use crate::positions::ping::CheckedPing;
use crate::router::{Caller, Router};
use crate::storage::Engines;
use crate::writer::RoundRunner;
use facts::FactsSoFar;

/// Shows what a server would have made of a history of pings. Nothing is stored.
///
/// The clock, and each ping's arrival, is the greatest `event_ts` so far.
pub struct Replay {
    node: Arc<Node>,
    scope: Scope,
    rounds: RoundRunner,
    now: Now,
    events: Vec<Event>,
    events_taken_through: u64,
    facts: FactsSoFar,
}

/// The author of the commands that a replay gives by itself.
fn author() -> Id {
    Id::new("replay").expect("it is short")
}

impl Replay {
    /// Starts with no couriers and these areas.
    pub fn new(config: Config, areas: Vec<Area>) -> Result<Self, Refusal> {
        let node = Arc::new(Node::new(config, Now::START));
        let mut rounds = RoundRunner::new(node.clone(), Engines::default());
        rounds.start(Now::START, |_| true);
        let (scope, now) = (Scope::unrestricted(&node, None), Now::START);
        let (events, events_taken_through, facts) = Default::default();
        let mut replay = Self { node, scope, rounds, now, events, events_taken_through, facts };
        match replay.call(PutAreas::builder().areas(areas).build().into()) {
            Reply::Refused(refusal) => Err(refusal),
            _ => {
                replay.events.clear();
                Ok(replay)
            }
        }
    }

    /// Runs the expiries that are overdue at the ping's time, and then the ping.
    pub fn ping(&mut self, ping: Ping) -> PingResult {
        // A ping that is refused does not move the clock.
        if CheckedPing::new(&ping, self.now, Tick::MAX).is_ok() {
            self.advance_to(ping.event_ts);
        }
        self.call(ping.into()).try_into().expect("a ping is answered with its result")
    }

    /// Moves the clock on to a line of a [`Timeline`] and takes it. Returns the result of its ping, if it
    /// has a sound one.
    pub fn take(&mut self, arrival: &Arrival) -> Option<PingResult> {
        self.advance_to_line(
            arrival.at,
            arrival.recorded.as_ref().and_then(|(_, recorded)| recorded.fact.as_ref()),
        );
        let mut ping = arrival.ping().cloned();
        if let Some((courier_id, Recorded { standing, fact, is_latest, drops_position, .. })) =
            &arrival.recorded
        {
            ping.iter_mut().for_each(|ping| {
                (ping.is_latest, ping.drops_position) = (*is_latest, *drops_position)
            });
            if let Some((courier_id, standing)) = courier_id.as_ref().zip(standing.as_ref()) {
                self.adopt(courier_id, standing);
                // The standing has what the server made of these.
                ping.iter_mut()
                    .for_each(|ping| (ping.availability_status, ping.tags) = (None, None));
            }
            fact.iter().for_each(|fact| self.follow(courier_id.as_ref(), fact));
        }
        let result =
            self.call(ping?.into()).try_into().expect("a ping is answered with its result");
        arrival.row.as_ref().is_some_and(|row| row.ping.is_ok()).then_some(result)
    }

    /// Performs a command or a read at `at`, or at the clock's time if that is later.
    pub fn perform(&mut self, at: Timestamp, request: Request) -> Reply {
        if matches!(request, Request::Query(Query::AwaitEvents(_))) {
            return invalid("a replay cannot wait; use list_events").into();
        }
        self.advance_to(at);
        self.call(request)
    }

    /// Returns the greatest time so far, if there has been any.
    pub fn clock(&self) -> Option<Timestamp> {
        Some(self.now.wall).filter(|_| self.now != Now::START)
    }

    /// Returns the events since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Returns every queue that has members, whole, in order of area id.
    pub fn queues(&self) -> Vec<Queue> {
        let areas =
            self.rounds.engine().areas().filter(|area| area.queue.len_of(ListKind::Members) > 0);
        areas
            .map(|area| {
                area.queue.read(
                    area.definition.area_id.clone(),
                    ListKind::Members,
                    0,
                    usize::MAX,
                    self.now.wall,
                )
            })
            .collect()
    }

    /// The clock never goes back.
    fn advance_to(&mut self, wall: Timestamp) {
        if wall <= self.now.wall {
            return;
        }
        let until = Now { tick: self.now.tick - self.now.age_of(wall), wall, ..self.now };
        while self.rounds.wake_before(until, |_| true) {
            self.collect_events();
        }
        self.rounds.pass_time(until);
        self.now = until;
    }

    fn call(&mut self, request: Request) -> Reply {
        let mut works = Vec::new();
        let routed =
            Router::new(&self.node, self.now, &self.scope).route(Ok(request), Caller::default());
        routed.or_defer(&mut works, || ReplyTo::Driver).unwrap_or_else(|| {
            self.rounds.accept(works);
            loop {
                self.rounds.round(self.now, |_| true);
                self.collect_events();
                if let Some((_, answer)) = self.rounds.answers().pop() {
                    return answer.into();
                }
            }
        })
    }

    fn collect_events(&mut self) {
        let engine = self.rounds.engine();
        self.events.extend(engine.recent_events().events_after(self.events_taken_through));
        self.events_taken_through = engine.last_event_seq();
    }
}
