//! Numbers the commands that a leader performs for its own HTTP callers, as a client numbers its own.

use std::collections::BTreeSet;

use hexrank_engine::SessionRequest;
use parking_lot::Mutex;

pub struct Session {
    id: u128,
    numbers: Mutex<Numbers>,
}

#[derive(Default)]
struct Numbers {
    last: u64,
    /// The engine must remember the outcomes from the lowest of these on.
    unanswered: BTreeSet<u64>,
}

/// One command's number. Dropping it lets the engine forget the command's outcome.
pub struct NumberedCommand<'a> {
    session: &'a Session,
    sequence: u64,
}

impl Session {
    pub fn new() -> Self {
        Self { id: rand::random_range(1..=u128::MAX), numbers: Mutex::default() }
    }

    pub fn number_next(&self) -> NumberedCommand<'_> {
        let Numbers { last, unanswered } = &mut *self.numbers.lock();
        *last += 1;
        unanswered.insert(*last);
        NumberedCommand { session: self, sequence: *last }
    }
}

impl NumberedCommand<'_> {
    pub fn session_request(&self) -> SessionRequest {
        let oldest = self.session.numbers.lock().unanswered.first().copied();
        SessionRequest {
            session: self.session.id,
            sequence: self.sequence,
            confirmed: oldest.unwrap_or(self.sequence),
        }
    }
}

impl Drop for NumberedCommand<'_> {
    fn drop(&mut self) {
        self.session.numbers.lock().unanswered.remove(&self.sequence);
    }
}
