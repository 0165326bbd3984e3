//! Copies the engine's changes to where readers find them without a lock.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use hexrank_engine::{AreaKey, AreaState, Change, Engine, Slot};

use super::fence_publisher::FencePublisher;
use super::silence::SilenceTimers;
use crate::geofence::fences::CourierFences;
use crate::geofence::{AreaIndex, CompiledArea};
use crate::node::{Fleet, PublishedState};
use crate::positions::{LockedCourier, PositionUpdate};

#[derive(Default)]
pub struct Publisher {
    changes: Vec<Change>,
    areas: HashMap<AreaKey, Arc<CompiledArea>>,
    areas_changed: bool,
    fences: FencePublisher,
    kept_events_changed: bool,
}

impl Publisher {
    /// Publishes all of the engine's state in place of whatever was published.
    /// [`finish_round`](Self::finish_round) must follow.
    pub fn publish_afresh(
        &mut self,
        engine: &mut Engine,
        fleet: &Fleet,
        timers: &mut SilenceTimers,
    ) {
        if fleet.published.fences.swap(Arc::default()).is_in_use() {
            let couriers = fleet.positions.slots().map(|slot| fleet.positions.lock(slot));
            couriers.for_each(|mut courier| courier.publish_fences(CourierFences::default()));
        }
        *self = Self { areas_changed: true, ..Self::default() };
        if let Some(queues) = LazyLock::get(&fleet.published.queues) {
            queues.pin().retain(|area_id, _| engine.find_area(area_id).is_ok());
        }
        if let Some(counters) = LazyLock::get(&fleet.published.counters) {
            counters.pin().retain(|counter_id, _| engine.get_counter(counter_id).is_ok());
        }
        engine.change_everything();
        self.publish(engine, fleet, timers);
    }

    /// Publishes one operation's changes in their order, so that a courier who changes queue is
    /// seen to leave before being seen to join.
    pub fn publish(&mut self, engine: &mut Engine, fleet: &Fleet, timers: &mut SilenceTimers) {
        const KEPT_CAPACITY: usize = 4096;
        engine.take_changes(&mut self.changes);
        let published = &fleet.published;
        for change in self.changes.drain(..) {
            match change {
                Change::Courier(slot) => publish_courier(slot, engine, fleet, timers),
                Change::AllCouriers => fleet
                    .positions
                    .slots()
                    .for_each(|slot| publish_courier(slot, engine, fleet, timers)),
                Change::Queue(area_id) => match engine.find_area(&area_id) {
                    Ok((_, area)) => _ = published.queues.pin().insert(area_id, area.queue.clone()),
                    Err(_) => _ = published.queues.pin().remove(&area_id),
                },
                Change::Counter(counter_id) => match engine.get_counter(&counter_id) {
                    Ok(counter) => _ = published.counters.pin().insert(counter_id, counter),
                    Err(_) => _ = published.counters.pin().remove(&counter_id),
                },
                Change::Area(key) => {
                    self.areas.remove(&key);
                    self.areas.extend(engine.area(key).map(|area| (key, compile_area(key, area))));
                    self.areas_changed = true;
                }
                Change::TagNames => published.tag_names.store(Arc::new(engine.tag_names().clone())),
                Change::Fence(key) => self.fences.note_fence(key, engine),
                Change::FencesOf(slot) => {
                    let mut courier = fleet.positions.lock(slot);
                    self.fences.publish_courier(&mut courier, engine);
                    timers.arm(engine, &fleet.clock, &courier);
                }
                Change::KeptEvents => self.kept_events_changed = true,
                Change::Miss(_) => {}
            }
        }
        self.changes.shrink_to(KEPT_CAPACITY);
    }

    /// A courier may have fences of its own before its first ping, which must be judged against them.
    pub fn publish_fences_of_newcomer(&self, courier: &mut LockedCourier<'_>, engine: &Engine) {
        if !courier.record.packed_status().is_known() {
            self.fences.publish_courier(courier, engine);
        }
    }

    /// Publishes what is too costly to publish after each operation, and says whether there are new
    /// events. It must come before the round's replies.
    pub fn finish_round(&mut self, engine: &Engine, published: &PublishedState) -> bool {
        if std::mem::take(&mut self.areas_changed) {
            published.areas.store(Arc::new(AreaIndex::new(self.areas.clone())));
        }
        self.fences.finish_round(published);
        let has_new_events = published.recent_events.load().last_seq() != engine.last_event_seq();
        if std::mem::take(&mut self.kept_events_changed) || has_new_events {
            published.recent_events.store(Arc::new(engine.recent_events().clone()));
        }
        has_new_events
    }
}

#[inline]
fn publish_courier(slot: Slot, engine: &Engine, fleet: &Fleet, timers: &mut SilenceTimers) {
    let mut courier = fleet.positions.lock(slot);
    let before = courier.record.packed_status();
    let is_new = !before.is_known();
    courier.publish(
        engine.packed_status(slot),
        engine.shared_profile(slot),
        engine.area_membership(slot),
    );
    if !before.is_available()
        && courier.record.packed_status().is_available()
        && !engine.is_applying_ping()
    {
        courier.note_made_available(engine.state().now.wall);
    }
    if is_new && courier.record.packed_status().is_known() && !engine.has_pinged(slot) {
        // Its absence counts from now, or it would be forgotten at once.
        let now = fleet.clock.tick();
        courier.commit(PositionUpdate::without_fix(engine.reported_at(slot), now), now);
    }
    timers.arm(engine, &fleet.clock, &courier);
}

fn compile_area(key: AreaKey, area: &AreaState) -> Arc<CompiledArea> {
    let compiled = CompiledArea::new(key, area.definition.clone(), area.rules.clone());
    Arc::new(CompiledArea {
        resumed_at: area.resumed_at,
        keeps_places_until: area.keeps_places_until,
        ..compiled
    })
}
