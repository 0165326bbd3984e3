//! Going on from a backup without reusing a number that was handed out after it was taken.
//!
//! Nobody knows how many numbers were, nor whether the same backup has been restored before. So a
//! restore begins an epoch, which is a second of the wall clock, and every number starts again from
//! a floor that rises with the epoch faster than numbers can be used.

use hexrank_protocol::{Actor, OfferState, Reason, Timestamp};

use crate::storage::Format;
use crate::{Engine, Now, PackedStatus, RecentEvents};

/// Epoch 0 is the first second of 2026, in UTC.
const FIRST_SECOND: i64 = 1_767_225_600;
/// A courier's version has 48 bits, and other numbers must stay within the 53 that JSON keeps exact.
/// That leaves 65,536 versions and 2,097,152 other numbers for each second of 136 years.
const VERSION_BITS: u32 = 16;
const NUMBER_BITS: u32 = 21;
/// The greatest epoch whose numbers fit.
pub const LAST_EPOCH: u64 = 4_290_000_000;

/// The epoch that a restore at this time begins.
pub fn epoch_at(time: Timestamp) -> u64 {
    (time.unix_ms().div_euclid(1000) - FIRST_SECOND).max(0) as u64
}

impl Engine {
    /// The latest epoch that any number has reached.
    pub fn epoch(&self) -> u64 {
        let couriers = &self.state.couriers;
        let versions = couriers.slots().map(|slot| self.courier(slot).status().version());
        let version = versions.fold(couriers.version_floor, u64::max);
        // Every other number rises only with an event.
        (version >> VERSION_BITS).max(self.last_event_seq() >> NUMBER_BITS)
    }

    /// Brings a fleet that has had no work lately to the server's time `now`, so that what is left of
    /// each deadline is measured from then.
    pub fn catch_up(&mut self, now: Now) {
        let (last, tick) = (self.state.now, now.tick + self.state.tick_offset);
        let frozen_for = if self.is_frozen() { tick - last.tick } else { 0 };
        self.state.now = Now { tick, wall: now.wall, excused: last.excused + frozen_for };
    }

    /// Makes the engine of a new or a restored fleet go on from the server's time `now`. Its numbers
    /// rise to `epoch`, unless that is 0.
    pub fn begin_fleet(&mut self, now: Now, epoch: u64) {
        self.state.tick_offset = self.state.now.tick - now.tick;
        if epoch > 0 {
            self.begin_epoch(epoch.max(self.epoch() + 1), now.wall);
        }
    }

    /// Raises every number to the floor of `epoch`. Leases and live offers end, because the state
    /// that has been lost may have given them to others.
    pub fn begin_epoch(&mut self, epoch: u64, wall: Timestamp) {
        let (version, number) = (epoch << VERSION_BITS, epoch << NUMBER_BITS);
        for slot in Vec::from_iter(self.state.couriers.slots()) {
            let status = self.courier(slot).status();
            self.courier_mut(slot).set_status(PackedStatus::new(
                version,
                status.base(),
                status.reported(),
            ));
        }
        for key in self.state.areas.keys.clone().values() {
            self.area_mut(*key).queue.version = number;
        }
        let state = &mut self.state;
        (state.couriers.version_floor, state.areas.version_floor) = (version, number);
        (state.offers.last_id, state.leases.last_token) = (number, number);
        state.recent_events = RecentEvents::starting_after(number);
        (state.now, state.format) = (Now { wall, ..state.now }, Format::NEWEST);

        (self.event_time, self.actor) = (wall, Actor::Server);
        for name in self.state.leases.held.clone().keys() {
            self.expire_lease(name);
        }
        for offer_id in self.state.offers.live.clone().keys() {
            let slot = self.end_unaccepted_offer(*offer_id, OfferState::Withdrawn).slot;
            self.raise_version(slot, Reason::Withdrawn);
        }
    }
}
