//! Watches the service's background work, for readiness and for the metrics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::Result;

/// Work that is done only on demand counts as stalled for this long after it has failed, unless it
/// succeeds first. An instance that is not ready gets no demand, so this must end by itself.
const FAILURE_LASTS: Duration = Duration::from_secs(15);
/// Work that repeats has this long for a success, besides three of its periods.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Importance {
    /// An instance on which this work has stalled is not ready.
    Vital,
    /// Orders go on without it.
    Secondary,
}

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Vec<Watched>>>);

#[derive(Clone)]
pub struct Watched {
    pub name: &'static str,
    pub importance: Importance,
    pub watch: Watch,
}

/// The handle with which a piece of work says how it is going.
#[derive(Clone)]
pub struct Watch {
    /// It is `None` for work that is done only on demand.
    period: Option<Duration>,
    progress: Arc<Mutex<Progress>>,
}

struct Progress {
    succeeded_at: Instant,
    /// It is `None` if the last attempt has succeeded.
    failed_at: Option<Instant>,
}

impl Health {
    /// Watches work that should succeed once in each `period` or, without one, whenever it is tried.
    pub fn watch(
        &self,
        name: &'static str,
        importance: Importance,
        period: Option<Duration>,
    ) -> Watch {
        let watch = Watch { period, ..Watch::unlisted() };
        self.0.lock().push(Watched { name, importance, watch: watch.clone() });
        watch
    }

    pub fn all(&self) -> Vec<Watched> {
        self.0.lock().clone()
    }
}

impl Watch {
    /// Returns a watch that nobody reads.
    pub fn unlisted() -> Self {
        let progress = Progress { succeeded_at: Instant::now(), failed_at: None };
        Self { period: None, progress: Arc::new(Mutex::new(progress)) }
    }

    pub fn note<T, E>(&self, outcome: &Result<T, E>) {
        let (mut progress, now) = (self.progress.lock(), Instant::now());
        match outcome {
            Ok(_) => (progress.succeeded_at, progress.failed_at) = (now, None),
            Err(_) => progress.failed_at = Some(now),
        }
    }

    pub fn note_success(&self) {
        self.note(&Ok::<_, ()>(()));
    }

    pub fn is_stalled(&self, now: Instant) -> bool {
        let Progress { succeeded_at, failed_at } = *self.progress.lock();
        match self.period {
            Some(period) => now - succeeded_at > PATIENCE + 3 * period,
            None => failed_at.is_some_and(|at| now - at < FAILURE_LASTS),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_work_stalls_without_a_success_and_other_work_for_a_while_after_a_failure() {
        let health = Health::default();
        let watches = [Some(Duration::from_secs(1)), None]
            .map(|period| health.watch("work", Importance::Vital, period));
        let stalled_in = |seconds| {
            watches
                .each_ref()
                .map(|watch| watch.is_stalled(Instant::now() + Duration::from_secs(seconds)))
        };
        assert_eq!([stalled_in(0), stalled_in(14)], [[false, false], [true, false]]);
        watches.iter().for_each(|watch| watch.note(&Err::<(), _>(())));
        assert_eq!([stalled_in(0), stalled_in(16)], [[false, true], [true, false]]);
        watches.iter().for_each(Watch::note_success);
        assert_eq!(stalled_in(0), [false, false]);
    }
}
