//! Keeps requests in flight on many connections from one thread, for either protocol.
//!
//! Each connection sends a batch, and the next when all of it is answered. The thread never
//! sleeps, so the server does not pay for waking it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::ensure;
use super::process::Process;

/// The most bytes that one read takes.
pub const READ_LEN: usize = 256 << 10;
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Encodes the requests and decodes the replies of one connection. Requests are numbered from 0
/// across all connections.
pub trait Codec {
    type Reply<'a>;
    /// What a new connection must be told, such as a protocol's version.
    type Settings: Copy;

    fn new(settings: Self::Settings) -> Self;
    /// Starts a batch whose first request has the number `first`. All earlier ones have been
    /// answered.
    fn begin_batch(&mut self, first: usize);
    /// Writes what has been added, as far as `write` takes it.
    fn send(&mut self, write: impl FnOnce(&[u8]) -> io::Result<usize>) -> io::Result<()>;
    /// Takes a whole reply off the front of `input`, with the number of its request.
    fn receive<'a>(&mut self, input: &mut &'a [u8])
    -> io::Result<Option<(usize, Self::Reply<'a>)>>;
}

#[derive(Clone, Copy)]
pub struct Concurrency {
    pub connections: usize,
    pub in_flight: usize,
}

impl Concurrency {
    pub const PIPELINED: Self = Self { connections: 16, in_flight: 64 };
    /// One connection keeps the requests in order, as loading a server's data needs.
    pub const BULK: Self = Self { connections: 1, in_flight: 1024 };
    pub const ONE_AT_A_TIME: Self = Self { connections: 50, in_flight: 1 };
}

#[derive(Clone, Copy)]
pub enum Until {
    Sent(usize),
    Elapsed(Duration),
}

pub struct Round {
    pub operations: usize,
    pub elapsed: Duration,
    pub server_cpu: Duration,
}

impl Round {
    pub fn rate(&self) -> f64 {
        self.operations as f64 / self.elapsed.as_secs_f64()
    }

    /// Microseconds of the server's processor time for an operation. It is averaged over all
    /// rounds, since the kernel counts only hundredths of a second.
    pub fn cpu_us(rounds: &[Self]) -> f64 {
        let cpu: Duration = rounds.iter().map(|round| round.server_cpu).sum();
        let operations: usize = rounds.iter().map(|round| round.operations).sum();
        super::to_hundredths(cpu.as_secs_f64() * 1e6 / operations as f64)
    }
}

pub struct Connection<W> {
    stream: TcpStream,
    pub codec: W,
    /// The received bytes of a reply that is not yet whole.
    input: Vec<u8>,
    pub unanswered: usize,
    /// How many bytes have come in all.
    pub received_len: usize,
}

/// A server, and how to speak to it.
pub struct Driver<W: Codec> {
    pub server: Process,
    pub settings: W::Settings,
}

impl<W: Codec> Driver<W> {
    pub fn connect(&mut self) -> io::Result<Connection<W>> {
        Connection::new(self.server.connect()?, W::new(self.settings))
    }

    /// Runs one round. `ask` adds the request with a given number, and `check` is called with every
    /// reply.
    pub fn run(
        &mut self,
        concurrency: Concurrency,
        until: Until,
        mut ask: impl FnMut(usize, &mut W),
        mut check: impl FnMut(usize, W::Reply<'_>) -> io::Result<()>,
    ) -> io::Result<Round> {
        let connections = (0..concurrency.connections).map(|_| self.connect());
        let mut connections: Vec<_> = connections.collect::<io::Result<_>>()?;
        let (mut scratch, mut sent, mut answered) = (vec![0; READ_LEN], 0, 0);
        let (cpu_before, began) = (self.server.cpu_time()?, Instant::now());
        let mut last_reply = (0, began);
        loop {
            let end = match until {
                Until::Sent(count) => count,
                Until::Elapsed(time) if began.elapsed() < time => usize::MAX,
                Until::Elapsed(_) => sent,
            };
            if answered == end {
                let (elapsed, server_cpu) = (began.elapsed(), self.server.cpu_time()? - cpu_before);
                return Ok(Round { operations: answered, elapsed, server_cpu });
            }
            for connection in &mut connections {
                answered += connection.receive(&mut scratch, &mut check)?;
                if connection.unanswered == 0 && sent < end {
                    connection.unanswered = concurrency.in_flight.min(end - sent);
                    connection.codec.begin_batch(sent);
                    (sent..sent + connection.unanswered)
                        .for_each(|number| ask(number, &mut connection.codec));
                    sent += connection.unanswered;
                }
                connection.send()?;
            }
            if answered > last_reply.0 {
                last_reply = (answered, Instant::now());
            }
            ensure(last_reply.1.elapsed() < STALL_TIMEOUT, || {
                "the server has stopped answering".into()
            })?;
        }
    }
}

impl<W: Codec> Connection<W> {
    fn new(stream: TcpStream, codec: W) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Self { stream, codec, input: Vec::new(), unanswered: 0, received_len: 0 })
    }

    /// Writes the requests that have been added, as far as the socket takes them.
    pub fn send(&mut self) -> io::Result<()> {
        self.codec.send(|bytes| match bytes {
            [] => Ok(0),
            _ => unless_blocked(self.stream.write(bytes)).map(Option::unwrap_or_default),
        })
    }

    /// Reads and checks the replies that have arrived, and returns how many there were.
    pub fn receive(
        &mut self,
        scratch: &mut [u8],
        check: &mut impl FnMut(usize, W::Reply<'_>) -> io::Result<()>,
    ) -> io::Result<usize> {
        let expected = self.unanswered;
        if expected > 0
            && let Some(len) = unless_blocked(self.stream.read(scratch))?
        {
            ensure(len > 0, || "the server has closed a connection".into())?;
            self.received_len += len;
            self.input.extend_from_slice(&scratch[..len]);
            let mut rest = &self.input[..];
            while let Some((number, reply)) = self.codec.receive(&mut rest)? {
                ensure(self.unanswered > 0, || "the server has sent a reply too many".into())?;
                check(number, reply)?;
                self.unanswered -= 1;
            }
            self.input.drain(..self.input.len() - rest.len());
        }
        Ok(expected - self.unanswered)
    }
}

fn unless_blocked(outcome: io::Result<usize>) -> io::Result<Option<usize>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}
