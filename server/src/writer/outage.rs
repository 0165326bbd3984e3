//! Notices that the pings have stopped upstream, and that they are back.
//!
//! The question is put only when a courier's silence is about to have consequences. A fixed
//! threshold would not do: one long enough for a gateway that delivers in bursts would come too
//! late for an area with a short heartbeat.

use hexrank_protocol::BaseStatus;

use crate::clock::Tick;
use crate::engine::Engine;
use crate::node::Node;

/// A courier whose position is this much older than the fleet's newest was not at work.
const AT_WORK_MS: Tick = 300_000;

#[derive(Default)]
pub struct OutageDetector {
    /// When the last ping was heard, and whether a large fleet was at work then.
    counted: Option<(Tick, bool)>,
}

impl OutageDetector {
    /// Whether a large fleet has been wholly silent for at least the latter half of the time from
    /// `from` to `until`. If so, all its silence is excused at once, so that nobody else expires
    /// before the freeze is logged.
    pub fn explain(&mut self, node: &Node, from: Tick, until: Tick, now: Tick) -> bool {
        let clock = &node.clock;
        let [from, silent_since] = [from, clock.heard_at()].map(|it| it.max(clock.troubled_at()));
        let is_outage = silent_since <= from.midpoint(until) && self.is_fleet_large(node);
        if is_outage {
            clock.note_trouble(silent_since, now);
        }
        is_outage
    }

    /// It goes through the whole fleet, but only once for each silence.
    fn is_fleet_large(&mut self, node: &Node) -> bool {
        let heard_at = node.clock.heard_at();
        self.counted.take_if(|(counted_at, _)| *counted_at != heard_at);
        let count = || {
            let records = || node.positions.slots().map(|slot| node.positions.record(slot));
            let newest = records().filter_map(|it| Some(it.fix()?.at)).max().unwrap_or(0);
            let mut at_work = records().filter(|it| {
                it.standing().base() != BaseStatus::Offline
                    && it.fix().is_some_and(|fix| newest - fix.at <= AT_WORK_MS)
            });
            (heard_at, at_work.nth(node.config.couriers.outage_over as usize).is_some())
        };
        self.counted.get_or_insert_with(count).1
    }
}

/// When a ping showed the outage to be over, if the freeze for it is still on.
pub fn ended_at(engine: &Engine, node: &Node) -> Option<Tick> {
    Some(node.clock.heard_at())
        .filter(|heard_at| engine.outage_since().is_some_and(|since| *heard_at >= since))
}
