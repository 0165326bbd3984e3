//! One I/O thread's event loop.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hexrank_protocol::Code;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Token};
use rustls::ServerConfig;

use super::connection::{Connection, Turn, Wish};
use super::transport::Transport;
use super::{
    Answers, Encoded, FIRST_CONNECTION, Inbox, LISTENER, Mail, Mailbox, RETRY_ACCEPT_AFTER,
    STOP_GRACE, WAKER,
};
use crate::clock::Tick;
use crate::limits::{Gate, Pass};
use crate::node::{Intake, Node};

/// What one connection may have read in a turn before the others get theirs: some 1,500 pings.
const READ_LEN: usize = 64 << 10;
/// How often the connections' time limits are checked.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// After so long at its connections a thread looks for news again, and hands the writer its work.
const SLICE_MS: Tick = 10;

pub struct Worker {
    number: usize,
    node: Arc<Node>,
    inbox: Inbox,
    writer: Intake,
    tls: Option<Arc<ServerConfig>>,
    door: Option<Door>,
    connections: HashMap<Token, Connection>,
    next_token: Token,
    /// The connections that have just come to want a turn. They go first, so that a caller who asks
    /// for little does not wait behind all who ask for much.
    woken: Vec<Token>,
    /// Those that want another, or that a slice had no time for, and since when.
    waiting: VecDeque<(Token, Tick)>,
    stop_by: Option<Instant>,
    checked_at: Tick,
}

/// The first thread also accepts connections, and deals them out in turn.
struct Door {
    listener: TcpListener,
    gate: Gate,
    workers: Vec<Mailbox>,
    accepted: usize,
    has_visitors: bool,
}

impl Worker {
    pub fn new(
        number: usize,
        node: Arc<Node>,
        inbox: Inbox,
        writer: Intake,
        tls: Option<Arc<ServerConfig>>,
    ) -> Self {
        Self {
            number,
            node,
            inbox,
            writer,
            tls,
            door: None,
            connections: HashMap::default(),
            next_token: FIRST_CONNECTION,
            woken: Vec::new(),
            waiting: VecDeque::new(),
            stop_by: None,
            checked_at: 0,
        }
    }

    pub fn accept_from(
        &mut self,
        listener: std::net::TcpListener,
        workers: Vec<Mailbox>,
    ) -> io::Result<()> {
        let mut listener = TcpListener::from_std(listener);
        self.inbox.poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let gate = Gate::new(self.node.metrics.connections.clone(), &self.node.config);
        if gate.limit() < self.node.config.limits.connections.get().into() {
            tracing::warn!(
                connections = gate.limit(),
                "the limit on open files lowers limits.connections"
            );
        }
        self.door = Some(Door { listener, gate, workers, accepted: 0, has_visitors: true });
        Ok(())
    }

    pub fn run(mut self) {
        let (mut events, mut scratch) = (Events::with_capacity(1024), vec![0; READ_LEN]);
        while self.stop_by.is_none_or(|by| Instant::now() < by && !self.connections.is_empty()) {
            let patience = self.patience();
            match self.inbox.poll.poll(&mut events, patience) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                polled => polled.expect("cannot wait for sockets"),
            }
            for event in &events {
                match (event.token(), &mut self.door) {
                    (WAKER, _) => {}
                    (LISTENER, door) => door.iter_mut().for_each(|door| door.has_visitors = true),
                    (token, _) => self.wake(token, |connection| connection.notice(event)),
                }
            }
            self.accept();
            self.read_mail();
            let began = self.node.clock.uptime();
            self.serve(began, &mut scratch);
            let now = self.node.clock.uptime();
            self.node.clock.note_if_stalled(now - began);
            if now - self.checked_at >= CHECK_EVERY.as_millis() as Tick {
                self.check_patience(now);
            }
        }
    }

    fn check_patience(&mut self, now: Tick) {
        self.checked_at = now;
        let Self { node, connections, woken, .. } = self;
        connections.retain(|token, connection| {
            let wish = connection.check_patience(node, now);
            if wish == Wish::Again && !std::mem::replace(&mut connection.is_scheduled, true) {
                woken.push(*token);
            }
            wish != Wish::Close
        });
    }

    fn patience(&self) -> Option<Duration> {
        let must_look_again =
            self.stop_by.is_some() || self.door.as_ref().is_some_and(|it| it.has_visitors);
        if !self.woken.is_empty() || !self.waiting.is_empty() {
            Some(Duration::ZERO)
        } else if must_look_again {
            Some(RETRY_ACCEPT_AFTER)
        } else {
            (!self.connections.is_empty()).then_some(CHECK_EVERY)
        }
    }

    fn accept(&mut self) {
        let Some(door) = &mut self.door else { return };
        while door.has_visitors {
            match door.listener.accept() {
                Ok((stream, _)) => match door.gate.enter() {
                    Some(pass) => {
                        door.accepted += 1;
                        let worker = &door.workers[door.accepted % door.workers.len()];
                        worker.send(Mail::Accepted(stream, pass));
                    }
                    None => self.node.metrics.count_refusal(Code::Overloaded),
                },
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    door.has_visitors = false
                }
                Err(error) => return tracing::warn!(%error, "cannot accept a connection"),
            }
        }
    }

    fn read_mail(&mut self) {
        while let Ok(mail) = self.inbox.mail.try_recv() {
            match mail {
                Mail::Accepted(stream, pass) => self.adopt(stream, pass),
                Mail::Answers(Answers { bytes, list }) => {
                    let node = self.node.clone();
                    for run in list.chunk_by(|a, b| a.connection == b.connection) {
                        self.wake(run[0].connection, |connection| {
                            for answer in run {
                                let (bytes, is_event_batch) =
                                    (&bytes[answer.bytes.clone()], answer.is_event_batch);
                                connection.answer(
                                    answer.request_id,
                                    &Encoded { bytes, is_event_batch },
                                    &node,
                                );
                            }
                        });
                    }
                }
                Mail::Stop => {
                    (self.stop_by, self.door) = (Some(Instant::now() + STOP_GRACE), None);
                    let tokens: Vec<Token> = self.connections.keys().copied().collect();
                    tokens.into_iter().for_each(|token| self.wake(token, Connection::stop_reading));
                }
            }
        }
    }

    fn adopt(&mut self, mut stream: TcpStream, pass: Pass) {
        let token = self.next_token;
        self.next_token.0 += 1;
        let interests = Interest::READABLE | Interest::WRITABLE;
        let registered = stream
            .set_nodelay(true)
            .and_then(|()| self.inbox.poll.registry().register(&mut stream, token, interests));
        if let Ok(transport) = registered.and_then(|()| Transport::new(stream, self.tls.clone()))
            && self.stop_by.is_none()
        {
            self.connections.insert(token, Connection::new(transport, pass, &self.node));
        }
    }

    /// Tells a connection something, if it is still open, and gives it a turn.
    fn wake(&mut self, token: Token, tell: impl FnOnce(&mut Connection)) {
        if let Some(connection) = self.connections.get_mut(&token) {
            tell(connection);
            if !std::mem::replace(&mut connection.is_scheduled, true) {
                self.woken.push(token);
            }
        }
    }

    fn serve(&mut self, began: Tick, scratch: &mut [u8]) {
        let Self { number, node, connections, woken, waiting, .. } = self;
        let (mut batch, mut now, waited) = (Vec::new(), began, waiting.len());
        let mut take_turn = |token, waited_ms| {
            let connection = connections.get_mut(&token)?;
            let mut turn = Turn { node, worker: *number, token, waited_ms, batch: &mut batch };
            let wish = connection.take_turn(&mut turn, scratch);
            connection.is_scheduled = wish == Wish::Again;
            if wish == Wish::Close {
                connections.remove(&token);
            }
            (wish == Wish::Again).then_some(token)
        };
        for token in woken.drain(..) {
            let unserved = if now - began < SLICE_MS { take_turn(token, 0) } else { Some(token) };
            now = node.clock.uptime();
            waiting.extend(unserved.map(|token| (token, now)));
        }
        // One of these is served in any case, so that none waits for ever.
        for _ in 0..waited {
            let again =
                waiting.pop_front().and_then(|(token, since)| take_turn(token, now - since));
            now = node.clock.uptime();
            waiting.extend(again.map(|token| (token, now)));
            if now - began >= SLICE_MS {
                break;
            }
        }
        self.writer.send(batch);
    }
}
