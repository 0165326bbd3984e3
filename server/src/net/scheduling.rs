//! What an I/O thread gives a connection for its turn, what it is told in return, and the order of turns.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hexrank_engine::Tick;
use mio::Token;

use crate::handoff::Work;
use crate::node::Node;

/// A client that has left this many bytes unread is not read from until it catches up.
pub const MAX_UNSENT_LEN: usize = 1 << 20;
/// A client is not read from while its requests with the writer, and their likely replies, come to
/// this many bytes.
pub const MAX_IN_FLIGHT_LEN: usize = 4 << 20;
/// A request of a few bytes may look at thousands of couriers, so a connection's turn is bounded in
/// time as well as in bytes.
pub const MAX_TURN_MS: Tick = 1;
/// A connection is paused after this many requests over its allowance.
pub const THROTTLED_PER_PAUSE: u32 = 64;

pub struct ServeContext<'a> {
    pub node: &'a Node,
    pub io_thread: usize,
    pub token: Token,
    /// How long the connection has waited for this turn.
    pub waited_ms: Tick,
    /// The work that the thread will hand to the writer.
    pub batch: &'a mut Vec<Work>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NextAction {
    Again,
    /// The caller is far over its allowance, and gets its next turn only after a pause.
    Pause,
    Wait,
    Close,
}

/// The connections of one fleet that want a turn.
#[derive(Default)]
pub struct RunQueue {
    /// The connections that have just become ready. They go first, so that a caller who asks for
    /// little does not wait behind all who ask for much.
    pub woken: Vec<Token>,
    /// The connections that want another turn, or that a slice had no time for, and since when they
    /// have waited.
    waiting: VecDeque<(Token, Instant)>,
}

impl RunQueue {
    pub fn is_empty(&self) -> bool {
        self.woken.is_empty() && self.waiting.is_empty()
    }

    /// Gives turns for about as long as `slice`, or twice that. `take_turn` is told how long the connection has
    /// waited, and says whether it wants another.
    pub fn serve(&mut self, slice: Duration, mut take_turn: impl FnMut(Token, Tick) -> bool) {
        let (began, waited) = (Instant::now(), self.waiting.len());
        let mut now = began;
        for token in self.woken.drain(..) {
            let wants_turn = now - began >= slice || take_turn(token, 0);
            now = Instant::now();
            self.waiting.extend(wants_turn.then_some((token, now)));
        }
        // These get at least as much time as the woken took, and one turn in any case. Otherwise a
        // steady stream of woken connections would keep them waiting for seconds.
        let slice = slice.max(2 * (now - began));
        for _ in 0..waited {
            let Some((token, since)) = self.waiting.pop_front() else { break };
            let wants_turn = take_turn(token, (now - since).as_millis() as Tick);
            now = Instant::now();
            self.waiting.extend(wants_turn.then_some((token, now)));
            if now - began >= slice {
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_connections_get_turns_though_woken_ones_fill_the_slice() {
        let mut queue = RunQueue::default();
        queue.waiting.extend((1..=3).map(|token| (Token(token), Instant::now())));
        queue.woken.push(Token(0));
        let mut served = Vec::new();
        queue.serve(Duration::from_millis(200), |Token(token), _| {
            if token == 0 {
                std::thread::sleep(Duration::from_millis(300));
            }
            served.push(token);
            false
        });
        assert_eq!(served, [0, 1, 2, 3]);
    }
}
