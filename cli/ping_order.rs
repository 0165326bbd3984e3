//! Chooses which pings of a batch may be sent together.
//!
//! The server may shed a ping, which is then sent again. If a later ping of the same courier was
//! applied meanwhile, the resent one is stale, and its status or tags are lost unless the later
//! ping has its own. Such a later ping must therefore wait, and so must all behind it, or their
//! couriers would overtake it in a queue.

use std::collections::HashMap;

use hexrank_client::Ping;

/// Removes and returns the pings that may be sent now. Those that stay in `pings` must wait until
/// these have been answered.
pub fn take_sendable<T>(pings: &mut Vec<(T, Ping)>) -> Vec<(T, Ping)> {
    let mut latest = HashMap::new();
    let may_send = |(_, ping): &&(T, Ping)| {
        let (has_status, has_tags) = (ping.availability_status.is_some(), ping.tags.is_some());
        let (had_status, had_tags) =
            latest.insert(ping.courier_id.clone(), (has_status, has_tags)).unwrap_or_default();
        (has_status || !had_status) && (has_tags || !had_tags)
    };
    let len = pings.iter().take_while(may_send).count();
    pings.drain(..len).collect()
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
        assert_eq!([take(), take(), take()], [vec![0, 1, 2, 3], vec![4, 5, 6, 7, 8], vec![9]]);
    }
}
