//! Logs the failures of work that repeats, without flooding the log.

use crate::error::Result;

/// Logs only the first failure after each success.
#[derive(Default)]
pub struct FailureLog {
    is_failing: bool,
}

impl FailureLog {
    /// Returns the value of a success. A failure is logged as "cannot" followed by `what`.
    pub fn note<T>(&mut self, what: &str, outcome: Result<T>) -> Option<T> {
        let was_failing = std::mem::replace(&mut self.is_failing, outcome.is_err());
        if let (Err(failure), false) = (&outcome, was_failing) {
            tracing::warn!(cause = ?failure.to_string(), "cannot {what}");
        }
        outcome.ok()
    }
}
