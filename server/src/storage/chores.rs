//! Slow work that the writer hands off. The server gives each queue a thread, and the simulation
//! does the work at moments of its choosing.

use crossbeam_channel::{Receiver, Sender};

pub type Chore = Box<dyn FnOnce() + Send>;

/// The writer keeps only a few chores in each queue.
pub struct Chores {
    /// Preparing and deleting segments, which must not wait behind a snapshot.
    pub(super) segments: Queue,
    /// Snapshots and backups.
    pub(super) images: Queue,
}

pub(super) struct Queue(Sender<Chore>);

impl Chores {
    /// With the other ends of its queues, which close when it is dropped.
    pub fn new() -> (Self, [Receiver<Chore>; 2]) {
        let [(segments, first), (images, second)] =
            [(); 2].map(|()| crossbeam_channel::unbounded());
        (Self { segments: Queue(segments), images: Queue(images) }, [first, second])
    }
}

impl Queue {
    pub fn push(&self, chore: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(chore)).expect("the queue is served for as long as it is open");
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
