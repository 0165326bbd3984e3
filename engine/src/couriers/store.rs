//! The tables that hold the couriers.

use hexrank_protocol::codec::Codec;

use super::profiles::Profiles;
use super::{Details, ReportedFix};
use crate::events::{CourierEvents, History};
use crate::queues::PlaceRecord;
use crate::table::Table;
use crate::{PackedStatus, Slot};

/// A snapshot holds the tables as a list of couriers with their ids, since slots are not stored.
#[derive(Clone, Default, Codec)]
pub(crate) struct Couriers {
    #[codec(skip)]
    records: Table<CourierRecord>,
    #[codec(skip)]
    pub profiles: Profiles,
    /// Each courier's latest offers and jobs, which must not push its queue events out.
    #[codec(skip)]
    pub work_histories: Table<History>,
    /// Only a fleet with fences has these.
    #[codec(skip)]
    pub reported_fixes: Table<Option<ReportedFix>>,
    #[codec(skip)]
    extras: ExtrasPool,
    #[codec(skip)]
    pub len: usize,
    /// The highest version of any forgotten courier. New ones start above it, so none repeats.
    pub version_floor: u64,
}

/// The part of a courier that takes memory only for those who need it.
#[derive(Clone, Default, Codec)]
pub(crate) struct Extras {
    /// It is not among the details, since most couriers who wait in a queue have nothing else.
    pub place: Option<PlaceRecord>,
    pub details: Option<Box<Details>>,
    pub history: CourierEvents,
}

impl Extras {
    #[inline]
    pub fn has_more_than_history(&self) -> bool {
        self.place.is_some() || self.details.is_some()
    }
}

/// Extras are numbered from 1, so that a record can say with 0 that it has none.
#[derive(Clone, Default)]
struct ExtrasPool {
    by_number: Table<Extras>,
    last_number: u32,
    free_numbers: Vec<u32>,
}

/// What every courier has. A fleet's memory is mostly its records, so this is packed.
///
/// ```text
/// bit  127..77      76..52            51..4    3..0
///      reported_at  number of extras  version  reported and base status
/// ```
#[derive(Clone, Copy, Default)]
pub(crate) struct CourierRecord(u128);

const STATUS_BITS: u32 = 52;
const EXTRAS_BITS: u32 = 25;
const REPORTED_AT_SHIFT: u32 = STATUS_BITS + EXTRAS_BITS;

impl CourierRecord {
    pub fn new(status: PackedStatus, reported_at: i64) -> Self {
        let mut record = Self::default();
        record.set_status(status);
        record.set_reported_at(reported_at);
        record
    }

    #[inline]
    fn get(self, shift: u32, bits: u32) -> u64 {
        (self.0 >> shift) as u64 & ((1 << bits) - 1)
    }

    #[inline]
    fn set(&mut self, shift: u32, bits: u32, value: u64) {
        let mask = ((1 << bits) - 1) << shift;
        self.0 = self.0 & !mask | u128::from(value) << shift & mask;
    }

    /// It lacks the flags, which follow from the details. Its version is 0 if the slot is free.
    #[inline]
    pub fn status(self) -> PackedStatus {
        PackedStatus::from_bits_without_flags(self.get(0, STATUS_BITS))
    }

    #[inline]
    pub fn set_status(&mut self, status: PackedStatus) {
        self.set(0, STATUS_BITS, status.to_bits_without_flags());
    }

    #[inline]
    pub fn raise_version(&mut self) {
        let status = self.status();
        self.set_status(PackedStatus::new(status.version() + 1, status.base(), status.reported()));
    }

    /// The `event_ts` of the last logged ping, in milliseconds.
    pub fn reported_at(self) -> i64 {
        (self.0 as i128 >> REPORTED_AT_SHIFT) as i64
    }

    /// There is room for any time within 35,000 years of 1970.
    pub fn set_reported_at(&mut self, unix_ms: i64) {
        const BITS: u32 = u128::BITS - REPORTED_AT_SHIFT;
        const MAX: i64 = i64::MAX >> (i64::BITS - BITS);
        self.set(REPORTED_AT_SHIFT, BITS, unix_ms.clamp(-MAX, MAX) as u64);
    }

    #[inline]
    fn extras_number(self) -> Option<usize> {
        Some(self.get(STATUS_BITS, EXTRAS_BITS) as usize).filter(|number| *number != 0)
    }
}

impl Couriers {
    /// The slots of the known couriers.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let known = self.records.iter().filter(|(_, courier)| courier.status().is_known());
        known.map(|(slot, _)| Slot(slot as u32))
    }

    #[inline]
    pub fn insert(&mut self, slot: Slot, courier: CourierRecord) {
        *self.record_mut(slot) = courier;
        self.len += 1;
    }

    /// The courier's profile must have been removed.
    pub fn remove(&mut self, slot: Slot) {
        self.free_extras(slot);
        self.work_histories.clear(slot.0 as usize);
        self.reported_fixes.clear(slot.0 as usize);
        let version = std::mem::take(self.record_mut(slot)).status().version();
        self.version_floor = self.version_floor.max(version);
        self.len -= 1;
    }

    #[inline]
    pub fn record(&self, slot: Slot) -> &CourierRecord {
        self.records.get(slot.0 as usize)
    }

    #[inline]
    pub fn record_mut(&mut self, slot: Slot) -> &mut CourierRecord {
        self.records.get_mut(slot.0 as usize)
    }

    #[inline]
    pub fn extras(&self, slot: Slot) -> Option<&Extras> {
        Some(self.extras.by_number.get(self.record(slot).extras_number()?))
    }

    #[inline]
    pub fn details(&self, slot: Slot) -> Option<&Details> {
        self.extras(slot)?.details.as_deref()
    }

    /// Changes the courier's extras, and frees them if nothing is left in them.
    #[inline]
    pub fn edit_extras<T>(&mut self, slot: Slot, change: impl FnOnce(&mut Extras) -> T) -> T {
        let number = self.record(slot).extras_number().unwrap_or_else(|| self.add_extras(slot));
        let extras = self.extras.by_number.get_mut(number);
        let result = change(extras);
        if !extras.has_more_than_history() && extras.history.is_empty() {
            self.free_extras(slot);
        }
        result
    }

    fn add_extras(&mut self, slot: Slot) -> usize {
        let ExtrasPool { last_number, free_numbers, .. } = &mut self.extras;
        let number = free_numbers.pop().unwrap_or_else(|| {
            *last_number += 1;
            *last_number
        });
        self.record_mut(slot).set(STATUS_BITS, EXTRAS_BITS, number.into());
        number as usize
    }

    fn free_extras(&mut self, slot: Slot) {
        if let Some(number) = self.record(slot).extras_number() {
            self.record_mut(slot).set(STATUS_BITS, EXTRAS_BITS, 0);
            *self.extras.by_number.get_mut(number) = Extras::default();
            self.extras.free_numbers.push(number as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use hexrank_protocol::BaseStatus;

    use super::*;

    #[test]
    fn the_packed_fields_keep_their_extremes_and_leave_each_other_alone() {
        const YEAR_9999: i64 = 253_402_300_799_999;
        let statuses = [
            PackedStatus::new((1 << 48) - 1, BaseStatus::Offline, BaseStatus::OnTrip),
            PackedStatus::new(1, BaseStatus::OnTrip, BaseStatus::Offline),
        ];
        let mut record = CourierRecord::default();
        for (status, reported_at) in statuses.into_iter().flat_map(|s| [(s, -1), (s, YEAR_9999)]) {
            record.set(STATUS_BITS, EXTRAS_BITS, 1 << 24);
            record.set_status(status);
            record.set_reported_at(reported_at);
            let read = (record.status(), record.reported_at(), record.extras_number());
            assert_eq!(read, (status, reported_at, Some(1 << 24)));
        }
    }
}
