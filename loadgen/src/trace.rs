//! A recorded trace, shifted to now and sped up.

use std::time::Duration;

use hexrank_client::{Ping, Timestamp};

use crate::runner::{Action, Scheduled};

/// Schedules a trace's pings from `start`, at `speed` times their pace. A row that is out of order
/// keeps its own time, and is sent when it is reached.
pub(crate) fn schedule(
    pings: impl Iterator<Item = Ping>,
    speed: f64,
    start: Timestamp,
) -> impl Iterator<Item = Scheduled> {
    let (mut first, mut at) = (None, Duration::ZERO);
    pings.map(move |mut ping| {
        let offset_ms = (ping.event_ts.unix_ms() - *first.get_or_insert(ping.event_ts.unix_ms()))
            as f64
            / speed;
        ping.event_ts = Timestamp::from_unix_ms(start.unix_ms().saturating_add(offset_ms as i64));
        at = at.max(Duration::from_micros((offset_ms * 1e3) as u64));
        Scheduled { at, action: Action::Ping(ping) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_shifted_and_squeezed_and_late_rows_stay_late() {
        let pings = [5000, 65_000, 35_000].map(|ms| Ping::new(1, Timestamp::from_unix_ms(ms)));
        let times =
            schedule(pings.into_iter(), 60.0, Timestamp::from_unix_ms(100_000)).map(|scheduled| {
                match scheduled.action {
                    Action::Ping(ping) => (scheduled.at.as_millis(), ping.event_ts.unix_ms()),
                    _ => unreachable!(),
                }
            });
        assert_eq!(times.collect::<Vec<_>>(), [(0, 100_000), (1000, 101_000), (1000, 100_500)]);
    }
}
