//! Asking for memory ahead of its use, so that the waits for many records overlap.

/// Starts to fetch the cache line on which `value` begins.
#[inline]
pub fn prefetch<T>(value: &T) {
    prefetch_index::prefetch_index(std::slice::from_ref(value), 0);
}
