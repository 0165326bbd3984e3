//! One client's socket and buffers.

use std::io::{self, Read, Write};

use borsh::BorshSerialize;
use bytes::{Buf, BytesMut};
use hexrank_protocol::wire::{FrameReader, FrameWriter, Hello, WireError, read_handshake};
use hexrank_protocol::{Code, Query, Refusal, Reply, Request};
use mio::Token;
use mio::event::Event;
use mio::net::TcpStream;

use super::Encoded;
use super::foresight::look_ahead;
use crate::clock::Tick;
use crate::engine::Attempt;
use crate::limits::likely_reply_len;
use crate::node::{Caller, Node, ReplyTo, Router, Work};
use crate::positions::Upcoming;

/// A client that has left this much unread is not read from until it catches up.
const MAX_UNSENT_LEN: usize = 1 << 20;
/// Nor is one whose requests with the writer, and their likely replies, come to this many bytes.
const MAX_IN_FLIGHT_LEN: usize = 4 << 20;
/// A read of a few bytes may scan the whole fleet, so a turn is bounded in time as well.
const MAX_TURN_MS: Tick = 2;

pub struct Connection {
    stream: TcpStream,
    /// Bytes that were read and not yet served. It is nearly always empty.
    input: BytesMut,
    reader: FrameReader,
    output: FrameWriter,
    /// `None` before the handshake.
    session: Option<u128>,
    in_flight: usize,
    /// The weight of the requests deferred since there were last none in flight.
    in_flight_len: usize,
    is_readable: bool,
    /// `input` may hold whole requests, left there when a limit was reached.
    is_stalled: bool,
    has_hung_up: bool,
    is_closing: bool,
    pub is_scheduled: bool,
}

pub struct Turn<'a> {
    pub node: &'a Node,
    pub worker: usize,
    pub token: Token,
    /// What is for the writer.
    pub batch: &'a mut Vec<Work>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wish {
    Again,
    Wait,
    Close,
}

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            input: BytesMut::new(),
            reader: FrameReader::default(),
            output: FrameWriter::default(),
            session: None,
            in_flight: 0,
            in_flight_len: 0,
            is_readable: false,
            is_stalled: false,
            has_hung_up: false,
            is_closing: false,
            is_scheduled: false,
        }
    }

    pub fn notice(&mut self, event: &Event) {
        self.has_hung_up |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || self.has_hung_up;
    }

    pub(super) fn answer(&mut self, request_id: u64, reply: &Encoded<'_>) {
        if reply.is_event_batch {
            // Subscriptions are not counted as in flight, so their answers need a bound of their own.
            if self.output.unsent_len() >= 16 * MAX_UNSENT_LEN {
                return self.send(
                    request_id,
                    &Reply::from(Refusal::new(
                        Code::Overloaded,
                        "earlier replies are still unread",
                    )),
                );
            }
            return self.send(request_id, reply);
        }
        self.in_flight -= 1;
        if self.in_flight == 0 {
            self.in_flight_len = 0;
        }
        self.send(request_id, reply);
    }

    pub fn stop_reading(&mut self) {
        self.is_closing = true;
    }

    pub fn take_turn(&mut self, turn: &mut Turn<'_>, scratch: &mut [u8]) -> Wish {
        if let Err(error) = self.receive(turn, scratch).and_then(|()| self.flush()) {
            tracing::debug!(%error, "lost a connection");
            return Wish::Close;
        }
        if self.is_closing && self.in_flight == 0 && self.output.unsent_len() == 0 {
            Wish::Close
        } else if self.may_serve(turn.node) && (self.is_readable || self.is_stalled) {
            Wish::Again
        } else {
            Wish::Wait
        }
    }

    fn may_serve(&self, node: &Node) -> bool {
        !self.is_closing
            && self.in_flight < node.config.limits.in_flight_per_connection.get().into()
            && self.in_flight_len < MAX_IN_FLIGHT_LEN
            && self.output.unsent_len() < MAX_UNSENT_LEN
    }

    fn receive(&mut self, turn: &mut Turn<'_>, scratch: &mut [u8]) -> io::Result<()> {
        if !self.may_serve(turn.node) {
            return Ok(());
        }
        let mut fresh = if self.is_stalled { &[][..] } else { self.read(scratch)? };
        if self.input.is_empty() {
            self.serve(turn, &mut fresh);
            self.input.extend_from_slice(fresh);
        } else {
            let mut input = std::mem::take(&mut self.input);
            input.extend_from_slice(fresh);
            let mut rest = &input[..];
            self.serve(turn, &mut rest);
            if !rest.is_empty() {
                input.advance(input.len() - rest.len());
                self.input = input;
            }
        }
        Ok(())
    }

    fn read<'a>(&mut self, scratch: &'a mut [u8]) -> io::Result<&'a [u8]> {
        if !self.is_readable {
            return Ok(&[]);
        }
        match self.stream.read(scratch) {
            Ok(0) => self.is_closing = true,
            Ok(len) => {
                // A short read has emptied the socket, which saves asking again to be told so.
                self.is_readable = len == scratch.len() || self.has_hung_up;
                return Ok(&scratch[..len]);
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.is_readable = false,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(&[])
    }

    /// Serves the whole requests at the front of `input`, as far as the limits allow.
    fn serve(&mut self, turn: &mut Turn<'_>, input: &mut &[u8]) {
        self.is_stalled = false;
        if input.is_empty() {
            return;
        }
        if let Err(error) = self.try_serve(turn, input) {
            tracing::debug!(%error, "closing a connection");
            if self.session.is_some() {
                let code =
                    if error == WireError::FrameTooLong { Code::TooLarge } else { Code::Invalid };
                self.send(0, &Reply::from(Refusal::new(code, error.to_string())));
            }
            self.is_closing = true;
        }
    }

    fn try_serve(&mut self, turn: &mut Turn<'_>, input: &mut &[u8]) -> Result<(), WireError> {
        if self.session.is_none()
            && let Some(hello) = read_handshake::<Hello>(input)?
        {
            self.output = FrameWriter::after_handshake(&hello.welcome());
            self.is_closing = hello.welcome().version == 0;
            self.session = Some(hello.session);
        }
        let Some(session) = self.session else { return Ok(()) };

        let now = turn.node.clock.now();
        let mut router = Router::new(turn.node, now);
        for served in 0.. {
            if !self.may_serve(turn.node) {
                break;
            }
            if served % Upcoming::MAX == 0 {
                look_ahead(self.reader.clone(), input, &router);
            }
            let len_before = input.len();
            let Some(item) = self.reader.next_item(input)? else { return Ok(()) };
            let request_id = item.request_id;
            let attempt = (session != 0).then_some(Attempt {
                session,
                sequence: request_id,
                confirmed: item.confirmed,
            });
            let request = item.request();
            let reply_len = match &request {
                Ok(Request::Query(query)) => Some(likely_reply_len(query)),
                _ => None,
            };
            let may_be_slow =
                reply_len.is_some() && !matches!(request, Ok(Request::Query(Query::ReadQueue(_))));
            // These wait for news and not for the writer, and have a limit of their own.
            let is_subscription = matches!(request, Ok(Request::Query(Query::AwaitEvents(_))));
            let routed = router.route(request, Caller { attempt, is_waiting: self.in_flight > 0 });
            let reply_to =
                || ReplyTo::Socket { worker: turn.worker, connection: turn.token, request_id };
            match routed.or_defer(turn.batch, reply_to) {
                Some(reply) => self.send(request_id, &reply),
                None if is_subscription => {}
                None => {
                    self.in_flight += 1;
                    // Small requests are bounded by their number.
                    let len = len_before - input.len() + reply_len.unwrap_or(0);
                    self.in_flight_len += len.saturating_sub(1024);
                }
            }
            if may_be_slow && turn.node.clock.tick() - now.tick >= MAX_TURN_MS {
                break;
            }
        }
        self.is_stalled = true;
        Ok(())
    }

    #[inline]
    fn send(&mut self, request_id: u64, reply: &impl BorshSerialize) {
        if let Err(too_large) = self.output.push(0, request_id, reply) {
            self.output.push(0, request_id, &Reply::from(too_large)).expect("a refusal is small");
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.output.unsent_len() > 0 {
            match self.stream.write(self.output.unsent()) {
                Ok(len) => self.output.mark_sent(len),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
