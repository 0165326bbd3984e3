//! One I/O thread's event loop.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use foldhash::HashMap;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Token};

use super::connection::{Connection, Turn, Wish};
use super::{Answers, Encoded, FIRST_CONNECTION, Inbox, LISTENER, Mail, Mailbox, WAKER};
use crate::node::{Node, Work};

/// What one connection may have read in a turn before the others get theirs: some 1,500 pings.
const READ_LEN: usize = 64 << 10;
/// How long a stop waits for clients to take the replies that they are owed.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// A failed accept, for lack of descriptors say, raises no new event.
const RETRY_ACCEPT_AFTER: Duration = Duration::from_millis(100);

pub struct Worker {
    number: usize,
    node: Arc<Node>,
    inbox: Inbox,
    writer: Sender<Vec<Work>>,
    door: Option<Door>,
    connections: HashMap<Token, Connection>,
    next_token: Token,
    /// The connections that want a turn.
    ready: Vec<Token>,
    stop_by: Option<Instant>,
}

/// The first thread also accepts connections, and deals them out in turn.
struct Door {
    listener: TcpListener,
    workers: Vec<Mailbox>,
    accepted: usize,
    has_visitors: bool,
}

impl Worker {
    pub fn new(number: usize, node: Arc<Node>, inbox: Inbox, writer: Sender<Vec<Work>>) -> Self {
        Self {
            number,
            node,
            inbox,
            writer,
            door: None,
            connections: HashMap::default(),
            next_token: FIRST_CONNECTION,
            ready: Vec::new(),
            stop_by: None,
        }
    }

    pub fn accept_from(
        &mut self,
        listener: std::net::TcpListener,
        workers: Vec<Mailbox>,
    ) -> io::Result<()> {
        let mut listener = TcpListener::from_std(listener);
        self.inbox.poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        self.door = Some(Door { listener, workers, accepted: 0, has_visitors: true });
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
            let began = self.node.clock.tick();
            self.serve(&mut scratch);
            self.node.clock.note_if_stalled(began);
        }
    }

    fn patience(&self) -> Option<Duration> {
        let must_look_again =
            self.stop_by.is_some() || self.door.as_ref().is_some_and(|it| it.has_visitors);
        if self.ready.is_empty() {
            must_look_again.then_some(RETRY_ACCEPT_AFTER)
        } else {
            Some(Duration::ZERO)
        }
    }

    fn accept(&mut self) {
        let Some(door) = &mut self.door else { return };
        let open = &self.node.metrics.connections;
        while door.has_visitors {
            match door.listener.accept() {
                Ok((_, peer)) if open.get() >= self.node.config.limits.connections.get().into() => {
                    tracing::warn!(%peer, "turned a connection away: limits.connections is reached");
                }
                Ok((stream, _)) => {
                    open.inc();
                    door.accepted += 1;
                    door.workers[door.accepted % door.workers.len()].send(Mail::Accepted(stream));
                }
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
                Mail::Accepted(stream) => self.adopt(stream),
                Mail::Answers(Answers { bytes, list }) => {
                    for run in list.chunk_by(|a, b| a.connection == b.connection) {
                        self.wake(run[0].connection, |connection| {
                            for answer in run {
                                let (bytes, is_event_batch) =
                                    (&bytes[answer.bytes.clone()], answer.is_event_batch);
                                connection
                                    .answer(answer.request_id, &Encoded { bytes, is_event_batch });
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

    fn adopt(&mut self, mut stream: TcpStream) {
        let token = self.next_token;
        self.next_token.0 += 1;
        let interests = Interest::READABLE | Interest::WRITABLE;
        let registered = stream
            .set_nodelay(true)
            .and_then(|()| self.inbox.poll.registry().register(&mut stream, token, interests));
        if registered.is_ok() && self.stop_by.is_none() {
            self.connections.insert(token, Connection::new(stream));
        } else {
            self.node.metrics.connections.dec();
        }
    }

    /// Tells a connection something, if it is still open, and gives it a turn.
    fn wake(&mut self, token: Token, tell: impl FnOnce(&mut Connection)) {
        if let Some(connection) = self.connections.get_mut(&token) {
            tell(connection);
            if !std::mem::replace(&mut connection.is_scheduled, true) {
                self.ready.push(token);
            }
        }
    }

    fn serve(&mut self, scratch: &mut [u8]) {
        let mut batch = Vec::new();
        let Self { number, node, connections, ready, .. } = self;
        ready.retain(|token| {
            let Some(connection) = connections.get_mut(token) else { return false };
            let mut turn = Turn { node, worker: *number, token: *token, batch: &mut batch };
            let wish = connection.take_turn(&mut turn, scratch);
            connection.is_scheduled = wish == Wish::Again;
            if wish == Wish::Close {
                connections.remove(token);
                node.metrics.connections.dec();
            }
            wish == Wish::Again
        });
        if !batch.is_empty() {
            self.writer.send(batch).expect("the writer outlives its senders");
        }
    }
}
