//! Arrays that grow without moving, so that readers need no lock and no reclamation scheme.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::sync::{AtomicU32, Mutex};

const CHUNK_LEN: usize = 1024;
/// The items of the first chunk are allocated this many at a time, so that a small fleet stays small.
const SHORT_LEN: usize = 32;

type Chunk<T, const LEN: usize> = OnceLock<Box<[T; LEN]>>;

/// An array that allocates a chunk at a time, on first use, and never frees one.
pub struct Arena<T> {
    first: [Chunk<T, SHORT_LEN>; CHUNK_LEN / SHORT_LEN],
    /// Even the table of chunks is large. Its first entry stays unused.
    chunks: OnceLock<Box<[Chunk<T, CHUNK_LEN>]>>,
    capacity: u32,
}

impl<T: Default> Arena<T> {
    pub fn new(capacity: u32) -> Self {
        Self { first: Default::default(), chunks: OnceLock::new(), capacity }
    }

    #[inline]
    pub fn get(&self, index: u32) -> &T {
        self.get_if_allocated(index).unwrap_or_else(|| self.allocate(index as usize))
    }

    /// Returns `None` if the item has never been asked for, nor any other of its chunk.
    #[inline]
    pub fn get_if_allocated(&self, index: u32) -> Option<&T> {
        let index = index as usize;
        Some(match index < CHUNK_LEN {
            true => &self.first[index / SHORT_LEN].get()?[index % SHORT_LEN],
            false => &self.chunks.get()?[index / CHUNK_LEN].get()?[index % CHUNK_LEN],
        })
    }

    /// Whether any item beyond the first chunk has been asked for.
    #[inline]
    pub fn is_large(&self) -> bool {
        self.chunks.get().is_some()
    }

    #[cold]
    fn allocate(&self, index: usize) -> &T {
        if index < CHUNK_LEN {
            return &self.first[index / SHORT_LEN].get_or_init(new_chunk)[index % SHORT_LEN];
        }
        let count = (self.capacity as usize).div_ceil(CHUNK_LEN);
        let chunks = self.chunks.get_or_init(|| (0..count).map(|_| OnceLock::new()).collect());
        &chunks[index / CHUNK_LEN].get_or_init(new_chunk)[index % CHUNK_LEN]
    }
}

fn new_chunk<T: Default, const LEN: usize>() -> Box<[T; LEN]> {
    let items: Box<[T]> = std::iter::repeat_with(T::default).take(LEN).collect();
    items.try_into().ok().expect("it has just been given this length")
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
