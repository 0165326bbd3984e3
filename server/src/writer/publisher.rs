//! Copies the engine's changes to where readers find them without a lock.

use std::sync::Arc;

use foldhash::HashMap;

use super::watch::Watch;
use crate::engine::{AreaKey, AreaState, Change, Engine};
use crate::geofence::{Fence, Fences, Shape};
use crate::node::Node;
use crate::positions::Slot;

#[derive(Default)]
pub struct Publisher {
    changes: Vec<Change>,
    fences: HashMap<AreaKey, Arc<Fence>>,
    fences_changed: bool,
}

impl Publisher {
    /// Shows all of the engine's state, in place of whatever was shown.
    pub fn publish_afresh(&mut self, engine: &mut Engine, node: &Node, watch: &mut Watch) {
        *self = Self { fences_changed: true, ..Self::default() };
        node.board.queues.pin().retain(|area_id, _| engine.find_area(area_id).is_ok());
        node.board.counters.pin().retain(|counter_id, _| engine.get_counter(counter_id).is_ok());
        engine.change_everything();
        self.publish(engine, node, watch);
        self.finish_round(engine, node);
    }

    /// Called after each operation, and keeps its order: a courier who changes queue is seen to
    /// leave before being seen to join.
    pub fn publish(&mut self, engine: &mut Engine, node: &Node, watch: &mut Watch) {
        const KEPT_CAPACITY: usize = 4096;
        engine.take_changes(&mut self.changes);
        let board = &node.board;
        for change in self.changes.drain(..) {
            match change {
                Change::Courier(slot) => publish_courier(slot, engine, node, watch),
                Change::AllCouriers => {
                    node.fleet.slots().for_each(|slot| publish_courier(slot, engine, node, watch))
                }
                Change::Queue(area_id) => match engine.find_area(&area_id) {
                    Ok((_, area)) => drop(board.queues.pin().insert(area_id, area.line.clone())),
                    Err(_) => drop(board.queues.pin().remove(&area_id)),
                },
                Change::Counter(counter_id) => match engine.get_counter(&counter_id) {
                    Ok(counter) => drop(board.counters.pin().insert(counter_id, counter)),
                    Err(_) => drop(board.counters.pin().remove(&counter_id)),
                },
                Change::Area(key) => {
                    self.fences.remove(&key);
                    self.fences.extend(engine.area(key).map(|area| (key, fence(key, area))));
                    self.fences_changed = true;
                }
                Change::TagNames => board.tag_names.store(Arc::new(engine.tag_names().clone())),
            }
        }
        self.changes.shrink_to(KEPT_CAPACITY);
    }

    /// Publishes what is too costly to do after each operation. It still comes before the replies.
    pub fn finish_round(&mut self, engine: &Engine, node: &Node) {
        if std::mem::take(&mut self.fences_changed) {
            node.board.fences.store(Arc::new(Fences::new(self.fences.clone())));
        }
        if node.board.journal.load().last_seq != engine.last_event_seq() {
            node.board.journal.store(Arc::new(engine.journal().clone()));
            node.feed.announce_events();
        }
        node.metrics.record_census(&engine.census());
    }
}

#[inline]
fn publish_courier(slot: Slot, engine: &Engine, node: &Node, watch: &mut Watch) {
    let mut courier = node.fleet.lock(slot);
    courier.publish(engine.standing(slot), engine.tags(slot), engine.ties(slot));
    watch.arm(engine, node, &courier);
}

fn fence(key: AreaKey, AreaState { definition, rules, .. }: &AreaState) -> Arc<Fence> {
    let shape = |outline| Shape::new(outline).expect("outlines are checked before they are logged");
    Arc::new(Fence {
        key,
        id: definition.area_id.clone(),
        definition: definition.clone(),
        rules: rules.clone(),
        shape: shape(&definition.outline),
        serves: definition.serves.as_ref().map(shape),
    })
}
