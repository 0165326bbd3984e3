//! An array by slot whose clones share every chunk that neither has changed.

use std::sync::Arc;

use crate::Slot;

/// A chunk is small enough that the first write to it after a snapshot begins costs microseconds.
const CHUNK_LEN: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Table<T> {
    chunks: Vec<Arc<[T; CHUNK_LEN]>>,
    blank: T,
}

impl<T: Clone> Table<T> {
    #[inline]
    pub fn get(&self, Slot(slot): Slot) -> &T {
        let chunk = self.chunks.get(slot as usize / CHUNK_LEN);
        chunk.map_or(&self.blank, |chunk| &chunk[slot as usize % CHUNK_LEN])
    }

    #[inline]
    pub fn get_mut(&mut self, Slot(slot): Slot) -> &mut T {
        while self.chunks.len() <= slot as usize / CHUNK_LEN {
            self.chunks.push(Arc::new(std::array::from_fn(|_| self.blank.clone())));
        }
        &mut Arc::make_mut(&mut self.chunks[slot as usize / CHUNK_LEN])[slot as usize % CHUNK_LEN]
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &T)> {
        (0..).map(Slot).zip(self.chunks.iter().flat_map(|chunk| chunk.iter()))
    }
}
