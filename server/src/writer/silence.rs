//! Notices when a member of a queue, a courier with jobs or one in a fence falls silent.
//!
//! Pings do not touch these timers. A courier is checked when its last known deadline comes, and
//! usually just gets a later one, so the cost is one check per heartbeat and not one per ping.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};

use foldhash::HashMap;
use hexrank_engine::{Engine, Slot, Tick, ticks};

use crate::clock::FleetClock;
use crate::positions::{LockedCourier, PositionStore};

#[derive(Default)]
pub struct SilenceTimers {
    /// A timer that has been replaced by an earlier one stays here, and is passed over when it is due.
    by_time: BinaryHeap<Reverse<(Tick, Slot)>>,
    by_slot: HashMap<Slot, Tick>,
}

/// Returns three deadlines for the courier's next ping: to keep its place in a queue, to keep its jobs
/// from being reported lost, and to stay in its fences.
pub fn deadlines(
    engine: &Engine,
    clock: &FleetClock,
    courier: &LockedCourier<'_>,
) -> [Option<Tick>; 3] {
    let silent_since = courier.heard_at().max(clock.troubled_at());
    let area = engine.waiting_in(courier.slot).filter(|area| !area.rules.paused);
    [
        area.map(|area| {
            silent_since.max(area.resumed_at).max(engine.placed_at(courier.slot))
                + ticks(area.rules.heartbeat)
        }),
        engine.lost_after(courier.slot).map(|timeout| silent_since + timeout),
        courier.is_in_fence().then(|| silent_since + engine.exit_after()),
    ]
}

#[inline]
fn is_watched(courier: &LockedCourier<'_>) -> bool {
    courier.record.packed_status().is_watched() || courier.is_in_fence()
}

fn due(engine: &Engine, clock: &FleetClock, courier: &LockedCourier<'_>) -> Option<Tick> {
    let watched = is_watched(courier).then(|| deadlines(engine, clock, courier))?;
    watched.into_iter().flatten().min().map(|deadline| deadline + 1)
}

impl SilenceTimers {
    pub fn next_due(&self) -> Option<Tick> {
        self.by_time.peek().map(|Reverse((due, _))| *due)
    }

    /// Sets the courier's timer, so that it is checked no later than its silence would matter.
    #[inline]
    pub fn arm(&mut self, engine: &Engine, clock: &FleetClock, courier: &LockedCourier<'_>) {
        if is_watched(courier) {
            self.arm_watched(engine, clock, courier);
        }
    }

    fn arm_watched(&mut self, engine: &Engine, clock: &FleetClock, courier: &LockedCourier<'_>) {
        let (Some(due), slot) = (due(engine, clock, courier), courier.slot) else { return };
        let armed = self.by_slot.entry(slot).or_insert(Tick::MAX);
        if due < *armed {
            *armed = due;
            self.by_time.push(Reverse((due, slot)));
        }
    }

    /// Checks up to `limit` couriers, and returns the silent ones in order of deadline, marked as
    /// pending.
    pub fn take_due(
        &mut self,
        engine: &Engine,
        positions: &PositionStore,
        clock: &FleetClock,
        now: Tick,
        limit: usize,
    ) -> Vec<Slot> {
        let mut silent = Vec::new();
        for _ in 0..limit {
            let next = self.by_time.peek_mut().filter(|next| next.0.0 <= now);
            let Some(Reverse((armed, slot))) = next.map(PeekMut::pop) else { break };
            if self.by_slot.get(&slot) != Some(&armed) {
                continue;
            }
            self.by_slot.remove(&slot);
            let mut courier = positions.lock(slot);
            if due(engine, clock, &courier).is_some_and(|due| due <= armed) {
                silent.push(courier.mark_pending());
            } else {
                self.arm(engine, clock, &courier);
            }
        }
        silent
    }
}
