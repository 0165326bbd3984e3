//! The failures that end the process. A restart recovers from the log, whereas carrying on could
//! lose data.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

/// Ends the process. After a failed write or sync nobody knows what is on disk, and trying again
/// can report success for data that the kernel has already dropped.
pub fn untrustworthy_disk(error: &hexrank_persistence::Error) -> ! {
    tracing::error!(%error, "stopping: the disk cannot be trusted");
    #[cfg(test)]
    std::panic::resume_unwind(Box::new(hexrank_testkit::Halt("a failed sync".to_owned())));
    #[cfg(not(test))]
    std::process::exit(74)
}

/// Ends the process, because openraft stops for good once the log or a snapshot has failed.
pub fn broken_replica(error: &std::io::Error) -> ! {
    tracing::error!(%error, "stopping: this node can no longer replicate");
    std::process::exit(74)
}

/// Starts a thread without which the server cannot work, so a bug in it ends the process.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let guarded = || catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| std::process::abort());
    thread::Builder::new().name(name.to_owned()).spawn(guarded).expect("cannot start a thread")
}

pub fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().expect("a panic in the thread ends the process")
}
