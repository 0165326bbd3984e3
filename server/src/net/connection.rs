//! A connection of either protocol, as its I/O thread sees it.

use hexrank_engine::{FleetKey, Tick};
use mio::event::Event;

use super::scheduling::{NextAction, ServeContext};
use super::{binary, resp};
use crate::handoff::Answer;
use crate::node::Node;

pub struct Connection {
    pub speaking: Speaking,
    pub is_scheduled: bool,
}

pub enum Speaking {
    Binary(binary::Connection),
    Resp(resp::Connection),
}

macro_rules! in_either {
    ($self:expr, $connection:ident => $body:expr) => {
        match $self {
            Speaking::Binary($connection) => $body,
            Speaking::Resp($connection) => $body,
        }
    };
}

impl Connection {
    /// The fleet whose share of the thread this connection uses.
    pub fn fleet(&self) -> FleetKey {
        in_either!(&self.speaking, connection => connection.fleet())
    }

    pub fn notice(&mut self, event: &Event) {
        in_either!(&mut self.speaking, connection => connection.stream.notice(event))
    }

    #[inline]
    pub fn answer(&mut self, request_id: u64, answer: Answer, node: &Node) {
        match &mut self.speaking {
            Speaking::Binary(connection) => connection.answer(request_id, answer, node),
            Speaking::Resp(connection) => connection.answer(request_id, answer),
        }
    }

    pub fn stop_reading(&mut self) {
        in_either!(&mut self.speaking, connection => connection.stop_reading())
    }

    /// Ends the connection if the client has kept the server waiting for too long.
    pub fn check_timeouts(&mut self, node: &Node, now: Tick) -> NextAction {
        in_either!(&mut self.speaking, connection => connection.check_timeouts(node, now))
    }

    pub fn take_turn(&mut self, context: &mut ServeContext<'_>, scratch: &mut [u8]) -> NextAction {
        in_either!(&mut self.speaking, connection => connection.take_turn(context, scratch))
    }
}
