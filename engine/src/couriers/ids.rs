//! How the engine finds a courier's record from its id.

use hexrank_protocol::Id;

/// A courier's index in every table. It is reused once the courier is forgotten, and differs from
/// one run to the next, so it is never stored and never decides anything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub u32);

/// The table between couriers' ids and their slots. The server owns it, because the threads that
/// take pings use the same slots, and a fleet's ids should be in memory only once.
pub trait CourierIds: Send + Sync {
    /// The slot of this id, if it has one. `likely` is a slot to try before the id is looked up.
    fn slot_of(&self, courier_id: &Id, likely: Option<Slot>) -> Option<Slot>;

    /// The slot of this id, which gets one if it has none. `None` if no slot is left.
    fn slot_or_add(&self, courier_id: &Id) -> Option<Slot>;

    /// The id that has this slot. `None` if the slot is free.
    fn id_of(&self, slot: Slot) -> Option<Id>;
}
