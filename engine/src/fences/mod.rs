//! Fences: making, reading and ending them. `stays.rs` has who is inside.

mod stays;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Cause, Code, DeleteFence, FenceSummary, FencesLoaded, Geofence, Id, JobState, ListFences,
    Outline, Page, PutFences, Refusal,
};

pub use stays::Stay;

use crate::checks::{
    self, CheckContext, MAX_TAGS, MAX_TEXT_LEN, at_most, invalid, not_found, refuse, require,
};
use crate::commands::{Definition, Target};
use crate::engine::Timer;
use crate::map::Map;
use crate::offers::OfferRecord;
use crate::queues::check_margin;
use crate::records::Growth;
use crate::{Change, Engine, RecordKind, Result, Role, Tick, ticks};

/// Each ping of a courier is tested against all of the fences that are for that courier alone.
const MAX_OWN_FENCES: usize = 64;

pub(crate) const PUT_FENCES: Definition<PutFences, FencesLoaded> = Definition {
    role: Role::Dispatch,
    check: |command, context| {
        check_all(&command.fences, context)?;
        let is_whole = |fence: &Geofence| fence.job_id.is_none() || fence.courier_id.is_some();
        require(command.fences.iter().all(is_whole), "a fence with a job_id needs a courier_id")
    },
    target: |command| match &command.fences[..] {
        [Geofence { courier_id: Some(courier_id), .. }] => Target::Courier(courier_id),
        _ => Target::Nobody,
    },
    growth: |engine, command| engine.growth_by_fences(&command.fences),
    effect: Engine::put_fences,
};

pub(crate) const DELETE_FENCE: Definition<DeleteFence, FenceSummary> = Definition {
    role: Role::Dispatch,
    check: |_, _| Ok(()),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::delete_fence,
};

/// Refuses a fence that is wrong in itself.
pub fn check_fence(fence: &Geofence, check_outline: fn(&Outline) -> Result<()>) -> Result<()> {
    at_most("the bytes of name", fence.name.as_ref().map_or(0, String::len), MAX_TEXT_LEN)?;
    at_most("tags", fence.tags.len(), MAX_TAGS).and(checks::ttl(fence.ttl))?;
    checks::duration("dwell_s", fence.dwell)
        .and(check_margin(fence.exit_margin_m))
        .map_err(invalid)?;
    check_outline(&fence.outline)
}

pub(crate) fn check_all(fences: &[Geofence], context: &CheckContext) -> Result<()> {
    if let Some(fence_id) = checks::first_repeated(fences.iter().map(|fence| &fence.fence_id)) {
        return Err(invalid(format!("fence {fence_id:?} is named twice")));
    }
    fences.iter().try_for_each(|fence| {
        check_fence(fence, context.check_outline).map_err(|refusal| {
            Refusal::new(refusal.code, format!("fence {:?}: {refusal}", fence.fence_id))
        })
    })
}

/// A fence's number. A fence that changes gets a new one, so that nothing which was found for the
/// old outline is applied to the new.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Codec)]
pub struct FenceKey(u64);

#[derive(Clone, Default, Codec)]
pub(crate) struct Fences {
    pub by_key: Map<FenceKey, FenceRecord>,
    last_key: u64,
}

#[derive(Clone, Codec)]
pub(crate) struct FenceRecord {
    pub definition: Arc<Geofence>,
    deadline: Option<Tick>,
    /// The accepted offer with whose work the fence ends.
    pub offer_id: Option<u64>,
    /// The couriers who are inside, or are dwelling there.
    stays: Map<Id, Stay>,
    /// How many of those have entered.
    inside: u32,
}

/// The ways to find a fence's key. They follow from the state, so they are not stored.
#[derive(Default)]
pub(crate) struct FenceKeys {
    by_id: BTreeMap<Id, FenceKey>,
    /// The fences that are for one courier alone.
    owned: ByCourier,
    /// The fences in which each courier has a stay.
    stayed_in: ByCourier,
}

#[derive(Default)]
struct ByCourier(BTreeSet<(Id, FenceKey)>);

impl ByCourier {
    fn of(&self, courier_id: &Id) -> Vec<FenceKey> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let [first, last] = [0, u64::MAX].map(|key| (courier_id.clone(), FenceKey(key)));
        self.0.range(first..=last).map(|(_, key)| *key).collect()
    }
}

impl Fences {
    pub fn timers(&self) -> impl Iterator<Item = (Tick, Timer)> {
        self.by_key.iter().filter_map(|(key, fence)| Some((fence.deadline?, Timer::Fence(*key))))
    }

    pub fn keys(&self) -> FenceKeys {
        let mut keys = FenceKeys::default();
        for (&key, FenceRecord { definition, stays, .. }) in self.by_key.iter() {
            keys.by_id.insert(definition.fence_id.clone(), key);
            keys.owned.0.extend(definition.courier_id.clone().map(|owner| (owner, key)));
            keys.stayed_in.0.extend(stays.keys().map(|courier_id| (courier_id.clone(), key)));
        }
        keys
    }
}

impl Engine {
    /// The definition of the fence with this key, unless the fence has ended.
    pub fn fence(&self, key: FenceKey) -> Option<&Arc<Geofence>> {
        self.state.fences.by_key.get(&key).map(|fence| &fence.definition)
    }

    /// The definitions of all fences.
    pub fn fences(&self) -> impl Iterator<Item = &Geofence> {
        self.state.fences.by_key.values().map(|fence| &*fence.definition)
    }

    /// The fences that are for this courier alone.
    pub fn own_fences(&self, courier_id: &Id) -> Vec<FenceKey> {
        self.fence_keys.owned.of(courier_id)
    }

    /// Reads a fence, with its outline.
    pub fn get_fence(&self, fence_id: &Id) -> Result<FenceSummary> {
        let fence = &self.state.fences.by_key[&self.find_fence(fence_id)?];
        let mut summary = self.summarise_fence(fence);
        summary.outline = Some(Box::new(fence.definition.outline.clone()));
        Ok(summary)
    }

    /// Lists fences in order of id.
    pub fn list_fences(
        &self,
        ListFences { courier_id, after, limit, .. }: &ListFences,
    ) -> Page<FenceSummary> {
        let by_key = &self.state.fences.by_key;
        let own = courier_id.as_ref().map(|courier_id| {
            let with_id = |key| (by_key[&key].definition.fence_id.clone(), key);
            BTreeMap::from_iter(self.own_fences(courier_id).into_iter().map(with_id))
        });
        let start = after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let keys = own
            .as_ref()
            .unwrap_or(&self.fence_keys.by_id)
            .range::<Id, _>((start, Bound::Unbounded));
        let fences = keys.map(|(_, key)| self.summarise_fence(&by_key[key]));
        self.page(fences, *limit, |fence| fence.fence_id.clone())
    }

    pub(crate) fn has_own_fences(&self, courier_id: &Id) -> bool {
        !self.own_fences(courier_id).is_empty()
    }

    pub(crate) fn growth_by_fences(&self, fences: &[Geofence]) -> Growth {
        let is_new = |fence: &&Geofence| !self.fence_keys.by_id.contains_key(&fence.fence_id);
        Some((RecordKind::Fences, fences.iter().filter(is_new).count()))
    }

    /// Every fence, and every courier who has something to do with one, as changes.
    pub(crate) fn fence_changes(&self) -> impl Iterator<Item = Change> {
        let couriers = self.fence_keys.owned.0.iter().chain(&self.fence_keys.stayed_in.0);
        let slots = couriers.filter_map(|(courier_id, _)| self.find_courier(courier_id).ok());
        self.state
            .fences
            .by_key
            .keys()
            .copied()
            .map(Change::Fence)
            .chain(slots.map(Change::FencesOf))
    }

    fn put_fences(&mut self, PutFences { fences, .. }: &PutFences) -> Result<FencesLoaded> {
        for Geofence { job_id, courier_id, .. } in fences {
            let Some((job_id, courier_id)) = job_id.as_ref().zip(courier_id.as_ref()) else {
                continue;
            };
            let job =
                self.state.jobs.open.get(job_id).filter(|job| job.state == JobState::Assigned);
            if job.is_none_or(|job| job.courier_id != *courier_id) {
                let message = format!("job {job_id:?} is not assigned to courier {courier_id:?}");
                return refuse(Code::JobNotAssigned, message);
            }
        }
        self.check_room_for_own(fences)?;
        let mut loaded = FencesLoaded::builder().created(0).replaced(0).unchanged(0).build();
        for fence in fences {
            *match self.put_fence(fence.clone(), None) {
                Put::Created => &mut loaded.created,
                Put::Replaced => &mut loaded.replaced,
                Put::Unchanged => &mut loaded.unchanged,
            } += 1;
        }
        Ok(loaded)
    }

    /// Checks the fences that come with an acceptance, and gives them the offer's courier.
    pub(crate) fn fences_for_offer(
        &self,
        given: &[Geofence],
        offer: &OfferRecord,
    ) -> Result<Vec<Geofence>> {
        let mut fences = given.to_vec();
        for Geofence { courier_id, job_id, .. } in &mut fences {
            let is_same = *courier_id.get_or_insert(offer.courier_id.clone()) == offer.courier_id;
            require(is_same, "a fence's courier_id must be the offer's, or be left out")?;
            let is_offered = job_id.as_ref().is_none_or(|job_id| offer.jobs.contains(job_id));
            require(is_offered, "a fence's job_id must be one of the offer's jobs")?;
        }
        self.check_room_for_own(&fences).map(|()| fences)
    }

    fn check_room_for_own(&self, fences: &[Geofence]) -> Result<()> {
        let replaced = BTreeSet::from_iter(
            fences.iter().filter_map(|fence| self.fence_keys.by_id.get(&fence.fence_id)),
        );
        let mut added = BTreeMap::<&Id, usize>::new();
        fences
            .iter()
            .flat_map(|fence| &fence.courier_id)
            .for_each(|owner| *added.entry(owner).or_default() += 1);
        added.into_iter().try_for_each(|(owner, added)| {
            let staying =
                self.own_fences(owner).iter().filter(|key| !replaced.contains(key)).count();
            at_most("the fences for one courier", staying + added, MAX_OWN_FENCES)
        })
    }

    pub(crate) fn put_fence(&mut self, fence: Geofence, offer_id: Option<u64>) -> Put {
        let deadline = fence.ttl.map(|ttl| self.state.now.tick + ticks(ttl));
        let definition = Arc::new(fence);
        let put = match self.fence_keys.by_id.get(&definition.fence_id).copied() {
            Some(key)
                if reports_the_same(&self.state.fences.by_key[&key].definition, &definition) =>
            {
                let old = &mut self.state.fences.by_key[&key];
                old.deadline.map(|deadline| self.timers.remove(&(deadline, Timer::Fence(key))));
                self.timers.extend(deadline.map(|deadline| (deadline, Timer::Fence(key))));
                (old.definition, old.deadline, old.offer_id) =
                    (definition, deadline, offer_id.or(old.offer_id));
                return Put::Unchanged;
            }
            Some(key) => {
                self.end_fence(key, Cause::Changed);
                Put::Replaced
            }
            None => Put::Created,
        };
        self.state.fences.last_key += 1;
        let key = FenceKey(self.state.fences.last_key);
        self.timers.extend(deadline.map(|deadline| (deadline, Timer::Fence(key))));
        self.fence_keys.by_id.insert(definition.fence_id.clone(), key);
        self.fence_keys.owned.0.extend(definition.courier_id.clone().map(|owner| (owner, key)));
        self.note_fence_change(key, &definition);
        let record =
            FenceRecord { definition, deadline, offer_id, stays: Map::default(), inside: 0 };
        self.state.fences.by_key.insert(key, record);
        put
    }

    fn delete_fence(&mut self, command: &DeleteFence) -> Result<FenceSummary> {
        let key = self.find_fence(&command.fence_id)?;
        let summary = self.summarise_fence(&self.state.fences.by_key[&key]);
        self.end_fence(key, Cause::Deleted);
        Ok(summary)
    }

    /// Ends those of a courier's own fences that were made for some work which has ended.
    #[inline]
    pub(crate) fn end_fences_of(
        &mut self,
        courier_id: &Id,
        is_over: impl Fn(&FenceRecord) -> bool,
    ) {
        for key in self.own_fences(courier_id) {
            if is_over(&self.state.fences.by_key[&key]) {
                self.end_fence(key, Cause::JobEnded);
            }
        }
    }

    /// Removes a fence, after an `exited` for each courier who is inside.
    pub(crate) fn end_fence(&mut self, key: FenceKey, cause: Cause) {
        for courier_id in self.state.fences.by_key[&key].stays.clone().keys() {
            self.end_stay(self.known_courier(courier_id), key, Some(cause));
        }
        let FenceRecord { definition, deadline, .. } =
            self.state.fences.by_key.remove(&key).expect("it has just been read");
        deadline.map(|deadline| self.timers.remove(&(deadline, Timer::Fence(key))));
        self.fence_keys.by_id.remove(&definition.fence_id);
        definition.courier_id.clone().map(|owner| self.fence_keys.owned.0.remove(&(owner, key)));
        self.note_fence_change(key, &definition);
    }

    fn note_fence_change(&mut self, key: FenceKey, fence: &Geofence) {
        self.note_change(Change::Fence(key));
        if let Some(Ok(slot)) = fence.courier_id.as_ref().map(|owner| self.find_courier(owner)) {
            self.note_change(Change::FencesOf(slot));
        }
    }

    fn find_fence(&self, fence_id: &Id) -> Result<FenceKey> {
        self.fence_keys.by_id.get(fence_id).copied().ok_or_else(|| not_found("fence", fence_id))
    }

    fn summarise_fence(
        &self,
        FenceRecord { definition, deadline, inside, .. }: &FenceRecord,
    ) -> FenceSummary {
        FenceSummary::builder()
            .fence_id(&definition.fence_id)
            .maybe_name(definition.name.clone())
            .couriers_inside(*inside)
            .dwell(definition.dwell)
            .exit_margin_m(definition.exit_margin_m)
            .tags(definition.tags.clone())
            .maybe_courier_id(definition.courier_id.clone())
            .maybe_job_id(definition.job_id.clone())
            .once(definition.once)
            .maybe_expires_at(deadline.map(|deadline| self.state.now.wall_at(deadline)))
            .build()
    }
}

pub(crate) enum Put {
    Created,
    Replaced,
    Unchanged,
}

/// Whether the two differ at most in their names and their lives.
fn reports_the_same(old: &Geofence, new: &Geofence) -> bool {
    let mut renewed = old.clone();
    (renewed.name, renewed.ttl) = (new.name.clone(), new.ttl);
    renewed == *new
}
