//! What a courier's pings decide, and what the lack of them does.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Actor, BaseStatus, Cause, Id, PingRefusal, Reason, Timestamp};

use crate::{Engine, PackedStatus, PingReport, Profile, Result, Silence, Slot, Tick, ticks};

/// The position of a logged ping. The server may lose that position in a crash, and would then
/// measure the courier's next path from an earlier one, and report the same crossing again.
#[derive(Debug, Clone, Copy, PartialEq, Codec)]
pub struct ReportedFix {
    /// The point, in the server's own form.
    pub point: u64,
    /// The ping's time.
    pub event_ts: Timestamp,
}

impl Engine {
    /// The time of the courier's last logged ping. No older ping may be applied, even if the server
    /// has lost the courier's position in a restart.
    pub fn reported_at(&self, slot: Slot) -> Timestamp {
        Timestamp::from_unix_ms(self.courier(slot).reported_at())
    }

    /// Returns false for a courier whom only commands have told of.
    #[inline]
    pub fn has_pinged(&self, slot: Slot) -> bool {
        self.courier(slot).reported_at() >= 0
    }

    /// The position of the courier's last logged ping that came with one.
    pub fn reported_fix(&self, slot: Slot) -> Option<ReportedFix> {
        *self.state.couriers.reported_fixes.get(slot.0 as usize)
    }

    /// For how long the courier may be silent before it is reported lost. `None` if it has no jobs,
    /// or has been reported already.
    pub fn lost_after(&self, slot: Slot) -> Option<Tick> {
        let details = self.details(slot);
        (!details.jobs.is_empty() && !details.lost).then(|| ticks(self.state.settings.lost_after))
    }

    pub(crate) fn apply_report(&mut self, report: &PingReport) -> Result<(), PingRefusal> {
        self.event_time = report.event_ts;
        self.actor = Actor::Ping { event_id: report.event_id.clone() };
        let known = self.find_courier(&report.courier_id).ok();
        let old = Profile::or_empty(known.and_then(|slot| self.shared_profile(slot)));
        let new_tags = report.tags.as_ref().filter(|tags| !old.has_same_tags(tags));
        let profile = new_tags.map(|tags| old.with_tags(tags));
        if profile.as_ref().is_some_and(|profile| !self.has_room_for_tags(&profile.tags)) {
            return Err(PingRefusal::TooManyTags);
        }
        let added = || self.add_courier(&report.courier_id, BaseStatus::Available);
        let (slot, is_new) = (known.or_else(added).ok_or(PingRefusal::FleetFull)?, known.is_none());

        let courier = self.courier_mut(slot);
        let before = courier.status();
        let base = report.status.filter(|status| *status != before.base());
        let reported = report.status.unwrap_or(before.reported());
        courier.set_status(PackedStatus::new(before.version(), before.base(), reported));
        courier.set_reported_at(report.event_ts.unix_ms());
        if let Some(point) = report.point {
            let fix = ReportedFix { point, event_ts: report.event_ts };
            *self.state.couriers.reported_fixes.get_mut(slot.0 as usize) = Some(fix);
        }
        if let Some(profile) = profile {
            self.set_profile(slot, profile);
        }
        if self.details(slot).lost {
            self.edit_details(slot, |details| details.lost = false);
        }
        if let Some(base) = base {
            self.set_base_status(slot, base);
        }
        if new_tags.is_some() {
            self.review_tags(slot);
            self.review_fences(slot);
        }
        if is_new || base.is_some() || new_tags.is_some() {
            self.raise_version(slot, if is_new { Reason::Created } else { Reason::Reported });
        }
        self.apply_transitions(slot, report);
        report.fence_steps.iter().for_each(|step| self.apply_fence_step(slot, *step));
        Ok(())
    }

    pub(crate) fn apply_silence(&mut self, silence: &Silence) {
        let Ok(slot) = self.find_courier(&silence.courier_id) else { return };
        // A freeze may have come earlier in the same entry.
        if self.is_frozen() {
            return;
        }
        if let Some(deadline) = silence.expired_at {
            self.event_time = self.state.now.wall_at(deadline);
            self.expire_member(slot, deadline, silence.heard_at);
        }
        if let Some(deadline) = silence.lost_at.filter(|_| self.lost_after(slot).is_some()) {
            self.event_time = self.state.now.wall_at(deadline);
            self.edit_details(slot, |details| details.lost = true);
            self.emit_courier_lost(slot, Reason::Expired);
        }
        if let Some(deadline) = silence.exited_at {
            self.event_time = self.state.now.wall_at(deadline);
            self.leave_fences(slot, Cause::Silent);
        }
    }

    pub(crate) fn forget(&mut self, courier_id: &Id) {
        let Ok(slot) = self.find_courier(courier_id) else { return };
        if self.packed_status(slot).must_be_remembered()
            || self.area_of_place(slot).is_some()
            || self.is_frozen()
        {
            return;
        }
        self.end_trip(slot);
        self.leave_fences(slot, Cause::Silent);
        self.raise_version(slot, Reason::Deleted);
        self.remove_courier(slot);
    }
}
