//! Loading and deleting pickup areas.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_protocol::{
    Area, AreaSummary, AreasLoaded, DeleteArea, EventKind, Id, PutAreas, Reason,
};
use imbl::OrdMap;

use super::{Change, Engine, Line, Outcome, Rules, not_found};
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
    /// When its last pause ended. Silence is not counted from before.
    pub resumed_at: Tick,
    pub line: Line,
}

impl Areas {
    pub(super) fn changes(&self) -> impl Iterator<Item = Change> {
        self.keys.iter().flat_map(|(id, key)| [Change::Area(*key), Change::Queue(id.clone())])
    }
}

impl AreaState {
    pub(super) fn summary(&self) -> AreaSummary {
        AreaSummary::builder()
            .area_id(&self.definition.area_id)
            .maybe_name(self.definition.name.clone())
            .maybe_city_id(self.definition.city_id.clone())
            .status(self.rules.status())
            .queue_length(self.line.members.len() as u32)
            .queue_version(self.line.version)
            .build()
    }
}

impl Engine {
    pub fn area(&self, key: AreaKey) -> Option<&AreaState> {
        self.state.areas.by_key.get(&key).map(Arc::as_ref)
    }

    pub fn find_area(&self, area_id: &Id) -> Outcome<(AreaKey, &AreaState)> {
        let key = self.state.areas.keys.get(area_id);
        key.and_then(|key| Some((*key, self.area(*key)?))).ok_or_else(|| not_found("area", area_id))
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
            let reason = match self.find_area(&area.area_id) {
                Ok((_, known)) if *known.definition == *area => {
                    loaded.unchanged += 1;
                    continue;
                }
                Ok((key, _)) => {
                    loaded.replaced += 1;
                    self.redefine(key, Arc::new(area.clone()));
                    Reason::Changed
                }
                Err(_) => {
                    loaded.created += 1;
                    self.create(Arc::new(area.clone()));
                    Reason::Created
                }
            };
            self.emit(EventKind::Area, reason, |event| event.area_id = Some(area.area_id.clone()));
        }
        loaded
    }

    pub(super) fn delete_area(&mut self, command: &DeleteArea) -> Outcome<AreaSummary> {
        let (key, area) = self.find_area(&command.area_id)?;
        let (summary, members) = (area.summary(), area.line.members.clone());
        for member in members.values() {
            self.give_up_seat(self.engaged_courier(&member.courier_id), Reason::AreaRemoved);
        }
        let version = self.area_mut(key).line.version;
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

    /// Resolves every area's policy again, after the server's defaults have changed.
    pub(super) fn apply_area_defaults(&mut self) {
        for (key, area) in self.state.areas.by_key.clone() {
            self.redefine(key, area.definition.clone());
        }
    }

    fn create(&mut self, definition: Arc<Area>) {
        let rules = self.state.settings.area_defaults.overridden_by(&definition.policy);
        let (area_id, areas) = (definition.area_id.clone(), &mut self.state.areas);
        areas.last_key += 1;
        let (key, line) =
            (AreaKey(areas.last_key), Line { version: areas.version_floor, ..Line::default() });
        areas.keys.insert(area_id.clone(), key);
        areas.by_key.insert(key, Arc::new(AreaState { definition, rules, resumed_at: 0, line }));
        self.changes.extend([Change::Area(key), Change::Queue(area_id)]);
    }

    fn redefine(&mut self, key: AreaKey, definition: Arc<Area>) {
        let rules = self.state.settings.area_defaults.overridden_by(&definition.policy);
        let now = self.state.now.tick;
        let area = self.area_mut(key);
        if area.rules.paused && !rules.paused {
            area.resumed_at = now;
        }
        (area.definition, area.rules) = (definition, rules);
        // Their deadlines for silence may have moved.
        let members = area.line.members.clone();
        for member in members.values() {
            self.note(Change::Courier(self.engaged_courier(&member.courier_id)));
        }
        self.note(Change::Area(key));
    }
}
