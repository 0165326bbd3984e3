//! What only positions can tell of a courier's place: why it has none, and for what it loses one.

use std::collections::BTreeMap;

use hexrank_engine::{Engine, Entering, Exit, MembershipState, Now, PingReport, Slot, ticks};
use hexrank_protocol::{Evidence, Id, Place, PlaceState, SetQueue, WhyNot};

use crate::geofence::{AreaIndex, CompiledArea};
use crate::node::Fleet;
use crate::positions::LockedCourier;
use crate::positions::ping::CheckedPing;

/// Adds why the courier is in no queue, and which of its fixes have been held back.
pub fn explain_place(place: &mut Place, slot: Slot, engine: &Engine, fleet: &Fleet, now: Now) {
    let (courier, areas) = (fleet.positions.lock(slot), fleet.published.areas.load());
    let held = courier.notes().held.filter(|held| held.is_shown_at(now.wall));
    place.held_back = held.map(|held| Box::new(held.describe()));
    if matches!(place.state, PlaceState::NotQueued | PlaceState::Kept) {
        let seen_in = seen_in(&courier, &areas);
        place.why_not = Some(why_not(&courier, seen_in, engine, fleet, now));
        place.seen_in = seen_in.map(|area| area.id.clone());
    }
}

fn has_tags_for(courier: &LockedCourier<'_>, area: &CompiledArea) -> bool {
    courier.with_profile(|profile| profile.has_tags(&area.rules.required_tags))
}

/// Of the areas around the courier's last position, the one that it comes nearest to joining.
fn seen_in<'a>(courier: &LockedCourier<'_>, areas: &'a AreaIndex) -> Option<&'a CompiledArea> {
    let point = courier.record.fix()?.point;
    let open = areas.winner(point, |area| has_tags_for(courier, area));
    open.or_else(|| areas.paused_at(point)).or_else(|| areas.winner(point, |_| true))
}

fn why_not(
    courier: &LockedCourier<'_>,
    area: Option<&CompiledArea>,
    engine: &Engine,
    fleet: &Fleet,
    now: Now,
) -> WhyNot {
    let (status, notes) = (courier.record.packed_status(), courier.notes());
    let heartbeat =
        ticks(area.map_or(fleet.config.load().engine.area_defaults.heartbeat, |area| {
            area.rules.heartbeat
        }));
    let delay = now
        .wall_at(courier.heard_at())
        .unix_ms()
        .saturating_sub(courier.record.event_ts().unix_ms());
    let is_silent = now.tick - courier.heard_at() > heartbeat;
    match area {
        _ if status.is_blocked() => WhyNot::Blocked,
        _ if !status.is_available() => WhyNot::NotAvailable,
        _ if is_silent && notes.stale_at.is_some_and(|at| now.tick - at <= heartbeat) => {
            WhyNot::Late
        }
        _ if !engine.has_pinged(courier.slot) || is_silent => WhyNot::Silent,
        _ if notes.lacks_fix || courier.record.fix().is_none() => WhyNot::Inaccurate,
        None => WhyNot::Outside,
        Some(area) if engine.area_membership(courier.slot).barred_from.contains(&area.key) => {
            WhyNot::Barred
        }
        Some(area) if area.rules.paused => WhyNot::Paused,
        Some(area) if !has_tags_for(courier, area) => WhyNot::MissingTags,
        Some(area) if notes.accuracy_m > area.rules.max_accuracy_m => WhyNot::Inaccurate,
        Some(_) if delay > heartbeat => WhyNot::Late,
        Some(_) => WhyNot::Dwelling,
    }
}

/// Describes the ping's fix, if its report ends the courier's place.
pub fn evidence(
    ping: &CheckedPing,
    report: &PingReport,
    slot: Slot,
    engine: &Engine,
    areas: &AreaIndex,
) -> Option<Box<Evidence>> {
    let transitions = &report.transitions;
    if transitions.exit != Some(Exit::Leave)
        && !matches!(transitions.entering, Some(Entering::Join(_)))
    {
        return None;
    }
    let (MembershipState::Queued { area, .. } | MembershipState::Kept { area, .. }) =
        engine.area_membership(slot).state?;
    let point = ping.point?;
    let outside_m = (areas.get(area)?.shape.distance_m(point) * 10.0).round() / 10.0;
    let fix = Evidence::builder()
        .lat(point.lat())
        .lng(point.lng())
        .maybe_accuracy_m(ping.ping.accuracy_m);
    Some(Box::new(fix.outside_m(outside_m).build()))
}

/// Finds the listed couriers without a place who have fallen silent or driven off.
pub fn gone_from(
    request: &SetQueue,
    engine: &Engine,
    fleet: &Fleet,
    now: Now,
) -> BTreeMap<Id, WhyNot> {
    let areas = fleet.published.areas.load();
    let Some(area) = engine.find_area(&request.area_id).ok().and_then(|(key, _)| areas.get(key))
    else {
        return BTreeMap::new();
    };
    let max_silence =
        request.max_silence.map_or(ticks(area.rules.heartbeat) + ticks(area.rules.rejoin), ticks);
    let why_gone = |courier_id| {
        let courier = fleet.positions.lock_known(courier_id, None)?;
        if !courier.record.packed_status().is_known() || engine.waiting_in(courier.slot).is_some() {
            None
        } else if now.tick - courier.heard_at() > max_silence {
            Some(WhyNot::Silent)
        } else {
            courier
                .record
                .fix()
                .filter(|fix| area.is_beyond_margin(fix.point))
                .map(|_| WhyNot::Outside)
        }
    };
    let listed = request.couriers.iter().map(|listed| &listed.courier_id);
    listed.filter_map(|courier_id| Some((courier_id.clone(), why_gone(courier_id)?))).collect()
}
