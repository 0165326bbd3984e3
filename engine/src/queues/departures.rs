//! How fast a queue has lately been moving.

use std::collections::VecDeque;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Millis, Reason};

use crate::Tick;

/// This many are enough to even out a burst of arrivals, and few enough to follow the time of day.
const MAX_DEPARTURES: usize = 32;
/// Older departures say nothing of the present.
const MAX_AGE_MS: Tick = 2 * 3_600_000;
/// A burst of departures just now says nothing of the gaps between bursts.
const MIN_SPAN_MS: Tick = 60_000;

/// The latest departures, oldest first.
#[derive(Clone, Default, Codec)]
pub(crate) struct RecentDepartures(pub VecDeque<Departure>);

#[derive(Clone, Copy, Codec)]
pub(crate) struct Departure {
    /// The time is a healthy tick, so that an outage does not look like a slow hour.
    pub at: Tick,
    /// The departure shortened the wait of everybody who had at least this many in front of them.
    pub ahead: u32,
}

impl RecentDepartures {
    pub fn note_departure(&mut self, at: Tick, ahead: usize, reason: Reason) {
        let ahead = match reason {
            // Most expired members come back to their places.
            Reason::Expired => return,
            // A repair says nothing of the queue's pace.
            Reason::Rebuilt => return,
            // Whichever member was matched, it shows the demand that the head is waiting for.
            Reason::Matched => 0,
            _ => ahead as u32,
        };
        if self.0.len() == MAX_DEPARTURES {
            self.0.pop_front();
        }
        self.0.push_back(Departure { at, ahead });
    }

    /// How long a courier with `ahead` others in front will take to reach the head and leave. It moves
    /// up from each position at the rate of the departures from that position or in front of it.
    pub fn estimate(&self, ahead: usize, now: Tick) -> Option<Millis> {
        let mut recent = self.0.iter().skip_while(|departure| now - departure.at > MAX_AGE_MS);
        // The first departure only opens the time in which the others are counted.
        let span = Some(now - recent.next()?.at).filter(|span| *span >= MIN_SPAN_MS)? as u64;
        let steps = ahead as u64 + 1;
        let mut bounds: Vec<u64> =
            recent.map(|departure| u64::from(departure.ahead).min(steps)).collect();
        bounds.sort_unstable();
        // Ahead of every departure, the queue is taken to move as it does just behind the first.
        *bounds.first_mut()? = 0;
        bounds.push(steps);
        let stretches = (1..).zip(bounds.windows(2));
        Some(Millis::new(stretches.map(|(count, ends)| (ends[1] - ends[0]) * span / count).sum()))
    }
}
