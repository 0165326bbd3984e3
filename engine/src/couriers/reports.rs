//! What a courier's pings decide, and what the lack of them does.

use hexrank_protocol::{Actor, Id, PingRefusal, Reason, Timestamp};

use crate::{Engine, PackedStatus, PingReport, Result, Silence, Slot, Tick, ticks};

impl Engine {
    /// The time of the courier's last logged ping. No older ping may be applied, even if the server
    /// has lost the courier's position in a restart.
    pub fn reported_at(&self, slot: Slot) -> Timestamp {
        Timestamp::from_unix_ms(self.courier(slot).reported_at())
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
        let register = |names: &Vec<Id>| self.register_tags(names).ok_or(PingRefusal::TooManyTags);
        let tags = report.tags.as_ref().map(register).transpose()?;
        let slot =
            self.courier_ids.slot_or_add(&report.courier_id).ok_or(PingRefusal::FleetFull)?;

        let floor = self.state.couriers.version_floor;
        let tags = tags.filter(|tags| *tags != self.tags(slot));
        let courier = self.courier_mut(slot);
        let (before, is_new) = (courier.status(), !courier.status().is_known());
        let base = report.status.filter(|status| *status != before.base());
        let version = if is_new { floor } else { before.version() };
        let reported = report.status.unwrap_or(before.reported());
        courier.set_status(PackedStatus::new(version, before.base(), reported));
        courier.set_reported_at(report.event_ts.unix_ms());
        self.state.couriers.len += usize::from(is_new);
        if let Some(tags) = tags {
            self.state.couriers.set_tags(slot, tags);
        }
        if self.details(slot).lost {
            self.edit_details(slot, |details| details.lost = false);
        }
        if let Some(base) = base {
            self.set_base_status(slot, base);
        }
        if tags.is_some() {
            self.review_tags(slot);
        }
        if is_new || base.is_some() || tags.is_some() {
            self.raise_version(slot, if is_new { Reason::Created } else { Reason::Reported });
        }
        self.apply_transitions(slot, report);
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
            self.expire_member(slot, deadline);
        }
        if let Some(deadline) = silence.lost_at.filter(|_| self.lost_after(slot).is_some()) {
            self.event_time = self.state.now.wall_at(deadline);
            self.edit_details(slot, |details| details.lost = true);
            self.emit_courier_lost(slot, Reason::Expired);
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
        self.raise_version(slot, Reason::Deleted);
        self.state.couriers.remove(slot);
    }
}
