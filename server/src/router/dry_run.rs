//! What a load of areas would do to the queues, judged from the published state.

use std::sync::Arc;

use foldhash::HashMap;
use hexrank_engine::{AreaKey, Now, ticks};
use hexrank_protocol::{Area, AreasLoaded, AreasTried, Id, Loss, Reason};

use crate::geofence::{AreaIndex, CompiledArea};
use crate::node::Fleet;
use crate::positions::LockedCourier;

/// The areas must have been checked.
pub fn try_areas(fleet: &Fleet, areas: Vec<Area>, now: Now) -> AreasTried {
    let (present, config) = (fleet.published.areas.load_full(), fleet.config.load_full());
    let by_id = HashMap::from_iter(present.all().map(|area| (&area.id, area)));
    let mut loaded = AreasLoaded::builder().created(0).replaced(0).unchanged(0).build();
    let changed = areas.into_iter().filter_map(|area| {
        let mut rules = config.engine.area_defaults.overridden_by(&area.policy);
        let key = match by_id.get(&area.area_id) {
            Some(known) if *known.definition == area => {
                loaded.unchanged += 1;
                return None;
            }
            Some(known) => {
                loaded.replaced += 1;
                // An operator's pause lasts until an area with another status is loaded.
                if known.definition.policy.status == area.policy.status {
                    rules.paused = known.rules.paused;
                }
                known.key
            }
            None => {
                loaded.created += 1;
                AreaKey(u64::MAX - u64::from(loaded.created))
            }
        };
        Some(CompiledArea::new(key, Arc::new(area), rules))
    });
    let tried = present.with(changed);

    let mut losses = Vec::new();
    for area in present.all() {
        let Some(queue) = fleet.published.queues.pin().get(&area.id).cloned() else { continue };
        for (position, courier_id) in (1..).zip(queue.courier_ids()) {
            let Some(courier) = fleet.positions.lock_known(courier_id, None) else { continue };
            let under = |areas| departure(&courier, areas, area.key, fleet, now);
            if let (None, Some((reason, other_area_id))) = (under(&present), under(&tried)) {
                let loss =
                    Loss::builder().area_id(&area.id).courier_id(courier_id).position(position);
                losses.push(loss.reason(reason).maybe_other_area_id(other_area_id).build());
            }
        }
    }
    losses.sort_by(|first, second| first.area_id.cmp(&second.area_id));
    AreasTried::builder().loaded(loaded).losses(losses).build()
}

/// Why a member of the area `key` would leave under these areas if it stayed where it is, and for which other area.
fn departure(
    courier: &LockedCourier<'_>,
    areas: &AreaIndex,
    key: AreaKey,
    fleet: &Fleet,
    now: Now,
) -> Option<(Reason, Option<Id>)> {
    let own = areas.get(key)?;
    let is_eligible = |area: &CompiledArea| {
        courier.with_profile(|profile| profile.has_tags(&area.rules.required_tags))
    };
    let silence = now.tick - courier.heard_at().max(fleet.clock.troubled_at());
    if !is_eligible(own) {
        return Some((Reason::Ineligible, None));
    }
    if !own.rules.paused && silence > ticks(own.rules.heartbeat) {
        return Some((Reason::Expired, None));
    }
    let point = courier.record.fix()?.point;
    if own.is_beyond_margin(point) {
        return Some((Reason::LeftArea, None));
    }
    let winner = areas.winner(point, is_eligible).filter(|winner| winner.outranks(own))?;
    Some((Reason::TakenOver, Some(winner.id.clone())))
}
