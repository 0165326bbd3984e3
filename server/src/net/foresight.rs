//! Looks ahead in a connection's input, to have the couriers that it names in the cache in time.

use hexrank_protocol::wire::FrameReader;

use super::peek::courier_in;
use crate::node::Router;
use crate::positions::Upcoming;

/// Warms the cache for the next [`Upcoming::MAX`] requests.
pub fn look_ahead(mut reader: FrameReader, mut input: &[u8], router: &Router<'_>) {
    if input.is_empty() {
        return;
    }
    let (fleet, fences) = router.positions();
    let (mut upcoming, mut has_pings) = (Upcoming::default(), false);
    let items = std::iter::from_fn(|| reader.next_item(&mut input).ok()?).take(Upcoming::MAX);
    for (id, is_ping) in items.filter_map(|item| courier_in(item.bytes())) {
        fleet.expect(&mut upcoming, id);
        has_pings |= is_ping;
    }
    fleet.warm(&upcoming, has_pings.then_some(fences));
}
