//! Keeps requests in flight on many connections from one thread, for either protocol.
//!
//! Each connection sends a batch, and the next when all of it is answered. The thread never
//! sleeps, so the server does not pay for waking it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::ensure;
use super::process::Process;

const STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// Encodes the requests and decodes the replies of one connection. Requests are numbered from 0
/// across all connections.
pub trait Codec: Default {
    type Reply<'a>;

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
    /// Microseconds of the server's processor time for an operation. It is averaged over all
    /// rounds, since the kernel counts only hundredths of a second.
    pub fn cpu_us(rounds: &[Self]) -> f64 {
        let cpu: Duration = rounds.iter().map(|round| round.server_cpu).sum();
        let operations: usize = rounds.iter().map(|round| round.operations).sum();
        super::to_hundredths(cpu.as_secs_f64() * 1e6 / operations as f64)
    }
}

struct Connection<W> {
    stream: TcpStream,
    codec: W,
    /// The received bytes of a reply that is not yet whole.
    input: Vec<u8>,
    unanswered: usize,
}

/// Runs one round against `server`. `ask` adds the request with a given number, and `check` is
/// called with every reply.
pub fn drive<W: Codec>(
    server: &mut Process,
    concurrency: Concurrency,
    until: Until,
    mut ask: impl FnMut(usize, &mut W),
    mut check: impl FnMut(usize, W::Reply<'_>) -> io::Result<()>,
) -> io::Result<Round> {
    let connections = (0..concurrency.connections).map(|_| Connection::<W>::new(server.connect()?));
    let mut connections: Vec<_> = connections.collect::<io::Result<_>>()?;
    let (mut scratch, mut sent, mut answered) = (vec![0; 256 << 10], 0, 0);
    let (cpu_before, began) = (server.cpu_time()?, Instant::now());
    let mut last_reply = (0, began);
    loop {
        let end = match until {
            Until::Sent(count) => count,
            Until::Elapsed(time) if began.elapsed() < time => usize::MAX,
            Until::Elapsed(_) => sent,
        };
        if answered == end {
            let (elapsed, server_cpu) = (began.elapsed(), server.cpu_time()? - cpu_before);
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
            connection.codec.send(|bytes| match bytes {
                [] => Ok(0),
                _ => unless_blocked(connection.stream.write(bytes)).map(Option::unwrap_or_default),
            })?;
        }
        if answered > last_reply.0 {
            last_reply = (answered, Instant::now());
        }
        ensure(last_reply.1.elapsed() < STALL_TIMEOUT, || {
            "the server has stopped answering".into()
        })?;
    }
}

impl<W: Codec> Connection<W> {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Self { stream, codec: W::default(), input: Vec::new(), unanswered: 0 })
    }

    /// Reads and checks the replies that have arrived, and returns how many there were.
    fn receive(
        &mut self,
        scratch: &mut [u8],
        check: &mut impl FnMut(usize, W::Reply<'_>) -> io::Result<()>,
    ) -> io::Result<usize> {
        let expected = self.unanswered;
        if expected > 0
            && let Some(len) = unless_blocked(self.stream.read(scratch))?
        {
            ensure(len > 0, || "the server has closed a connection".into())?;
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
