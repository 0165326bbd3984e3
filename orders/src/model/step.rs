//! A step is work that an order's change calls for, and that a worker does later.

use std::fmt;

use hexrank_client::Timestamp;

/// A step is shown to operators once it has failed this many times in a row.
pub const ALARMING_FAILURES: i64 = 3;

/// A kind of step. Its text, as `Display` writes it, is stored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Payment,
    Dispatch,
    Capacity,
    Timer,
    /// Brings the restaurant's copy of the order up to date.
    RestaurantCopy,
    /// Sends the event of this version to the webhook whose URL has this fingerprint.
    Notify {
        version: i64,
        url: u64,
    },
}

/// Each pool has its own workers, so that a slow provider or receiver holds up nothing else. Its
/// number is stored, in the column `lane`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WorkerPool {
    Internal = 0,
    Payments = 1,
    Webhooks = 2,
}

impl WorkerPool {
    pub const ALL: [Self; 3] = [Self::Internal, Self::Payments, Self::Webhooks];
}

/// A step, and when it is to be done. `None` cancels the step.
pub type ScheduledStep = (Step, Option<Timestamp>);

impl Step {
    const PLAIN: [(Self, &str); 5] = [
        (Self::Payment, "payment"),
        (Self::Dispatch, "dispatch"),
        (Self::Capacity, "capacity"),
        (Self::Timer, "timer"),
        (Self::RestaurantCopy, "copy"),
    ];

    pub fn parse(text: &str) -> Option<Self> {
        let Some((version, url)) =
            text.strip_prefix("notify/").and_then(|rest| rest.split_once('/'))
        else {
            return Self::PLAIN.into_iter().find(|(_, name)| *name == text).map(|(step, _)| step);
        };
        Some(Self::Notify {
            version: version.parse().ok()?,
            url: u64::from_str_radix(url, 16).ok()?,
        })
    }

    pub fn worker_pool(self) -> WorkerPool {
        match self {
            Self::Payment => WorkerPool::Payments,
            Self::Notify { .. } => WorkerPool::Webhooks,
            _ => WorkerPool::Internal,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Notify { version, url } => write!(formatter, "notify/{version}/{url:x}"),
            plain => Self::PLAIN
                .iter()
                .filter(|(step, _)| step == plain)
                .try_for_each(|(_, name)| formatter.write_str(name)),
        }
    }
}
