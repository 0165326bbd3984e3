//! Arrays that grow without moving, so that readers need no lock and no reclamation scheme.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::sync::{AtomicU32, Mutex};

const CHUNK_LEN: usize = 1024;

/// An array that allocates a chunk at a time, on first use, and never frees one.
pub struct Arena<T> {
    chunks: Box<[OnceLock<Box<[T; CHUNK_LEN]>>]>,
}

impl<T: Default> Arena<T> {
    pub fn new(capacity: u32) -> Self {
        let chunks = (capacity as usize).div_ceil(CHUNK_LEN);
        Self { chunks: std::iter::repeat_with(OnceLock::new).take(chunks).collect() }
    }

    #[inline]
    pub fn get(&self, index: u32) -> &T {
        let chunk = &self.chunks[index as usize / CHUNK_LEN];
        &chunk.get().map_or_else(|| Self::fill(chunk), Box::as_ref)[index as usize % CHUNK_LEN]
    }

    /// Returns `None` if the item has never been asked for, nor any other of its chunk.
    #[inline]
    pub fn get_if_allocated(&self, index: u32) -> Option<&T> {
        Some(&self.chunks[index as usize / CHUNK_LEN].get()?[index as usize % CHUNK_LEN])
    }

    #[cold]
    fn fill(chunk: &OnceLock<Box<[T; CHUNK_LEN]>>) -> &[T; CHUNK_LEN] {
        chunk.get_or_init(|| {
            let items: Box<[T]> = std::iter::repeat_with(T::default).take(CHUNK_LEN).collect();
            items.try_into().ok().expect("it has just been given this length")
        })
    }
}

/// Hands out the indexes of an arena, and takes them back for reuse.
pub struct Indexes {
    free: Mutex<Vec<u32>>,
    end: AtomicU32,
    capacity: u32,
}

impl Indexes {
    /// Makes a pool of indexes below `capacity`, of which the first `reserved` are never handed
    /// out.
    pub fn new(reserved: u32, capacity: u32) -> Self {
        Self { free: Mutex::default(), end: AtomicU32::new(reserved), capacity }
    }

    pub fn take(&self) -> Option<u32> {
        let mut free = self.free.lock();
        free.pop().or_else(|| {
            let end = self.end();
            (end < self.capacity).then(|| self.end.store(end + 1, Release)).map(|()| end)
        })
    }

    pub fn give_back(&self, index: u32) {
        self.free.lock().push(index);
    }

    /// Every index handed out so far is below this.
    pub fn end(&self) -> u32 {
        self.end.load(Acquire)
    }
}
