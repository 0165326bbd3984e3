//! Loading and deleting pickup areas.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_protocol::{
    Area, AreaStatus, AreaSummary, AreasLoaded, DeleteArea, EventKind, Id, PutAreas, Reason,
};
use imbl::OrdMap;

use super::history::History;
use super::pace::Pace;
use super::{AreaQueue, Change, Engine, Outcome, Rules, not_found};
use crate::clock::Tick;

/// An area's number. It survives replacement and is never reused, so whatever refers to a deleted
/// area cannot mistake a new one of the same id for it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize,
)]
pub struct AreaKey(pub u64);

#[derive(Clone, Default)]
pub struct Areas {
    pub by_key: OrdMap<AreaKey, Arc<AreaState>>,
    pub keys: OrdMap<Id, AreaKey>,
    pub last_key: u64,
    /// The highest version of any deleted queue. New ones start here, so none appears to fall.
    pub version_floor: u64,
    /// Members of all queues.
    pub queued: usize,
}

#[derive(Clone)]
pub struct AreaState {
    pub definition: Arc<Area>,
    pub rules: Rules,
    /// An operator's pause or resume. It holds until the definition's own status changes.
    pub status_by_hand: Option<AreaStatus>,
    /// When its last pause ended. Silence is not counted from before.
    pub resumed_at: Tick,
    pub queue: AreaQueue,
    pub pace: Pace,
    pub history: History,
}

impl Areas {
    pub(super) fn changes(&self) -> impl Iterator<Item = Change> {
        self.keys.iter().flat_map(|(id, key)| [Change::Area(*key), Change::Queue(id.clone())])
    }
}

impl AreaState {
    pub(super) fn new(definition: Arc<Area>, defaults: &Rules, queue: AreaQueue) -> Self {
        let rules = defaults.overridden_by(&definition.policy);
        let (status_by_hand, resumed_at, pace, history) = Default::default();
        Self { definition, rules, status_by_hand, resumed_at, queue, pace, history }
    }

    pub(super) fn rules_under(&self, defaults: &Rules) -> Rules {
        let mut rules = defaults.overridden_by(&self.definition.policy);
        rules.paused = self.status_by_hand.unwrap_or(rules.status()) == AreaStatus::Paused;
        rules
    }

    pub(super) fn has_room(&self) -> bool {
        self.rules.max_length.is_none_or(|max| self.queue.members.len() < max as usize)
    }

    pub(super) fn summary(&self) -> AreaSummary {
        AreaSummary::builder()
            .area_id(&self.definition.area_id)
            .maybe_name(self.definition.name.clone())
            .maybe_city_id(self.definition.city_id.clone())
            .status(self.rules.status())
            .queue_length(self.queue.members.len() as u32)
            .queue_version(self.queue.version)
            .build()
    }
}

impl Engine {
    pub fn area(&self, key: AreaKey) -> Option<&AreaState> {
        self.state.areas.by_key.get(&key).map(Arc::as_ref)
    }

    pub fn find_area(&self, area_id: &Id) -> Outcome<(AreaKey, &AreaState)> {
        let found = self.area_key(area_id).and_then(|key| Some((key, self.area(key)?)));
        found.ok_or_else(|| not_found("area", area_id))
    }

    pub(super) fn area_key(&self, area_id: &Id) -> Option<AreaKey> {
        self.state.areas.keys.get(area_id).copied()
    }

    /// In order of id.
    pub fn areas(&self) -> impl Iterator<Item = &AreaState> {
        self.state.areas.keys.values().filter_map(|key| self.area(*key))
    }

    pub(super) fn area_mut(&mut self, key: AreaKey) -> &mut AreaState {
        Arc::make_mut(self.state.areas.by_key.get_mut(&key).expect("the area has just been seen"))
    }

    pub(super) fn put_areas(&mut self, command: &PutAreas) -> AreasLoaded {
        let mut loaded = AreasLoaded::builder().created(0).replaced(0).unchanged(0).build();
        for area in &command.areas {
            match self.find_area(&area.area_id) {
                Ok((_, known)) if *known.definition == *area => loaded.unchanged += 1,
                Ok((key, _)) => {
                    loaded.replaced += 1;
                    self.redefine(key, Arc::new(area.clone()));
                }
                Err(_) => {
                    loaded.created += 1;
                    self.create(Arc::new(area.clone()));
                }
            }
        }
        loaded
    }

    pub(super) fn delete_area(&mut self, command: &DeleteArea) -> Outcome<AreaSummary> {
        let (key, area) = self.find_area(&command.area_id)?;
        let summary = area.summary();
        for member in area.queue.clone().everybody() {
            self.give_up_seat(self.engaged_courier(&member.courier_id), Reason::AreaRemoved);
        }
        let version = self.area_mut(key).queue.version;
        let areas = &mut self.state.areas;
        areas.version_floor = areas.version_floor.max(version);
        areas.keys.remove(&command.area_id);
        areas.by_key.remove(&key);
        self.changes.extend([Change::Area(key), Change::Queue(command.area_id.clone())]);
        self.emit(EventKind::Area, Reason::Deleted, |event| {
            event.area_id = Some(command.area_id.clone())
        });
        Ok(summary)
    }

    /// For when the server's defaults have changed.
    pub(super) fn apply_area_defaults(&mut self) {
        for key in self.state.areas.keys.clone().values() {
            self.resolve_rules(*key);
        }
    }

    /// Works out the area's rules again, and brings its queue in line with them.
    pub(super) fn resolve_rules(&mut self, key: AreaKey) {
        let (defaults, now) = (self.state.settings.area_defaults.clone(), self.state.now.tick);
        let area = self.area_mut(key);
        let rules = area.rules_under(&defaults);
        if area.rules.paused && !rules.paused {
            area.resumed_at = now;
        }
        let requires_other_tags = rules.required_tags != area.rules.required_tags;
        area.rules = rules;
        for member in area.queue.clone().everybody() {
            let slot = self.engaged_courier(&member.courier_id);
            // Its deadline for silence may have moved.
            self.note(Change::Courier(slot));
            if requires_other_tags {
                self.review_tags(slot);
            }
        }
        self.admit_waitlisted(key);
        self.note(Change::Area(key));
    }

    pub(super) fn announce_area(&mut self, key: AreaKey, reason: Reason) {
        let area_id = self.area_mut(key).definition.area_id.clone();
        let event = self.emit(EventKind::Area, reason, |event| event.area_id = Some(area_id));
        self.add_to_history(&event, None, Some(key));
    }

    fn create(&mut self, definition: Arc<Area>) {
        let (area_id, areas) = (definition.area_id.clone(), &mut self.state.areas);
        areas.last_key += 1;
        let (key, queue) = (
            AreaKey(areas.last_key),
            AreaQueue { version: areas.version_floor, ..AreaQueue::default() },
        );
        let area = AreaState::new(definition, &self.state.settings.area_defaults, queue);
        areas.keys.insert(area_id.clone(), key);
        areas.by_key.insert(key, Arc::new(area));
        self.changes.extend([Change::Area(key), Change::Queue(area_id)]);
        self.announce_area(key, Reason::Created);
    }

    fn redefine(&mut self, key: AreaKey, definition: Arc<Area>) {
        let area = self.area_mut(key);
        area.status_by_hand.take_if(|_| area.definition.policy.status != definition.policy.status);
        area.definition = definition;
        self.announce_area(key, Reason::Changed);
        self.resolve_rules(key);
    }
}
