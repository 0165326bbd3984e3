//! Copies the engine's fences to where pings are judged against them.

use std::sync::Arc;

use foldhash::HashMap;
use hexrank_engine::{Engine, FenceKey};

use crate::geofence::Shape;
use crate::geofence::fences::{CompiledFence, CourierFences};
use crate::node::PublishedState;
use crate::positions::LockedCourier;

#[derive(Default)]
pub struct FencePublisher {
    compiled: HashMap<FenceKey, Arc<CompiledFence>>,
    /// The fences for every courier that this round has added and removed.
    added: Vec<Arc<CompiledFence>>,
    removed: Vec<Arc<CompiledFence>>,
    was_in_use: bool,
}

impl FencePublisher {
    /// Notes that a fence has been made or has ended. Its outline never changes under one key.
    pub fn note_fence(&mut self, key: FenceKey, engine: &Engine) {
        let is_shared = |fence: &Arc<CompiledFence>| fence.definition.courier_id.is_none();
        match engine.fence(key) {
            Some(definition) => {
                let shape =
                    Shape::new(&definition.outline).expect("it was checked before it was logged");
                let fence = Arc::new(CompiledFence { key, definition: definition.clone(), shape });
                self.added.extend(Some(fence.clone()).filter(is_shared));
                self.compiled.insert(key, fence);
            }
            None => self.removed.extend(self.compiled.remove(&key).filter(is_shared)),
        }
    }

    /// Publishes a courier's own fences and its stays. The fences must have been noted.
    pub fn publish_courier(&self, courier: &mut LockedCourier<'_>, engine: &Engine) {
        let Some(courier_id) = courier.id() else { return };
        // A fence that is missing has been made by this very input, and its turn is yet to come.
        let compiled = |key| self.compiled.get(&key).cloned();
        let own = engine.own_fences(&courier_id).into_iter().filter_map(compiled);
        let stays =
            engine.stays_of(&courier_id).filter_map(|(key, stay)| Some((compiled(key)?, stay)));
        courier.publish_fences(CourierFences::new(own.collect(), stays.collect()));
    }

    #[inline]
    pub fn finish_round(&mut self, published: &PublishedState) {
        let is_in_use = !self.compiled.is_empty();
        if std::mem::replace(&mut self.was_in_use, is_in_use) != is_in_use
            || self.added.len() + self.removed.len() > 0
        {
            let (added, removed) =
                (std::mem::take(&mut self.added), std::mem::take(&mut self.removed));
            let changed = published.fences.load().changed(&added, &removed, is_in_use);
            published.fences.store(Arc::new(changed));
        }
    }
}
