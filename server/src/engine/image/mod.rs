//! The state to and from the bytes of a snapshot.

mod load;
mod save;
mod v1;

pub use load::{load, reload};
pub use save::save;

/// A snapshot with its couriers in order of id, for comparing states whose slots differ.
#[cfg(test)]
pub fn canonical(state: &super::State, roster: &crate::positions::Roster) -> Vec<u8> {
    let mut slots: Vec<_> = state.couriers.slots().collect();
    slots.sort_by_key(|slot| roster.id(*slot));
    save::save_in_order(state, roster, slots.into_iter())
}
