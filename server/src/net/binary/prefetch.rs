//! Looks ahead in a connection's input, to have the couriers that it names in the cache in time.

use hexrank_protocol::wire::FrameReader;

use super::peek::courier_in;
use crate::positions::{LikelySlots, PREFETCH_LEN};
use crate::router::Router;

/// Prefetches what the next [`PREFETCH_LEN`] requests will read.
pub fn prefetch_couriers(
    mut reader: FrameReader,
    mut input: &[u8],
    router: &Router<'_, '_>,
) -> LikelySlots {
    if input.is_empty() {
        return [None; PREFETCH_LEN];
    }
    let ((positions, areas, fences), mut len, mut has_pings) = (router.positions(), 0, false);
    let items = std::iter::from_fn(|| reader.next_item(&mut input).ok()?);
    let slots = positions.prefetch_records(items.map(|item| {
        len += 1;
        let (id, is_ping) = courier_in(item.bytes())?;
        has_pings |= is_ping;
        Some(id)
    }));
    if has_pings {
        positions.prefetch_moves(&slots[..len], areas, fences);
    }
    slots
}
