//! Slow work that the writer hands off. The server gives each queue a thread, and the simulation
//! does the work at moments of its choosing.

use crossbeam_channel::{Receiver, Sender};

pub type BackgroundTask = Box<dyn FnOnce() + Send>;

/// The two queues of background tasks. The writer keeps only a few tasks in each.
pub struct BackgroundTasks {
    /// This queue prepares and deletes log segments, which must not wait behind a snapshot.
    pub(super) segments: TaskQueue,
    /// This queue writes snapshots and backups.
    pub(super) snapshots: TaskQueue,
}

pub(super) struct TaskQueue(Sender<BackgroundTask>);

impl BackgroundTasks {
    /// Returns the queues and their receiving ends, which close when the queues are dropped.
    pub fn new() -> (Self, [Receiver<BackgroundTask>; 2]) {
        let [(segments, first), (snapshots, second)] =
            [(); 2].map(|()| crossbeam_channel::unbounded());
        (Self { segments: TaskQueue(segments), snapshots: TaskQueue(snapshots) }, [first, second])
    }
}

impl TaskQueue {
    pub fn push(&self, task: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(task)).expect("the queue is served for as long as it is open");
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
