//! One engine's state to and from the bytes of a snapshot.
//!
//! ```text
//! u32 count | so many times (SavedCourier | Extras, if it has any) | State
//! ```
//!
//! Couriers are nearly all of a large state. They are written one at a time with their ids, because
//! the tables that hold them are indexed by slots, which are not stored.

use std::io;
use std::sync::Arc;

use hexrank_protocol::codec::{Codec, Decoder, encode_len};
use hexrank_protocol::{BaseStatus, Id, Reply};

use super::{Format, format1};
use crate::couriers::{CourierRecord, Couriers};
use crate::events::History;
use crate::{CourierIds, PackedStatus, Profile, ReportedFix, Slot, State};

/// Gives a slot to the id of a courier in a snapshot. It returns `None` if there is none left.
pub(super) type AddCourier<'a> = dyn FnMut(&Id) -> Option<Slot> + 'a;

#[derive(Codec)]
struct SavedCourier {
    id: Id,
    version: u64,
    base: BaseStatus,
    reported: BaseStatus,
    reported_at: i64,
    profile: Option<Arc<Profile>>,
    has_extras: bool,
    #[codec(tag = 1)]
    work_history: History,
    #[codec(tag = 2)]
    reported_fix: Option<ReportedFix>,
}

impl State {
    /// The format of the last log entry that was applied.
    #[inline]
    pub fn format(&self) -> Format {
        self.format
    }
}

/// Appends the state's bytes. Format 1 leaves out whatever has been added since.
///
/// No courier may be forgotten while this runs, because their ids are read from `courier_ids`.
pub fn save_snapshot(
    format: Format,
    state: &State,
    courier_ids: &dyn CourierIds,
    out: &mut Vec<u8>,
) {
    let mut state = state.clone();
    state.remove_expired();
    match format {
        Format::V1 => out.extend(format1::save_snapshot(&state, courier_ids)),
        Format::V2 => encode(&state, state.couriers.slots(), courier_ids, out),
    }
}

/// Builds the state that a snapshot holds, and has `add_courier` give each of its couriers a slot.
pub fn load_snapshot(
    format: Format,
    bytes: &[u8],
    add_courier: &mut dyn FnMut(&Id) -> Option<Slot>,
) -> io::Result<State> {
    let mut state = match format {
        Format::V1 => format1::load_snapshot(bytes, add_courier)?,
        Format::V2 => decode(bytes, add_courier)?,
    };
    state.format = format;
    state.areas.finish_loading(&state.settings.area_defaults);
    Ok(state)
}

/// Bytes that are equal for two states exactly if no caller can tell the states apart, whatever their
/// slots and whichever format they were loaded from. Tests compare states by them.
pub fn canonical_snapshot(state: &State, courier_ids: &dyn CourierIds) -> Vec<u8> {
    let mut state = state.clone();
    state.remove_expired();
    state.sort_remembered();
    state
        .retries
        .change_outcomes(|_| true, |outcome| *outcome = Reply::from(outcome.clone()).into());
    let mut slots = Vec::from_iter(state.couriers.slots());
    slots.sort_by_key(|slot| courier_ids.id_of(*slot));
    let mut bytes = Vec::new();
    encode(&state, slots.into_iter(), courier_ids, &mut bytes);
    bytes
}

fn encode(
    state: &State,
    slots: impl Iterator<Item = Slot>,
    ids: &dyn CourierIds,
    out: &mut Vec<u8>,
) {
    encode_len(state.couriers.len, out);
    for slot in slots {
        let (record, extras) = (state.couriers.record(slot), state.couriers.extras(slot));
        let packed_status = record.status();
        let courier = SavedCourier {
            id: saved_id(slot, ids),
            version: packed_status.version(),
            base: packed_status.base(),
            reported: packed_status.reported(),
            reported_at: record.reported_at(),
            profile: state.couriers.profiles.get(slot).cloned(),
            has_extras: extras.is_some(),
            work_history: state.couriers.work_histories.get(slot.0 as usize).clone(),
            reported_fix: *state.couriers.reported_fixes.get(slot.0 as usize),
        };
        courier.encode(out);
        extras.into_iter().for_each(|extras| extras.encode(out));
    }
    state.encode(out);
}

fn decode(bytes: &[u8], add_courier: &mut AddCourier<'_>) -> io::Result<State> {
    let (mut input, mut couriers) = (Decoder::strict(bytes), Couriers::default());
    let mut with_profile_and_extras = Vec::new();
    for _ in 0..input.read_len()? {
        let saved: SavedCourier = input.read()?;
        let slot = loaded_slot(&saved.id, add_courier)?;
        let status = PackedStatus::new(saved.version, saved.base, saved.reported);
        couriers.insert(slot, CourierRecord::new(status, saved.reported_at));
        if let Some(profile) = saved.profile {
            couriers.profiles.set(slot, Arc::unwrap_or_clone(profile), Format::V2);
            with_profile_and_extras.extend(saved.has_extras.then_some(slot));
        }
        if saved.work_history != History::default() {
            *couriers.work_histories.get_mut(slot.0 as usize) = saved.work_history;
        }
        if saved.reported_fix.is_some() {
            *couriers.reported_fixes.get_mut(slot.0 as usize) = saved.reported_fix;
        }
        if saved.has_extras {
            let saved = input.read()?;
            couriers.edit_extras(slot, |extras| *extras = saved);
        }
    }
    let mut state: State = input.read_whole()?;
    couriers.version_floor = state.couriers.version_floor;
    state.couriers = couriers;
    with_profile_and_extras.into_iter().for_each(|slot| state.copy_tags_to_queue(slot));
    Ok(state)
}

pub(super) fn saved_id(slot: Slot, courier_ids: &dyn CourierIds) -> Id {
    courier_ids.id_of(slot).expect("nobody is forgotten during a snapshot")
}

#[inline]
pub(super) fn loaded_slot(id: &Id, add_courier: &mut AddCourier<'_>) -> io::Result<Slot> {
    add_courier(id).ok_or_else(|| io::Error::other("too many couriers"))
}
