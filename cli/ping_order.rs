//! Which of a batch of pings may be sent together.
//!
//! One that is shed and sent again is stale if a later one of its courier's has gone through. Its status
//! or tags would be lost then, unless the later one has its own.

use std::collections::HashMap;

use hexrank_client::{Id, Ping};

#[derive(Default)]
struct EarlierPings {
    has_status: bool,
    has_tags: bool,
    must_wait: bool,
}

/// Leaves those that must wait until the others have been answered.
pub fn take_sendable<T>(pings: &mut Vec<(T, Ping)>) -> Vec<(T, Ping)> {
    let mut couriers = HashMap::<Id, EarlierPings>::with_capacity(pings.len());
    let may_send = |(_, ping): &mut (T, Ping)| {
        let earlier = couriers.entry(ping.courier_id.clone()).or_default();
        let (has_status, has_tags) = (ping.availability_status.is_some(), ping.tags.is_some());
        let must_wait = earlier.must_wait
            || (earlier.has_status && !has_status)
            || (earlier.has_tags && !has_tags);
        *earlier = EarlierPings { has_status, has_tags, must_wait };
        !must_wait
    };
    pings.extract_if(.., may_send).collect()
}

#[cfg(test)]
mod tests {
    use hexrank_client::{BaseStatus, Timestamp};

    use super::*;

    #[test]
    fn a_ping_waits_only_for_what_it_would_make_stale_and_does_not_replace() {
        let ping = |courier: u64| Ping::new(courier, Timestamp::now());
        let offline = |courier| ping(courier).status(BaseStatus::Offline);
        let all = [
            ping(1),
            offline(1),
            offline(1),
            ping(2).tags([]),
            ping(1),
            offline(1),
            offline(2),
            ping(3),
            ping(3),
            ping(2),
        ];
        let mut pings = Vec::from_iter(all.into_iter().enumerate());
        let mut take =
            || Vec::from_iter(take_sendable(&mut pings).into_iter().map(|(number, _)| number));
        assert_eq!([take(), take(), take()], [vec![0, 1, 2, 3, 7, 8], vec![4, 5, 6], vec![9]]);
    }
}
