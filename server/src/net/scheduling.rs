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

    /// Gives turns for about as long as `slice`. `take_turn` is told how long the connection has
    /// waited, and says whether it wants another.
    pub fn serve(&mut self, slice: Duration, mut take_turn: impl FnMut(Token, Tick) -> bool) {
        let (began, waited) = (Instant::now(), self.waiting.len());
        let mut now = began;
        for token in self.woken.drain(..) {
            let wants_turn = now - began >= slice || take_turn(token, 0);
            now = Instant::now();
            self.waiting.extend(wants_turn.then_some((token, now)));
        }
        // One of these is served in any case, so that none waits for ever.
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
