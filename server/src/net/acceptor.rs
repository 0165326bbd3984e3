//! Accepts connections, and gives them to the I/O threads in rotation.

use std::io;

use hexrank_protocol::Code;
use mio::net::TcpListener;
use mio::{Interest, Registry, Token};

use crate::admission::ConnectionLimit;
use crate::handoff::{IoMessage, Mailbox, Protocol};
use crate::metrics::Metrics;

pub struct Acceptor {
    listener: TcpListener,
    protocol: Protocol,
    mailboxes: Vec<Mailbox>,
    accepted: usize,
    /// Connections may be waiting, since no accept has come up empty after the listener's last event.
    pub has_pending: bool,
}

impl Acceptor {
    pub fn new(
        listener: std::net::TcpListener,
        protocol: Protocol,
        registry: &Registry,
        token: Token,
        mailboxes: Vec<Mailbox>,
    ) -> io::Result<Self> {
        let mut listener = TcpListener::from_std(listener);
        registry.register(&mut listener, token, Interest::READABLE)?;
        Ok(Self { listener, protocol, mailboxes, accepted: 0, has_pending: true })
    }

    pub fn accept_pending(&mut self, limit: &ConnectionLimit, metrics: &Metrics) {
        while self.has_pending {
            match self.listener.accept() {
                Ok((stream, _)) => match limit.admit() {
                    Some(permit) => {
                        self.accepted += 1;
                        let mailbox = &self.mailboxes[self.accepted % self.mailboxes.len()];
                        mailbox.send(IoMessage::Accepted(stream, permit, self.protocol));
                    }
                    None => metrics.count_refusal(Code::Overloaded),
                },
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.has_pending = false,
                Err(error) => return tracing::warn!(%error, "cannot accept a connection"),
            }
        }
    }
}
