//! Looks ahead in a connection's input, to have the couriers that it names in the cache in time.

use hexrank_protocol::wire::FrameReader;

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

/// The courier of one of the frequent requests, and whether that is a ping. Nothing is checked, so
/// a malformed request can only waste a fetch.
#[inline]
fn courier_in(request: &[u8]) -> Option<(&[u8], bool)> {
    const PING: u8 = 0;
    const COMMAND: u8 = 2;
    const NO_KEY: u8 = 0;
    const SET_STATUS: u8 = 0;
    const MAKE_OFFER: u8 = 8;
    let ([PING, len, rest @ ..] | [COMMAND, NO_KEY, SET_STATUS | MAKE_OFFER, len, rest @ ..]) =
        request
    else {
        return None;
    };
    Some((rest.get(..usize::from(*len))?, request[0] == PING))
}

#[cfg(test)]
mod tests {
    use hexrank_protocol::{BaseStatus, Id, MakeOffer, Ping, Request, SetStatus, Timestamp};

    #[test]
    fn it_finds_the_courier_where_the_protocol_puts_it() {
        let id = Id::new("drv_1").unwrap();
        let requests: [(Request, bool); 3] = [
            (Ping::new(&id, Timestamp::now()).into(), true),
            (SetStatus::builder().courier_id(&id).status(BaseStatus::OnTrip).build().into(), false),
            (MakeOffer::builder().courier_id(&id).build().into(), false),
        ];
        for (request, is_ping) in requests {
            let bytes = borsh::to_vec(&request).unwrap();
            assert_eq!(super::courier_in(&bytes), Some((&b"drv_1"[..], is_ping)));
        }
    }
}
