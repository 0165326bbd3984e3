//! Puts saved positions into an empty store that no other thread is using.

use h3o::CellIndex;
use hexrank_engine::{Slot, Tick};

use super::blocks::EntryId;
use super::cells::{Placement, Records};
use super::search_keys::SearchKeys;
use super::{PositionStore, PositionUpdate};

pub struct Loader<'a> {
    store: &'a PositionStore,
    /// For each slot, the cell that came with its latest position.
    cells: Vec<Option<CellIndex>>,
    /// The couriers who do not fit the cell that came with them.
    strays: Vec<Slot>,
}

impl<'a> Loader<'a> {
    pub fn new(store: &'a PositionStore) -> Self {
        Self { store, cells: vec![None; store.slots().len()], strays: Vec::new() }
    }

    /// Stores a position in place of any earlier one. `cell` is what
    /// [`LockedCourier::cell`](super::LockedCourier::cell) gave, and saves an H3 look-up.
    #[inline]
    pub fn store(&mut self, slot: Slot, update: PositionUpdate, cell: Option<CellIndex>) {
        let mut courier = self.store.lock(slot);
        courier.record.clear();
        courier.store(update);
        self.cells[slot.0 as usize] = cell;
    }

    /// Applies a later ping's update on top of what has been stored.
    pub fn amend(&mut self, slot: Slot, update: PositionUpdate) {
        self.store.lock(slot).store(update);
        self.cells[slot.0 as usize] = None;
    }

    /// Indexes the positions that are from after `visible_after`.
    pub fn finish(mut self, visible_after: Tick) {
        let (store, mut visible) = (self.store, Vec::with_capacity(self.cells.len()));
        for (slot, cell) in store.slots().zip(std::mem::take(&mut self.cells)) {
            let fix = store.record(slot).fix().filter(|fix| fix.at > visible_after);
            visible.extend(fix.map(|fix| Placement::new(slot, fix.point, cell)));
        }
        store.cells.load(visible, &mut self);
        for mut courier in self.strays.into_iter().map(|slot| store.lock(slot)) {
            courier.index(courier.record.fix().expect("it is visible").point);
        }
    }
}

impl Records for Loader<'_> {
    #[inline]
    fn prefetch(&self, slot: Slot) {
        self.store.prefetch(slot);
    }

    #[inline]
    fn search_keys(&self, slot: Slot) -> SearchKeys {
        self.store.search_keys(slot)
    }

    #[inline]
    fn filed(&mut self, slot: Slot, entry: Option<EntryId>) {
        match entry {
            Some(_) => self.store.record(slot).set_entry(entry),
            None => self.strays.push(slot),
        }
    }
}
