//! Copies the engine's changes to where readers find them without a lock.

use std::sync::Arc;

use foldhash::HashMap;

use super::silence::SilenceTimers;
use crate::engine::{AreaKey, AreaState, Change, Engine};
use crate::geofence::{AreaIndex, CompiledArea, Shape};
use crate::node::Node;
use crate::positions::Slot;

#[derive(Default)]
pub struct Publisher {
    changes: Vec<Change>,
    areas: HashMap<AreaKey, Arc<CompiledArea>>,
    areas_changed: bool,
}

impl Publisher {
    /// Shows all of the engine's state, in place of whatever was shown.
    pub fn publish_afresh(&mut self, engine: &mut Engine, node: &Node, timers: &mut SilenceTimers) {
        *self = Self { areas_changed: true, ..Self::default() };
        node.published.queues.pin().retain(|area_id, _| engine.find_area(area_id).is_ok());
        node.published
            .counters
            .pin()
            .retain(|counter_id, _| engine.get_counter(counter_id).is_ok());
        engine.change_everything();
        self.publish(engine, node, timers);
        self.finish_round(engine, node);
    }

    /// Called after each operation, and keeps its order: a courier who changes queue is seen to
    /// leave before being seen to join.
    pub fn publish(&mut self, engine: &mut Engine, node: &Node, timers: &mut SilenceTimers) {
        const KEPT_CAPACITY: usize = 4096;
        engine.take_changes(&mut self.changes);
        let published = &node.published;
        for change in self.changes.drain(..) {
            match change {
                Change::Courier(slot) => publish_courier(slot, engine, node, timers),
                Change::AllCouriers => node
                    .positions
                    .slots()
                    .for_each(|slot| publish_courier(slot, engine, node, timers)),
                Change::Queue(area_id) => match engine.find_area(&area_id) {
                    Ok((_, area)) => _ = published.queues.pin().insert(area_id, area.line.clone()),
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
            }
        }
        self.changes.shrink_to(KEPT_CAPACITY);
    }

    /// Publishes what is too costly to do after each operation. It still comes before the replies.
    pub fn finish_round(&mut self, engine: &Engine, node: &Node) {
        if std::mem::take(&mut self.areas_changed) {
            node.published.areas.store(Arc::new(AreaIndex::new(self.areas.clone())));
        }
        if node.published.journal.load().last_seq != engine.last_event_seq() {
            node.published.journal.store(Arc::new(engine.journal().clone()));
            node.feed.announce_events();
        }
        node.metrics.record_census(&engine.census());
    }
}

#[inline]
fn publish_courier(slot: Slot, engine: &Engine, node: &Node, timers: &mut SilenceTimers) {
    let mut courier = node.positions.lock(slot);
    courier.publish(engine.standing(slot), engine.tags(slot), engine.ties(slot));
    timers.arm(engine, node, &courier);
}

fn compile_area(
    key: AreaKey,
    AreaState { definition, rules, .. }: &AreaState,
) -> Arc<CompiledArea> {
    let shape = |outline| Shape::new(outline).expect("outlines are checked before they are logged");
    Arc::new(CompiledArea {
        key,
        id: definition.area_id.clone(),
        definition: definition.clone(),
        rules: rules.clone(),
        shape: shape(&definition.outline),
        serves: definition.serves.as_ref().map(shape),
    })
}
