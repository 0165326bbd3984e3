//! The signal that tells tasks to finish what they are doing and end.

use tokio::sync::watch;

/// All clones share one signal.
#[derive(Clone, Default)]
pub struct Shutdown(watch::Sender<bool>);

impl Shutdown {
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn requested(&self) {
        let _ = self.0.subscribe().wait_for(|is_requested| *is_requested).await;
    }
}
