//! One I/O thread's event loop.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hexrank_engine::{FleetKey, Tick};
use mio::net::TcpStream;
use mio::{Events, Interest, Token};
use rustls::ServerConfig;

use super::acceptor::Acceptor;
use super::connection::{Connection, Speaking};
use super::scheduling::{NextAction, RunQueue, ServeContext};
use super::transport::Transport;
use super::{binary, resp};
use crate::admission::{ConnectionPermit, Contention, RETRY_ACCEPT_AFTER};
use crate::handoff::{Inbox, IoMessage, Mailbox, Protocol, SocketAnswer, WAKER, WriterQueue};
use crate::http::Relay;
use crate::node::{Node, STOP_GRACE};

/// Both ports' listeners have this token.
const LISTENER: Token = Token(WAKER.0 + 1);
const FIRST_CONNECTION: Token = Token(WAKER.0 + 2);

/// One connection reads this many bytes in a turn before the others get theirs. That is about 1,500
/// pings.
const READ_LEN: usize = 64 << 10;
/// How often the connections' time limits are checked.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// After serving connections for this long, a thread hands the writer its work and polls for new
/// events.
const SLICE: Duration = Duration::from_millis(10);
/// While fleets compete for the thread, each gets a shorter slice in turn, with shorter reads.
const SHARED_SLICE: Duration = Duration::from_micros(100);
const SHARED_READ_LEN: usize = 4 << 10;
/// Refusing costs nearly as much as serving, so a caller far over its allowance is not read for this long.
const PAUSE: Duration = Duration::from_millis(10);

pub struct IoThread {
    number: usize,
    node: Arc<Node>,
    inbox: Inbox,
    writer: WriterQueue,
    tls: Option<Arc<ServerConfig>>,
    relay: Relay,
    /// The first thread also accepts the connections, unless the cluster's thread does.
    acceptors: Vec<Acceptor>,
    connections: HashMap<Token, Connection>,
    next_token: Token,
    /// Only the fleets with connections that want a turn are here.
    run_queues: BTreeMap<FleetKey, RunQueue>,
    /// The paused connections, and when each pause ends.
    paused: VecDeque<(Token, Instant)>,
    contention: Contention,
    stop_by: Option<Instant>,
    checked_at: Tick,
}

impl IoThread {
    pub fn new(
        number: usize,
        node: Arc<Node>,
        inbox: Inbox,
        writer: WriterQueue,
        tls: Option<Arc<ServerConfig>>,
        relay: Relay,
    ) -> Self {
        Self {
            number,
            node,
            inbox,
            writer,
            tls,
            relay,
            acceptors: Vec::new(),
            connections: HashMap::default(),
            next_token: FIRST_CONNECTION,
            run_queues: BTreeMap::new(),
            paused: VecDeque::new(),
            contention: Contention::default(),
            stop_by: None,
            checked_at: 0,
        }
    }

    pub fn accept_from(
        &mut self,
        listener: std::net::TcpListener,
        protocol: Protocol,
        mailboxes: Vec<Mailbox>,
    ) -> io::Result<()> {
        let limit = self.node.admission.binary_connections.limit();
        if limit < self.node.config.limits.connections.get().into() && self.acceptors.is_empty() {
            tracing::warn!(
                connections = limit,
                "the limit on open files lowers limits.connections"
            );
        }
        self.acceptors.push(Acceptor::new(
            listener,
            protocol,
            self.inbox.poll.registry(),
            LISTENER,
            mailboxes,
        )?);
        Ok(())
    }

    pub fn run(mut self) {
        let (mut events, mut scratch) = (Events::with_capacity(1024), vec![0; READ_LEN]);
        while self.stop_by.is_none_or(|by| Instant::now() < by && !self.connections.is_empty()) {
            let poll_timeout = self.poll_timeout();
            match self.inbox.poll.poll(&mut events, poll_timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                polled => polled.expect("cannot wait for sockets"),
            }
            for event in &events {
                match event.token() {
                    WAKER => {}
                    LISTENER => {
                        self.acceptors.iter_mut().for_each(|acceptor| acceptor.has_pending = true)
                    }
                    token => self.wake(token, |connection| connection.notice(event)),
                }
            }
            for acceptor in &mut self.acceptors {
                acceptor
                    .accept_pending(&self.node.admission.binary_connections, &self.node.metrics);
            }
            self.read_mail();
            self.end_pauses();
            let began = self.node.clock.uptime();
            self.serve(began, &mut scratch);
            let now = self.node.clock.uptime();
            self.node.note_if_stalled(now - began);
            if now - self.checked_at >= CHECK_EVERY.as_millis() as Tick {
                self.check_timeouts(now);
            }
        }
    }

    fn check_timeouts(&mut self, now: Tick) {
        self.checked_at = now;
        let Self { node, connections, run_queues, .. } = self;
        connections.retain(|token, connection| {
            let action = connection.check_timeouts(node, now);
            if action == NextAction::Again && !std::mem::replace(&mut connection.is_scheduled, true)
            {
                run_queues.entry(connection.fleet()).or_default().woken.push(*token);
            }
            action != NextAction::Close
        });
    }

    fn poll_timeout(&self) -> Option<Duration> {
        let must_look_again =
            self.stop_by.is_some() || self.acceptors.iter().any(|acceptor| acceptor.has_pending);
        if self.run_queues.values().any(|queue| !queue.is_empty()) {
            Some(Duration::ZERO)
        } else if let Some((_, until)) = self.paused.front() {
            Some(until.saturating_duration_since(Instant::now()))
        } else if must_look_again {
            Some(RETRY_ACCEPT_AFTER)
        } else {
            (!self.connections.is_empty()).then_some(CHECK_EVERY)
        }
    }

    fn read_mail(&mut self) {
        while let Ok(mail) = self.inbox.mail.try_recv() {
            match mail {
                IoMessage::Accepted(stream, permit, protocol) => {
                    self.adopt(stream, permit, protocol)
                }
                IoMessage::Answers(answers) => self.answer(answers),
                IoMessage::ScanReply { connection: token, frames, likely_reply_len } => {
                    self.wake(token, |connection| {
                        if let Speaking::Binary(connection) = &mut connection.speaking {
                            connection.answer_scan(frames, likely_reply_len);
                        }
                    });
                }
                IoMessage::Stop => {
                    (self.stop_by, self.acceptors) =
                        (Some(Instant::now() + STOP_GRACE), Vec::new());
                    let tokens: Vec<Token> = self.connections.keys().copied().collect();
                    tokens.into_iter().for_each(|token| self.wake(token, Connection::stop_reading));
                }
            }
        }
    }

    /// Neighbouring answers are mostly for one connection, which is then looked up only once.
    fn answer(&mut self, answers: Vec<SocketAnswer>) {
        let (node, mut rest) = (self.node.clone(), answers.into_iter());
        while let Some(&SocketAnswer { connection: token, .. }) = rest.as_slice().first() {
            let len = rest.as_slice().iter().take_while(|next| next.connection == token).count();
            let mut run = rest.by_ref().take(len);
            self.wake(token, |connection| {
                for SocketAnswer { request_id, answer, .. } in run.by_ref() {
                    connection.answer(request_id, answer, &node);
                }
            });
            // The connection may have closed.
            run.for_each(drop);
        }
    }

    fn adopt(&mut self, mut stream: TcpStream, permit: ConnectionPermit, protocol: Protocol) {
        let token = self.next_token;
        self.next_token.0 += 1;
        let interests = Interest::READABLE | Interest::WRITABLE;
        let registered = stream
            .set_nodelay(true)
            .and_then(|()| self.inbox.poll.registry().register(&mut stream, token, interests));
        if let Ok(transport) = registered.and_then(|()| Transport::new(stream, self.tls.clone()))
            && self.stop_by.is_none()
        {
            let speaking = match protocol {
                Protocol::Binary => {
                    Speaking::Binary(binary::Connection::new(transport, permit, &self.node))
                }
                Protocol::Resp => {
                    let client_id = (token.0 << 8 | self.number) as i64;
                    Speaking::Resp(resp::Connection::new(
                        transport,
                        permit,
                        &self.node,
                        client_id,
                        self.relay.clone(),
                    ))
                }
            };
            self.connections.insert(token, Connection { speaking, is_scheduled: false });
        }
    }

    /// Tells a connection something, if it is still open, and gives it a turn.
    fn wake(&mut self, token: Token, tell: impl FnOnce(&mut Connection)) {
        if let Some(connection) = self.connections.get_mut(&token) {
            tell(connection);
            if !std::mem::replace(&mut connection.is_scheduled, true) {
                self.run_queues.entry(connection.fleet()).or_default().woken.push(token);
            }
        }
    }

    fn end_pauses(&mut self) {
        while let Some((token, _)) = self.paused.pop_front_if(|(_, until)| *until <= Instant::now())
        {
            self.wake(token, |connection| connection.is_scheduled = false);
        }
    }

    fn serve(&mut self, uptime: Tick, scratch: &mut [u8]) {
        let Self { number, node, connections, run_queues, paused, contention, writer, .. } = self;
        // The queues of the last run are kept until now, so that a lone fleet's is never made again.
        run_queues.retain(|_, queue| !queue.is_empty());
        run_queues.keys().for_each(|fleet| contention.note(*fleet, uptime));
        let (slice, read_len) = if contention.is_on(uptime) {
            (SHARED_SLICE, SHARED_READ_LEN)
        } else {
            (SLICE, READ_LEN)
        };
        let mut batch = Vec::new();
        let mut take_turn = |token, waited_ms| {
            let Some(connection) = connections.get_mut(&token) else { return false };
            let mut context =
                ServeContext { node, io_thread: *number, token, waited_ms, batch: &mut batch };
            let action = connection.take_turn(&mut context, &mut scratch[..read_len]);
            connection.is_scheduled = matches!(action, NextAction::Again | NextAction::Pause);
            match action {
                NextAction::Close => drop(connections.remove(&token)),
                NextAction::Pause => paused.push_back((token, Instant::now() + PAUSE)),
                NextAction::Again | NextAction::Wait => {}
            }
            action == NextAction::Again
        };
        run_queues.values_mut().for_each(|queue| queue.serve(slice, &mut take_turn));
        writer.send(batch);
    }
}
