//! Waits a moment for work that is usually quick, and otherwise lets it go on by itself.

use std::time::Duration;

use crate::error::{Failure, Result};

const WAIT: Duration = Duration::from_secs(1);

/// Returns the outcome of `work` if it comes soon. After that nobody learns of a failure, so the
/// work must be of a kind that something else repairs.
pub async fn wait_briefly(work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
    match tokio::time::timeout(WAIT, tokio::spawn(work)).await {
        Ok(ended) => ended.map_err(|error| Failure::unavailable("a task", error))?,
        Err(_) => Ok(()),
    }
}
