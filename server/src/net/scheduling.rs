//! What an I/O thread gives a connection for its turn, and what it is told in return.

use hexrank_engine::Tick;
use mio::Token;

use crate::handoff::Work;
use crate::node::Node;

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
    Wait,
    Close,
}
