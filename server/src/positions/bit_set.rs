//! A set of small numbers that any thread adds to, and that one thread empties now and then.

use std::sync::atomic::Ordering::Relaxed;

use super::arena::Arena;
use crate::sync::AtomicU64;

/// The set orders no other memory. A number's adder and its taker must share a lock for that.
pub struct BitSet(Arena<AtomicU64>);

impl BitSet {
    pub fn new(capacity: u32) -> Self {
        Self(Arena::new(capacity.div_ceil(u64::BITS)))
    }

    #[inline]
    pub fn insert(&self, number: u32) {
        let (word, bit) = (self.0.get(number / u64::BITS), 1 << (number % u64::BITS));
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    /// Takes out at least the numbers below `end`, and returns them in order.
    pub fn take_below(&self, end: u32) -> impl Iterator<Item = u32> + use<> {
        let words = (0..end.div_ceil(u64::BITS)).map(|at| (at, self.0.get(at).swap(0, Relaxed)));
        let marked: Vec<(u32, u64)> = words.filter(|(_, bits)| *bits != 0).collect();
        marked.into_iter().flat_map(|(at, bits)| {
            (0..u64::BITS)
                .filter(move |bit| bits >> bit & 1 == 1)
                .map(move |bit| at * u64::BITS + bit)
        })
    }
}
