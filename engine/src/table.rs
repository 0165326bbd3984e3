//! An array whose clones share every chunk that neither has changed.

use std::collections::VecDeque;

// Without weak references, checking that a chunk is not shared takes no atomic write.
use triomphe::Arc;

/// A chunk is small enough that the first write to it after a snapshot begins costs microseconds.
/// With its reference count it just fills one of the allocator's sizes.
const CHUNK_LEN: usize = 255;

/// Every item is blank until it is changed.
#[derive(Clone, Default)]
pub(crate) struct Table<T> {
    chunks: VecDeque<Arc<[T; CHUNK_LEN]>>,
    /// How many chunks have been dropped from the front.
    dropped: usize,
    blank: T,
}

impl<T: Clone> Table<T> {
    #[inline]
    pub fn get(&self, index: usize) -> &T {
        let chunk = self.chunks.get((index / CHUNK_LEN).wrapping_sub(self.dropped));
        chunk.map_or(&self.blank, |chunk| &chunk[index % CHUNK_LEN])
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> &mut T {
        let chunk = index / CHUNK_LEN - self.dropped;
        if chunk >= self.chunks.len() {
            self.grow_to(chunk + 1);
        }
        &mut Arc::make_mut(&mut self.chunks[chunk])[index % CHUNK_LEN]
    }

    /// Makes an item blank again, without taking memory for one that has never been changed.
    pub fn clear(&mut self, index: usize) {
        if index / CHUNK_LEN < self.dropped + self.chunks.len() {
            *self.get_mut(index) = self.blank.clone();
        }
    }

    #[cold]
    fn grow_to(&mut self, chunks: usize) {
        self.chunks.resize_with(chunks, || Arc::new(std::array::from_fn(|_| self.blank.clone())));
    }

    /// Frees the memory of the items before `index`, which must not be used again.
    pub fn drop_before(&mut self, index: usize) {
        while self.dropped < index / CHUNK_LEN {
            self.chunks.pop_front();
            self.dropped += 1;
        }
    }

    /// Every item that takes up memory, with its index.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        (self.dropped * CHUNK_LEN..).zip(self.chunks.iter().flat_map(|chunk| chunk.iter()))
    }
}
