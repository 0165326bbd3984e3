//! What decides a courier's place in a queue.

use std::cmp::Ordering;
use std::sync::Arc;

use hexrank_protocol::codec::Codec;

/// This bit is set in the `first` number of everybody who joined without a pass.
const ORDINARY: u64 = 1 << 63;

/// A key that orders a queue, and between any two of which there is room for another. Moving one
/// member therefore touches nobody else, and a kept place still sorts where it was.
///
/// A courier who joins takes the queue's next number. One who is put directly ahead of another
/// takes that one's numbers and adds a new one, and such a longer key sorts just before the key
/// that it extends.
#[derive(Debug, Clone, PartialEq, Eq, Codec)]
pub(crate) struct OrderKey {
    first: u64,
    added: Option<Arc<Vec<u64>>>,
}

impl OrderKey {
    /// The key that is behind everybody or, with a pass, behind all who have one. `number` must be new.
    pub fn joining(number: u64, with_pass: bool) -> Self {
        Self { first: if with_pass { number } else { number | ORDINARY }, added: None }
    }

    /// The key that is ahead of this one, and behind all others that are. `number` must be new.
    pub fn just_ahead(&self, number: u64) -> Self {
        Self::from_numbers(self.first, [self.added(), &[number]].concat())
    }

    pub fn from_numbers(first: u64, added: Vec<u64>) -> Self {
        Self { first, added: (!added.is_empty()).then(|| Arc::new(added)) }
    }

    pub fn to_numbers(&self) -> (u64, Vec<u64>) {
        (self.first, self.added().to_vec())
    }

    fn added(&self) -> &[u64] {
        self.added.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl Ord for OrderKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let [ours, theirs] =
            [self, other].map(|order_key| order_key.added().iter().chain([&u64::MAX]));
        self.first.cmp(&other.first).then_with(|| ours.cmp(theirs))
    }
}

impl PartialOrd for OrderKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
