//! Loading, reading and deleting pickup areas.

use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Area, AreaStatus, AreaSummary, AreasLoaded, DeleteArea, EventKind, FieldChange, Id, ListAreas,
    Outline, Page, PutAreas, Reason, Refusal,
};

use super::{RecentDepartures, check_policy};
use crate::checks::{CheckContext, MAX_TEXT_LEN, at_most, first_repeated, invalid, not_found};
use crate::commands::{Definition, Target};
use crate::events::{History, Subject, field_changes};
use crate::map::Map;
use crate::{AreaQueue, Change, Engine, RecordKind, Result, Role, Rules, Tick, ticks};

pub(crate) const PUT_AREAS: Definition<PutAreas, AreasLoaded> = Definition {
    role: Role::Admin,
    check: |command, context| check_areas(&command.areas, context),
    target: |_| Target::Nobody,
    growth: |engine, command| {
        let new = command.areas.iter().filter(|area| engine.area_key(&area.area_id).is_none());
        Some((RecordKind::Areas, new.count()))
    },
    effect: Engine::put_areas,
};

pub(crate) const DELETE_AREA: Definition<DeleteArea, AreaSummary> = Definition {
    role: Role::Admin,
    check: |_, _| Ok(()),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::delete_area,
};

/// Refuses a load of areas that is wrong in itself.
pub fn check_areas(areas: &[Area], context: &CheckContext) -> Result<()> {
    if let Some(area_id) = first_repeated(areas.iter().map(|area| &area.area_id)) {
        return Err(invalid(format!("area {area_id:?} is given twice")));
    }
    areas.iter().try_for_each(|area| {
        check_area(area, context.check_outline).map_err(|refusal| {
            Refusal::new(refusal.code, format!("area {:?}: {refusal}", area.area_id))
        })
    })
}

/// Refuses an area whose name, policy or outlines cannot be used.
pub fn check_area(area: &Area, check_outline: fn(&Outline) -> Result<()>) -> Result<()> {
    at_most("the bytes of name", area.name.as_ref().map_or(0, String::len), MAX_TEXT_LEN)?;
    check_policy(&area.policy).map_err(invalid)?;
    let serves = area.serves.as_ref().map_or(Ok(()), check_outline);
    serves.map_err(|refusal| Refusal::new(refusal.code, format!("serves: {refusal}")))?;
    check_outline(&area.outline)
}

/// An area's number. It survives replacement and is never reused, so whatever refers to a deleted
/// area cannot mistake a new one of the same id for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Codec)]
pub struct AreaKey(pub u64);

#[derive(Clone, Default, Codec)]
pub(crate) struct Areas {
    pub by_key: Map<AreaKey, Arc<AreaState>>,
    #[codec(skip)]
    pub keys: Map<Id, AreaKey>,
    pub last_key: u64,
    /// The highest version of any deleted queue. New ones start here, so none appears to fall.
    pub version_floor: u64,
    /// How many members all queues have together.
    #[codec(skip)]
    pub queued: usize,
}

/// An area and its queue.
#[derive(Clone, Codec)]
pub struct AreaState {
    /// The area as it was loaded.
    pub definition: Arc<Area>,
    /// The rules that follow from its policy, the server's defaults and any pause.
    #[codec(skip)]
    pub rules: Rules,
    /// An operator's pause or resume. It holds until the definition's own status changes.
    pub(crate) operator_status: Option<AreaStatus>,
    /// When its last pause ended. No member's silence is counted from before then.
    pub resumed_at: Tick,
    /// The queue and the waitlist.
    pub queue: AreaQueue,
    pub(crate) departures: RecentDepartures,
    pub(crate) history: History,
    /// Until when members who drove out during a pause keep their places. It is `Tick::MAX` while that pause lasts.
    #[codec(tag = 1)]
    pub keeps_places_until: Tick,
}

impl Areas {
    /// Works out the fields that a snapshot does not hold.
    pub fn finish_loading(&mut self, defaults: &Rules) {
        for key in Vec::from_iter(self.by_key.keys().copied()) {
            let area = Arc::make_mut(&mut self.by_key[&key]);
            area.rules = area.rules_under(defaults);
            self.queued += area.queue.members.len();
            self.keys.insert(area.id().clone(), key);
        }
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.keys.iter().flat_map(|(id, key)| [Change::Area(*key), Change::Queue(id.clone())])
    }
}

impl AreaState {
    /// The area's id.
    pub fn id(&self) -> &Id {
        &self.definition.area_id
    }

    fn new(definition: Arc<Area>, defaults: &Rules, queue: AreaQueue) -> Self {
        let rules = defaults.overridden_by(&definition.policy);
        let (operator_status, resumed_at, departures, history) = Default::default();
        Self {
            definition,
            rules,
            operator_status,
            resumed_at,
            queue,
            departures,
            history,
            keeps_places_until: 0,
        }
    }

    fn rules_under(&self, defaults: &Rules) -> Rules {
        let mut rules = defaults.overridden_by(&self.definition.policy);
        rules.paused = self.operator_status.unwrap_or(rules.status()) == AreaStatus::Paused;
        rules
    }

    pub(crate) fn has_room(&self) -> bool {
        self.rules.max_length.is_none_or(|max| self.queue.members.len() < max as usize)
    }

    pub(crate) fn summary(&self) -> AreaSummary {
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
    /// The area with this key, unless it has been deleted.
    #[inline]
    pub fn area(&self, key: AreaKey) -> Option<&AreaState> {
        self.state.areas.by_key.get(&key).map(Arc::as_ref)
    }

    /// The area with this id, and its key.
    pub fn find_area(&self, area_id: &Id) -> Result<(AreaKey, &AreaState)> {
        let found = self.area_key(area_id).and_then(|key| Some((key, self.area(key)?)));
        found.ok_or_else(|| not_found("area", area_id))
    }

    pub(crate) fn area_key(&self, area_id: &Id) -> Option<AreaKey> {
        self.state.areas.keys.get(area_id).copied()
    }

    /// Every area, in order of id.
    pub fn areas(&self) -> impl Iterator<Item = &AreaState> {
        self.state.areas.keys.values().filter_map(|key| self.area(*key))
    }

    /// Reads an area, with every default in its policy filled in.
    pub fn get_area(&self, area_id: &Id) -> Result<Area> {
        let (_, state) = self.find_area(area_id)?;
        let mut area = Area::clone(&state.definition);
        area.policy = state.rules.to_policy();
        Ok(area)
    }

    /// Lists areas in order of id.
    pub fn list_areas(
        &self,
        ListAreas { city_id, after, limit, .. }: &ListAreas,
    ) -> Page<AreaSummary> {
        let areas =
            self.state.areas.keys.after(after.as_ref()).filter_map(|(_, key)| self.area(*key));
        let in_city = areas.filter(|area| city_id.is_none() || area.definition.city_id == *city_id);
        self.page(in_city.map(AreaState::summary), *limit, |area| area.area_id.clone())
    }

    pub(crate) fn area_mut(&mut self, key: AreaKey) -> &mut AreaState {
        Arc::make_mut(self.state.areas.by_key.get_mut(&key).expect("the area has just been seen"))
    }

    fn put_areas(&mut self, command: &PutAreas) -> Result<AreasLoaded> {
        let mut loaded = AreasLoaded::builder().created(0).replaced(0).unchanged(0).build();
        for area in &command.areas {
            match self.find_area(&area.area_id) {
                Ok((_, known)) if *known.definition == *area => loaded.unchanged += 1,
                Ok((key, _)) => {
                    loaded.replaced += 1;
                    self.replace_area(key, Arc::new(area.clone()));
                }
                Err(_) => {
                    loaded.created += 1;
                    self.create_area(Arc::new(area.clone()));
                }
            }
        }
        Ok(loaded)
    }

    fn delete_area(&mut self, command: &DeleteArea) -> Result<AreaSummary> {
        let (key, area) = self.find_area(&command.area_id)?;
        let (summary, changes) = (area.summary(), field_changes::of_area(&area.definition, None));
        for member in area.queue.clone().everybody() {
            self.give_up_place(self.known_courier(&member.courier_id), Reason::AreaRemoved);
        }
        let version = self.area_mut(key).queue.version;
        let areas = &mut self.state.areas;
        areas.version_floor = areas.version_floor.max(version);
        areas.keys.remove(&command.area_id);
        areas.by_key.remove(&key);
        self.note_change(Change::Area(key));
        self.note_change(Change::Queue(command.area_id.clone()));
        let subject = Subject::Area { area_id: command.area_id.clone() };
        self.emit_changes(EventKind::Area, Reason::Deleted, subject, changes);
        Ok(summary)
    }

    /// Brings every area in line with the server's defaults, which have changed.
    pub(crate) fn apply_area_defaults(&mut self) {
        for key in self.state.areas.keys.clone().values() {
            self.resolve_rules(*key);
        }
    }

    /// Works out the area's rules again, and brings its queue in line with them.
    pub(crate) fn resolve_rules(&mut self, key: AreaKey) {
        let (defaults, now) = (self.state.settings.area_defaults.clone(), self.state.now.tick);
        let area = self.area_mut(key);
        let rules = area.rules_under(&defaults);
        if area.rules.paused && !rules.paused {
            area.resumed_at = now;
            area.keeps_places_until = area.keeps_places_until.min(now + ticks(rules.rejoin));
        }
        let requires_other_tags = rules.required_tags != area.rules.required_tags;
        area.rules = rules;
        for member in area.queue.clone().everybody() {
            let slot = self.known_courier(&member.courier_id);
            // Its deadline for silence may have moved.
            self.note_change(Change::Courier(slot));
            if requires_other_tags {
                self.review_tags(slot);
            }
        }
        self.admit_waitlisted(key);
        self.note_change(Change::Area(key));
    }

    pub(crate) fn emit_about_area(
        &mut self,
        key: AreaKey,
        reason: Reason,
        changes: Vec<FieldChange>,
    ) {
        let area_id = self.area_mut(key).id().clone();
        let event = self.emit_changes(EventKind::Area, reason, Subject::Area { area_id }, changes);
        self.add_to_histories(&event, None, Some(key));
    }

    fn create_area(&mut self, definition: Arc<Area>) {
        let (area_id, areas) = (definition.area_id.clone(), &mut self.state.areas);
        areas.last_key += 1;
        let (key, queue) = (
            AreaKey(areas.last_key),
            AreaQueue { version: areas.version_floor, ..AreaQueue::default() },
        );
        let area = AreaState::new(definition, &self.state.settings.area_defaults, queue);
        areas.keys.insert(area_id.clone(), key);
        areas.by_key.insert(key, Arc::new(area));
        self.note_change(Change::Area(key));
        self.note_change(Change::Queue(area_id));
        self.emit_about_area(key, Reason::Created, Vec::new());
    }

    fn replace_area(&mut self, key: AreaKey, definition: Arc<Area>) {
        let area = self.area_mut(key);
        area.operator_status.take_if(|_| area.definition.policy.status != definition.policy.status);
        let changes = field_changes::of_area(&area.definition, Some(&definition));
        area.definition = definition;
        self.emit_about_area(key, Reason::Changed, changes);
        self.resolve_rules(key);
    }
}
