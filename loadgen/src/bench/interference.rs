//! What one caller's heavy requests, or another fleet's flood, do to the latency of another's pings and commands.

use std::io;
use std::time::{Duration, Instant};

use hexrank_client::{
    BaseStatus, Courier, Ping, PingResult, Request, SetStatus, Status, Timestamp,
};
use serde::Serialize;

use super::driver::{Connection, READ_LEN};
use super::frames::{Frames, RawReply};
use super::heavy::{HeavyRequest, Sender, heavy_requests, rare_tag};
use super::hexrank::Hexrank;
use super::process::Cores;
use super::target::Target;
use super::{Bench, FLEET, to_hundredths};
use crate::city::{City, Layout};
use crate::id;

/// One ping and one command fall due this often, whether or not the earlier ones have been answered.
const PROBE_EVERY: Duration = Duration::from_millis(1);
/// The driver shares the cores with the server, and so must not spin.
const IDLE_SLEEP: Duration = Duration::from_micros(50);

/// The results of [`Bench::interfere`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Interference {
    /// The size of the fleet.
    pub couriers: usize,
    /// The measurements. The first has no heavy requests.
    pub latencies: Vec<Latency>,
}

/// The latency of pings and commands while another connection sends one kind of request back to back.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Latency {
    /// The name of the heavy request, or `quiet`.
    pub during: &'static str,
    /// The time that the server took for each heavy request, in milliseconds.
    pub request_ms: Option<f64>,
    /// The 99th percentile of the pings' latency, in milliseconds.
    pub ping_p99_ms: f64,
    /// The same for compare-and-sets.
    pub command_p99_ms: f64,
}

/// A connection whose requests are timed from when they fall due.
struct Probe {
    connection: Connection<Frames>,
    /// For each request so far, its latency once it has been answered.
    latencies: Vec<Option<Duration>>,
    first_unanswered: usize,
}

impl Probe {
    fn new(target: &mut Hexrank) -> io::Result<Self> {
        Ok(Self {
            connection: target.driver.connect()?,
            latencies: Vec::new(),
            first_unanswered: 0,
        })
    }

    /// Sends the first `due` requests, as far as they are unsent, and takes the replies that have come.
    fn poll(
        &mut self,
        (began, due): (Instant, usize),
        scratch: &mut [u8],
        request: impl Fn(usize) -> Request,
        check: impl Fn(RawReply<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let Self { connection, latencies, first_unanswered } = self;
        connection.receive(scratch, &mut |number, reply| {
            latencies[number] = Some(began.elapsed() - PROBE_EVERY * number as u32);
            check(reply)
        })?;
        *first_unanswered +=
            latencies[*first_unanswered..].iter().take_while(|time| time.is_some()).count();
        for number in latencies.len()..due {
            connection.codec.confirm_before(*first_unanswered);
            connection.codec.add(request(number));
            connection.unanswered += 1;
            latencies.push(None);
        }
        connection.send()
    }

    fn p99_ms(mut self) -> f64 {
        self.latencies.sort_unstable();
        let p99 = self.latencies[self.latencies.len() * 99 / 100].expect("all have been answered");
        to_hundredths(p99.as_secs_f64() * 1e3)
    }
}

impl Bench {
    /// Measures hexrank alone, while each of several heavy requests is sent back to back.
    /// `progress` is told the name of each as it begins.
    pub fn interfere(&self, mut progress: impl FnMut(&str)) -> io::Result<Interference> {
        let mut heavy = heavy_requests(self.protocol);
        self.check_names(&Vec::from_iter(heavy.iter().map(|heavy| heavy.name)))?;
        heavy.retain(|heavy| self.wants(heavy.name));

        let couriers = if self.quick { 200_000 } else { 1_000_000 };
        let city = City::new(Layout { couriers, ..FLEET });
        let mut target = Hexrank::start(&self.program, self.protocol, Cores::SHARED, city)?;
        target.populate()?;
        // The tag is in use, but far away.
        let mut ping = Ping::new(rare_tag(), Timestamp::now()).at(0.0, 0.0);
        ping.tags = Some(vec![rare_tag()]);
        target.call::<PingResult>(ping)?;

        let mut latencies = Vec::new();
        for heavy in [None].into_iter().chain(heavy.iter().map(Some)) {
            progress(heavy.map_or("quiet", |heavy| heavy.name));
            latencies.push(self.probe(&mut target, heavy)?);
        }
        Ok(Interference { couriers, latencies })
    }

    fn probe(&self, target: &mut Hexrank, heavy: Option<&HeavyRequest>) -> io::Result<Latency> {
        target.refresh()?;
        let mut sender = heavy.map(|heavy| Sender::new(target, heavy)).transpose()?;
        // The probes' couriers are on trips, so that no heavy request can match them.
        let probe_id = |number: usize| id(format_args!("probe_{}", number % 100));
        let ping =
            |number| Ping::new(probe_id(number), Timestamp::now()).status(BaseStatus::OnTrip);
        (0..100).try_for_each(|number| target.call::<PingResult>(ping(number)).map(drop))?;
        let ping = |number| ping(number % 50).at(37.7, -122.3).into();
        let command = |number| {
            let command = SetStatus::builder().courier_id(probe_id(50 + number % 50));
            command.status(BaseStatus::OnTrip).expected_status(Status::OnTrip).build().into()
        };
        let is_pinged = |reply: RawReply<'_>| {
            let is_taken =
                |result: &_| !matches!(result, PingResult::Busy | PingResult::Refused { .. });
            reply.expect(is_taken).map(drop)
        };
        let is_done = |reply: RawReply<'_>| reply.expect(|_: &Courier| true).map(drop);

        target.process().settle()?;
        let (mut pings, mut commands) = (Probe::new(target)?, Probe::new(target)?);
        let (probes, mut scratch) = (if self.quick { 500 } else { 4000 }, vec![0; READ_LEN]);
        let (began, sent_before) =
            (Instant::now(), sender.as_ref().map_or(0, |sender| sender.sent));
        while pings.first_unanswered.min(commands.first_unanswered) < probes
            || sender.as_ref().is_some_and(|sender| sender.connection.unanswered > 0)
        {
            let due = probes.min(1 + began.elapsed().div_duration_f64(PROBE_EVERY) as usize);
            pings.poll((began, due), &mut scratch, ping, is_pinged)?;
            commands.poll((began, due), &mut scratch, command, is_done)?;
            let received = |sender: &Option<Sender<'_>>| {
                sender.as_ref().map(|sender| sender.connection.received_len)
            };
            let received_before = received(&sender);
            sender.iter_mut().try_for_each(|sender| sender.poll(&mut scratch, due < probes))?;
            if received(&sender) == received_before {
                std::thread::sleep(IDLE_SLEEP);
            }
        }
        let request_ms = sender
            .map(|sender| began.elapsed().as_secs_f64() * 1e3 / (sender.sent - sent_before) as f64);
        Ok(Latency {
            during: heavy.map_or("quiet", |heavy| heavy.name),
            request_ms: request_ms.map(|request_ms| (request_ms * 1e4).round() / 1e4),
            ping_p99_ms: pings.p99_ms(),
            command_p99_ms: commands.p99_ms(),
        })
    }
}
