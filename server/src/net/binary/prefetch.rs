//! Looks ahead in a connection's input, to have the couriers that it names in the cache in time.

use hexrank_protocol::wire::FrameReader;

use super::peek::courier_in;
use crate::positions::PrefetchBatch;
use crate::router::Router;

/// Prefetches what the next [`PrefetchBatch::MAX`] requests will read.
pub fn prefetch_couriers(mut reader: FrameReader, mut input: &[u8], router: &Router<'_>) {
    if input.is_empty() {
        return;
    }
    let (positions, areas) = router.positions();
    let (mut batch, mut has_pings) = (PrefetchBatch::default(), false);
    let items = std::iter::from_fn(|| reader.next_item(&mut input).ok()?).take(PrefetchBatch::MAX);
    for (id, is_ping) in items.filter_map(|item| courier_in(item.bytes())) {
        positions.add_to_prefetch(&mut batch, id);
        has_pings |= is_ping;
    }
    positions.prefetch_batch(&batch, has_pings.then_some(areas));
}
