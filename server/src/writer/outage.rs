//! Notices that the pings have stopped upstream, and that they are back.
//!
//! The question is put only when a courier's silence is about to have consequences. A fixed
//! threshold would not do: one long enough for a gateway that delivers in bursts would come too
//! late for an area with a short heartbeat.

use crate::clock::Tick;
use crate::engine::Engine;
use crate::node::Node;

/// Whether a large fleet has been wholly silent for at least the latter half of the time that a
/// courier, last heard from at `heard_at`, had until `deadline`. If so, all that time is excused
/// at once, so that nobody else expires before the freeze is logged.
pub fn explains(engine: &Engine, node: &Node, heard_at: Tick, deadline: Tick, now: Tick) -> bool {
    let clock = &node.clock;
    let [courier_since, fleet_since] =
        [heard_at, clock.heard_at()].map(|it| it.max(clock.troubled_at()));
    let is_outage = engine.census().couriers > node.config.couriers.outage_over as usize
        && fleet_since <= courier_since.midpoint(deadline);
    if is_outage {
        clock.note_trouble(fleet_since, now);
    }
    is_outage
}

/// When a ping showed the outage to be over, if the freeze for it is still on.
pub fn ended_at(engine: &Engine, node: &Node) -> Option<Tick> {
    Some(node.clock.heard_at())
        .filter(|heard_at| engine.outage_since().is_some_and(|since| *heard_at >= since))
}
