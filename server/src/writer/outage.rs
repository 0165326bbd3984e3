//! Notices that pings have stopped arriving from the whole fleet, and that they have resumed.
//!
//! The check is made only when a courier's silence is about to have consequences. A fixed threshold
//! would not do, because one long enough for a gateway that delivers in bursts would come too late
//! for an area with a short heartbeat.

use hexrank_engine::{Engine, Tick};
use hexrank_protocol::BaseStatus;

use crate::clock::FleetClock;
use crate::positions::PositionStore;

/// A courier whose position is this much older than the fleet's newest was not at work.
const AT_WORK_MS: Tick = 300_000;

pub struct OutageDetector {
    /// A fleet is large if more couriers than this are at work.
    outage_over: u32,
    /// When the last ping was heard, and whether a large fleet was at work then.
    counted: Option<(Tick, bool)>,
}

impl OutageDetector {
    pub fn new(outage_over: u32) -> Self {
        Self { outage_over, counted: None }
    }

    /// Whether a large fleet has been wholly silent for at least the latter half of the time from
    /// `from` to `until`. If so, all its silence is excused at once, so that nobody else expires
    /// before the freeze is logged.
    pub fn explain(
        &mut self,
        positions: &PositionStore,
        clock: &FleetClock,
        from: Tick,
        until: Tick,
        now: Tick,
    ) -> bool {
        let [from, silent_since] =
            [from, clock.heard_at()].map(|time| time.max(clock.troubled_at()));
        let is_outage = silent_since <= from.midpoint(until)
            && self.is_fleet_large(positions, clock.heard_at());
        if is_outage {
            clock.note_trouble(silent_since, now);
        }
        is_outage
    }

    /// Counting goes through the whole fleet, so it is done only once for each silence.
    fn is_fleet_large(&mut self, positions: &PositionStore, heard_at: Tick) -> bool {
        self.counted.take_if(|(counted_at, _)| *counted_at != heard_at);
        let count = || {
            let records = || positions.slots().map(|slot| positions.record(slot));
            let newest = records().filter_map(|record| Some(record.fix()?.at)).max().unwrap_or(0);
            let mut at_work = records().filter(|record| {
                record.packed_status().base() != BaseStatus::Offline
                    && record.fix().is_some_and(|fix| newest - fix.at <= AT_WORK_MS)
            });
            (heard_at, at_work.nth(self.outage_over as usize).is_some())
        };
        self.counted.get_or_insert_with(count).1
    }
}

/// Returns when a ping showed the outage to be over, if expiry is still frozen because of it.
pub fn ended_at(engine: &Engine, clock: &FleetClock) -> Option<Tick> {
    Some(clock.heard_at())
        .filter(|heard_at| engine.outage_since().is_some_and(|since| *heard_at >= since))
}
