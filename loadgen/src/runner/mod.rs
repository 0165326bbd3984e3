//! Sends a schedule of operations, and times each from when it was due.
//!
//! In open loop the schedule never waits for the server, so a stall shows in the latency of all
//! that should have been sent during it, and not just of the one operation that met it.

mod action;

use std::hash::RandomState;
use std::time::{Duration, Instant};

use futures_util::stream::{FuturesUnordered, StreamExt};
use hexrank_client::{Client, Code, Error, ListAreas, Ping, Refusal, Timestamp};
use tokio::sync::mpsc;

pub(crate) use action::Action;

use crate::fleet::{Fleet, FleetLoad};
use crate::report::{Progress, Recorder, Report};
use crate::trace;

/// How often an open loop looks for operations that are due. A thread keeps this time, since
/// tokio's timers are a millisecond coarse, which would be most of the latency measured.
const TICK: Duration = Duration::from_micros(200);
const PROGRESS_EVERY: Duration = Duration::from_millis(250);
/// Past this many unanswered operations, later ones wait. Their wait still counts as latency.
const MAX_OUTSTANDING: usize = 100_000;

#[derive(Debug, PartialEq)]
pub(crate) struct Scheduled {
    pub at: Duration,
    pub action: Action,
}

/// When operations are sent.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Pace {
    /// Each operation is sent at its time, whether or not earlier ones have been answered.
    OpenLoop,
    /// The same mix is sent as fast as the server answers, with this many in flight on each
    /// connection.
    FlatOut(usize),
}

/// Runs a load on connections to a server, at a pace and for a duration.
pub struct Runner {
    clients: Vec<Client>,
    pace: Pace,
    duration: Option<Duration>,
}

pub(crate) fn after(start: Timestamp, offset: Duration) -> Timestamp {
    Timestamp::from_unix_ms(start.unix_ms() + offset.as_millis() as i64)
}

fn invalid(cause: &str) -> Error {
    Error::Refused(Refusal::new(Code::Invalid, cause))
}

impl Runner {
    /// A run is spread over `clients`, and ends after `duration` or at the end of its trace.
    ///
    /// # Panics
    /// If there are no clients.
    pub fn new(clients: Vec<Client>, pace: Pace, duration: Option<Duration>) -> Self {
        assert!(!clients.is_empty());
        Self { clients, pace, duration }
    }

    /// Puts a simulated fleet and its areas on the server, and then measures.
    pub async fn run_fleet(
        &self,
        load: FleetLoad,
        progress: impl FnMut(Progress),
    ) -> Result<Report, Error> {
        load.check().map_err(invalid)?;
        let fleet = Fleet::new(load);
        fleet.prepare(&self.clients[0]).await?;
        let _readers = fleet.subscribe(&self.clients[0]).await?;
        self.run(|start| fleet.schedule(start), progress).await
    }

    /// Sends recorded pings as if they began now and went `speed` times as fast.
    pub async fn run_trace(
        &self,
        pings: impl Iterator<Item = Ping>,
        speed: f64,
        progress: impl FnMut(Progress),
    ) -> Result<Report, Error> {
        if !(speed > 0.0 && speed.is_finite()) {
            return Err(invalid("the speed must be above 0"));
        }
        self.run(|start| trace::schedule(pings, speed, start), progress).await
    }

    async fn run<S: Iterator<Item = Scheduled>>(
        &self,
        schedule: impl FnOnce(Timestamp) -> S,
        mut progress: impl FnMut(Progress),
    ) -> Result<Report, Error> {
        let versions_before = self.sum_of_queue_versions().await?;
        let (start, mut schedule) = (Instant::now(), schedule(Timestamp::now()).peekable());
        let (mut outstanding, mut recorder) = (FuturesUnordered::new(), Recorder::default());
        let (window, mut ticks) = match self.pace {
            Pace::OpenLoop => (MAX_OUTSTANDING, ticker(TICK)),
            Pace::FlatOut(in_flight) => {
                (in_flight.max(1) * self.clients.len(), ticker(PROGRESS_EVERY))
            }
        };
        let (hasher, mut shown) = (RandomState::new(), Duration::ZERO);
        let launch = |due: Duration, action: Action| {
            // One courier's pings keep to one connection, and so to their order.
            let client =
                &self.clients[action.connection_hash(&hasher) as usize % self.clients.len()];
            async move { (due, action.name(), action.perform(client).await) }
        };

        loop {
            let now = start.elapsed();
            let due =
                |next: &Scheduled| if matches!(self.pace, Pace::OpenLoop) { next.at } else { now };
            let is_in_run = |next: &Scheduled| self.duration.is_none_or(|end| due(next) < end);
            while outstanding.len() < window
                && let Some(mut next) = schedule.next_if(|next| due(next) <= now && is_in_run(next))
            {
                if let (Pace::FlatOut(_), Action::Ping(ping) | Action::Churn(ping)) =
                    (self.pace, &mut next.action)
                {
                    ping.event_ts = Timestamp::now();
                }
                outstanding.push(launch(due(&next), next.action));
            }
            if outstanding.is_empty() && !schedule.peek().is_some_and(is_in_run) {
                break;
            }
            if now - shown >= PROGRESS_EVERY {
                shown = now;
                progress(recorder.progress(now));
            }
            tokio::select! {
                biased;
                Some((due, name, (outcome, follow_up))) = outstanding.next() => {
                    let now = start.elapsed();
                    recorder.record(name, now - due, outcome);
                    outstanding.extend(follow_up.map(|action| launch(now, action)));
                }
                _ = ticks.recv() => {}
            }
        }
        let elapsed = start.elapsed();
        // If the server has gone, the errors in the report say so.
        let versions_after = self.sum_of_queue_versions().await.unwrap_or(versions_before);
        Ok(recorder.finish(elapsed, versions_after.saturating_sub(versions_before)))
    }

    async fn sum_of_queue_versions(&self) -> Result<u64, Error> {
        let (mut sum, mut after) = (0, None);
        loop {
            let page = self.clients[0]
                .call(ListAreas::builder().maybe_after(after).limit(10_000).build())
                .await?;
            sum += page.items.iter().map(|area| area.queue_version).sum::<u64>();
            after = page.next;
            if after.is_none() {
                return Ok(sum);
            }
        }
    }
}

/// Starts a thread that sends a tick after each `period`. It ends when the receiver is dropped.
fn ticker(period: Duration) -> mpsc::Receiver<()> {
    let (tick, ticks) = mpsc::channel(1);
    std::thread::spawn(move || {
        while tick.blocking_send(()).is_ok() {
            std::thread::sleep(period);
        }
    });
    ticks
}
