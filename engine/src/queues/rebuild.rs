//! Setting a whole queue at once.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    Code, EventKind, Id, ListedCourier, PlaceChange, PlaceChangeKind, QueueChanges, Reason,
    SetQueue, Timestamp, WhyNot,
};

use super::{QueueEntry, QueueLocation};
use crate::checks::{self, invalid, refuse, require};
use crate::commands::{Definition, Target};
use crate::events::Grounds;
use crate::{AreaKey, AreaState, Engine, ListKind, Result, Role, Slot};

/// A `joined_at` may be a little ahead of the server's clock, as a phone's may.
const MAX_AHEAD_MS: i64 = 3_600_000;

pub(crate) const SET_QUEUE: Definition<QueueToSet, QueueChanges> = Definition {
    role: Role::Admin,
    check: |QueueToSet { request, .. }, _| {
        if let Some(courier_id) =
            checks::first_repeated(request.couriers.iter().map(|listed| &listed.courier_id))
        {
            return Err(invalid(format!("courier {courier_id:?} is listed twice")));
        }
        checks::reason(&request.reason).and(checks::ttl(request.max_silence))
    },
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::set_queue,
};

/// The setting of a queue, as the log holds it.
#[derive(Debug, Clone, Codec)]
pub struct QueueToSet {
    /// What the caller sent.
    pub request: SetQueue,
    /// The listed couriers whom the server found outside or silent, just before it logged the command.
    pub gone: BTreeMap<Id, WhyNot>,
}

impl From<SetQueue> for Box<QueueToSet> {
    fn from(request: SetQueue) -> Self {
        Self::new(QueueToSet { request, gone: BTreeMap::new() })
    }
}

impl Borrow<SetQueue> for Box<QueueToSet> {
    fn borrow(&self) -> &SetQueue {
        &self.request
    }
}

/// A courier of the new order.
struct Planned {
    slot: Slot,
    joined_at: Timestamp,
    list: ListKind,
    /// The courier's position and `joined_at` until now, if it has a place.
    old: Option<(u32, Timestamp)>,
}

impl Engine {
    fn set_queue(&mut self, command: &QueueToSet) -> Result<QueueChanges> {
        let SetQueue { area_id, queue_version, couriers, author, reason, dry_run, .. } =
            &command.request;
        let (key, area) = self.find_area(area_id)?;
        let latest = self.state.now.wall.unix_ms() + MAX_AHEAD_MS;
        let is_past = |listed: &ListedCourier| (0..=latest).contains(&listed.joined_at.unix_ms());
        require(
            couriers.iter().all(is_past),
            "a joined_at must be neither before 1970 nor in the future",
        )?;
        if area.queue.version != *queue_version {
            let message = format!(
                "the queue of {area_id:?} has version {}, not {queue_version}",
                area.queue.version
            );
            return refuse(Code::VersionMismatch, message);
        }

        let (planned, left_out) = self.plan_queue(key, area, command);
        let staying = BTreeSet::from_iter(planned.iter().map(|courier| courier.slot));
        let places =
            (1..).zip(area.queue.courier_ids().map(|courier_id| self.known_courier(courier_id)));
        let going = Vec::from_iter(places.filter(|(_, slot)| !staying.contains(slot)));
        let change =
            |slot, kind| PlaceChange::builder().courier_id(self.courier_id(slot)).change(kind);
        let placed = (1..)
            .zip(&planned)
            .filter(|(to, courier)| courier.old != Some((*to, courier.joined_at)));
        let placed = placed.map(|(to, Planned { slot, joined_at, old, .. })| {
            let kind = if old.is_some() { PlaceChangeKind::Moves } else { PlaceChangeKind::Comes };
            change(*slot, kind)
                .maybe_from(old.map(|(from, _)| from))
                .to(to)
                .joined_at(*joined_at)
                .build()
        });
        let gone = going
            .iter()
            .map(|(from, slot)| change(*slot, PlaceChangeKind::Goes).from(*from).build());
        let changes = placed.chain(gone).chain(left_out).collect();

        if !dry_run {
            self.attribute_to(author, reason);
            for (_, slot) in going {
                self.leave_unfilled(slot, Reason::Rebuilt, Grounds::default());
            }
            self.install(key, &planned);
        }
        let queue_version = self.area(key).expect("it has been found").queue.version;
        Ok(QueueChanges::builder()
            .area_id(area_id)
            .queue_version(queue_version)
            .length(planned.len() as u32)
            .changes(changes)
            .build())
    }

    /// Returns the new order, and the listed couriers who are left out of it.
    fn plan_queue(
        &self,
        key: AreaKey,
        area: &AreaState,
        QueueToSet { request, gone }: &QueueToSet,
    ) -> (Vec<Planned>, Vec<PlaceChange>) {
        let present = BTreeMap::from_iter(
            (1..)
                .zip(area.queue.in_order())
                .map(|(position, entry)| (&entry.courier_id, (position, entry))),
        );
        let listed = BTreeSet::from_iter(request.couriers.iter().map(|listed| &listed.courier_id));
        // A reservation stands, so its member does too.
        let reserved = area
            .queue
            .members
            .iter()
            .filter(|entry| entry.is_reserved && !listed.contains(&entry.courier_id));
        let wanted = (reserved.map(|entry| (&entry.courier_id, entry.joined_at)))
            .chain(request.couriers.iter().map(|listed| (&listed.courier_id, listed.joined_at)));

        // Lowering the maximum has removed nobody, and a pause admits nobody.
        let members = area.queue.members.len();
        let admits = !area.rules.paused || area.queue.waitlist.len() == 0;
        let room = area.rules.max_length.map_or(usize::MAX, |max| members.max(max as usize));
        let (room, mut planned, mut left_out) =
            (if admits { room } else { members }, Vec::new(), Vec::new());
        for (courier_id, joined_at) in wanted {
            let old = present.get(courier_id);
            let slot =
                self.find_courier(courier_id).map_err(|_| WhyNot::NotFound).and_then(|slot| {
                    let is_barred = self.details(slot).barred_from.contains(&key);
                    let obstacle = self.obstacle(slot, key).or(is_barred.then_some(WhyNot::Barred));
                    obstacle
                        .or(gone.get(courier_id).copied())
                        .filter(|_| old.is_none())
                        .map_or(Ok(slot), Err)
                });
            match slot {
                Ok(slot) => {
                    let is_member =
                        planned.len() < room || old.is_some_and(|(_, entry)| entry.is_reserved);
                    let old = old.map(|(position, entry)| (*position, entry.joined_at));
                    planned.push(Planned {
                        slot,
                        joined_at,
                        list: ListKind::chosen(!is_member),
                        old,
                    });
                }
                Err(why_not) => left_out.push(
                    PlaceChange::builder()
                        .courier_id(courier_id)
                        .change(PlaceChangeKind::LeftOut)
                        .why_not(why_not)
                        .build(),
                ),
            }
        }
        planned.sort_by_key(|courier| courier.list == ListKind::Waitlist);
        (planned, left_out)
    }

    /// Moves as few couriers as it can, so that the others' histories stay short and kept places keep their meaning.
    fn install(&mut self, key: AreaKey, planned: &[Planned]) {
        for list in [ListKind::Members, ListKind::Waitlist] {
            let couriers = Vec::from_iter(planned.iter().filter(|courier| courier.list == list));
            let is_in_list = |courier: &Planned| {
                self.queue_location(courier.slot).is_some_and(|at| at.list == list)
            };
            let old_positions = couriers.iter().map(|courier| {
                let (position, joined_at) = courier.old.filter(|_| is_in_list(courier))?;
                (joined_at == courier.joined_at).then_some(position)
            });
            let (unmoved, mut previous) = (longest_rising(old_positions), None);
            // Whoever is admitted later must stand behind the members, so the waitlist may need new keys.
            let goes_to_end =
                list == ListKind::Waitlist && self.area_mut(key).queue.would_waitlist_overtake();
            for (index, courier) in couriers.into_iter().enumerate() {
                let behind = previous.replace(courier.slot);
                if goes_to_end {
                    self.put_behind(key, courier, |_| usize::MAX);
                } else if !unmoved.contains(&index) {
                    self.put_behind(key, courier, |engine| {
                        behind.map_or(0, |slot| engine.position_in_list(slot))
                    });
                }
            }
        }
    }

    fn position_in_list(&self, slot: Slot) -> usize {
        let found = self
            .waiting_in(slot)
            .zip(self.queue_location(slot))
            .and_then(|(area, at)| area.queue.list(at.list).find(&at.order_key));
        found.expect("the courier has a place").0 + 1
    }

    /// Puts the courier in its list. `ahead` says behind how many, once it is out of its old place.
    fn put_behind(
        &mut self,
        area: AreaKey,
        &Planned { slot, joined_at, list, .. }: &Planned,
        ahead: impl FnOnce(&Self) -> usize,
    ) {
        let (location, reason) = (self.queue_location(slot).cloned(), Reason::Rebuilt);
        let arrival =
            if list == ListKind::Members { EventKind::Joined } else { EventKind::Waitlisted };
        let (entry, kind) = match &location {
            Some(location) if location.list == list => {
                (Some(self.take_out(location).1), EventKind::Member)
            }
            Some(_) => {
                let placed_at = self.placed_at(slot);
                let left = self.leave_unfilled(slot, reason, Grounds::default());
                self.edit_details(slot, |details| details.placed_at = placed_at);
                (left.map(|(_, entry)| entry), arrival)
            }
            None => {
                let kept = self.kept_entry(slot, area).filter(|kept| kept.joined_at == joined_at);
                self.clear_for_placing(slot, area, reason);
                (kept, arrival)
            }
        };
        let ahead = ahead(self);
        let order_key = self.area_mut(area).queue.order_key_behind(list, ahead);
        let new = || {
            QueueEntry::new(
                order_key.clone(),
                self.courier_id(slot),
                joined_at,
                self.profile(slot).tag_bits,
                false,
            )
        };
        let entry = QueueEntry {
            order_key: order_key.clone(),
            joined_at,
            was_moved_on_waitlist: false,
            ..entry.unwrap_or_else(new)
        };
        let leaving_since = location.and_then(|location| location.leaving_since);
        self.put_in(
            slot,
            QueueLocation { area, list, order_key, leaving_since },
            entry,
            kind,
            reason,
        );
    }
}

/// Returns the indexes of a longest rising subsequence of the numbers that are given.
fn longest_rising(numbers: impl Iterator<Item = Option<u32>>) -> BTreeSet<usize> {
    // For each length, the least number that ends a subsequence so long, with its index.
    let (mut ends, mut links) = (Vec::<(u32, usize)>::new(), BTreeMap::new());
    for (index, number) in numbers.enumerate() {
        let Some(number) = number else { continue };
        let len = ends.partition_point(|(end, _)| *end < number);
        links.extend(len.checked_sub(1).map(|before| (index, ends[before].1)));
        match ends.get_mut(len) {
            Some(end) => *end = (number, index),
            None => ends.push((number, index)),
        }
    }
    std::iter::successors(ends.last().map(|(_, index)| *index), |index| links.get(index).copied())
        .collect()
}
