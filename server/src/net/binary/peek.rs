//! Reads facts from a request's first bytes without decoding it. The tests check these codes
//! against the protocol's.

use borsh::BorshDeserialize;

const PING: u8 = 0;
const QUERY: u8 = 1;
const COMMAND: u8 = 2;
const FORWARDED: u8 = 5;
const NO_KEY: u8 = 0;
const SET_STATUS: u8 = 0;
const PUT_AREAS: u8 = 4;
const MAKE_OFFER: u8 = 8;
const RESTORE_FLEET: u8 = 35;
const PUT_FENCES: u8 = 38;
const SET_QUEUE: u8 = 40;
const TRY_AREAS: u8 = 33;

/// Returns the courier that a frequent kind of request names, and whether the request is a ping.
/// Nothing is checked, since a malformed request can only waste a prefetch.
#[inline]
pub fn courier_in(request: &[u8]) -> Option<(&[u8], bool)> {
    let ([PING, len, rest @ ..] | [COMMAND, NO_KEY, SET_STATUS | MAKE_OFFER, len, rest @ ..]) =
        request
    else {
        return None;
    };
    Some((rest.get(..usize::from(*len))?, request[0] == PING))
}

/// Whether it is a load of areas or fences, a whole queue, or a restore of a fleet, which may be long.
pub fn is_bulk(request: &[u8]) -> bool {
    let mut request =
        if let [FORWARDED, _, _, _, _, inner @ ..] = request { inner } else { request };
    if matches!(request, [QUERY, TRY_AREAS, ..]) {
        return true;
    }
    let start = <(u8, Option<String>, u8)>::deserialize(&mut request);
    matches!(start, Ok((COMMAND, _, PUT_AREAS | PUT_FENCES | RESTORE_FLEET | SET_QUEUE)))
}

#[cfg(test)]
mod tests {
    use hexrank_protocol::codec::to_vec;
    use hexrank_protocol::{
        BaseStatus, Forwarded, Id, Keyed, MakeOffer, Ping, PutAreas, PutFences, Request,
        RestoreFleet, SetQueue, SetStatus, Timestamp, TryAreas,
    };

    fn in_both_versions(request: &Request) -> [Vec<u8>; 2] {
        [borsh::to_vec(request).unwrap(), to_vec(request)]
    }

    #[test]
    fn it_finds_the_courier_where_the_protocol_puts_it() {
        let id = Id::new("drv_1").unwrap();
        let requests: [(Request, bool); 3] = [
            (Ping::new(&id, Timestamp::now()).into(), true),
            (SetStatus::builder().courier_id(&id).status(BaseStatus::OnTrip).build().into(), false),
            (MakeOffer::builder().courier_id(&id).build().into(), false),
        ];
        for (request, is_ping) in requests {
            for bytes in in_both_versions(&request) {
                assert_eq!(super::courier_in(&bytes), Some((&b"drv_1"[..], is_ping)));
            }
        }
    }

    #[test]
    fn it_tells_a_load_of_areas_with_or_without_a_key() {
        let load = PutAreas::builder().areas(Vec::new()).build();
        let requests: [(Request, bool); 3] = [
            (load.clone().into(), true),
            (Keyed::new("key", load).into(), true),
            (MakeOffer::builder().courier_id(Id::from(1)).build().into(), false),
        ];
        for (request, expected) in requests {
            for bytes in in_both_versions(&request) {
                assert_eq!(super::is_bulk(&bytes), expected);
            }
            let forwarded =
                Forwarded { request, token: None, token_fleets: Vec::new(), fleet: None };
            assert_eq!(super::is_bulk(&to_vec(&Request::Forwarded(Box::new(forwarded)))), expected);
        }
        let queue =
            SetQueue::builder().area_id(1).queue_version(0).couriers([]).author(1).reason("");
        assert!(super::is_bulk(&to_vec(&Request::from(queue.build()))));
        assert!(super::is_bulk(&to_vec(&Request::from(TryAreas::builder().areas([]).build()))));
        let restore = RestoreFleet::builder().name(Id::from(1)).state(Vec::new()).build();
        assert!(super::is_bulk(&to_vec(&Request::from(restore))));
        assert!(super::is_bulk(&to_vec(&Request::from(PutFences::builder().fences([]).build()))));
    }
}
