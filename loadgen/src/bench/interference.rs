//! What one caller's heavy requests do to the latency of another's pings and commands.

use std::io;
use std::time::{Duration, Instant};

use hexrank_client::{
    BaseStatus, Bounds, Code, CountCouriers, Courier, CouriersWithin, Filter, Id, Millis, Nearby,
    OfferNearest, Ping, PingResult, Region, Reply, Request, SetStatus, Status, Timestamp,
};
use serde::Serialize;

use super::driver::{Codec, Connection, READ_LEN};
use super::frames::{Frames, RawReply};
use super::hexrank::Hexrank;
use super::process::Cores;
use super::target::Target;
use super::{Bench, FLEET, ensure, to_hundredths};
use crate::city::{City, Layout};
use crate::id;
use crate::map::Point;

/// One ping and one command fall due this often, whether or not the earlier ones have been answered.
const PROBE_EVERY: Duration = Duration::from_millis(1);
/// The driver shares the cores with the server, and so must not spin.
const IDLE_SLEEP: Duration = Duration::from_micros(50);
const RADIUS_M: f64 = 50_000.0;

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

struct HeavyRequest {
    name: &'static str,
    request: Request,
    /// How many are sent at once.
    batch_len: usize,
}

fn rare_tag() -> Id {
    id(format_args!("rare"))
}

/// Nobody within the radius matches these searches. The index can tell that from a tag or from the
/// room for jobs, but not from the age of positions.
fn heavy_requests() -> [HeavyRequest; 8] {
    let [corner, middle, far_corner] = [0.0, 0.5, 1.0]
        .map(|share| Point::new(share * FLEET.side_m, share * FLEET.side_m).position());
    let rare = || Filter::builder().tags([rare_tag()]).build();
    let fresh = || Filter::builder().max_age(Millis::new(0)).build();
    let offer = |filter, jobs: u64| {
        let offer = OfferNearest::builder().lat(middle.lat).lng(middle.lng).radius_m(RADIUS_M);
        offer.filter(filter).jobs(Vec::from_iter((0..jobs).map(Id::from))).build().into()
    };
    let nearby = |filter| {
        Nearby::builder().position(middle).radius_m(RADIUS_M).filter(filter).build().into()
    };
    let city = Bounds::builder()
        .south(corner.lat)
        .west(corner.lng)
        .north(far_corner.lat)
        .east(far_corner.lng);
    let page = CouriersWithin::builder().region(Region::Box(city.build())).limit(100);
    let counts = |resolution| CountCouriers::builder().resolution(resolution).build().into();
    let heavy = |name, request, batch_len| HeavyRequest { name, request, batch_len };
    [
        heavy("offer_rare_tag", offer(rare(), 1), 100),
        heavy("offer_two_jobs", offer(Filter::default(), 2), 100),
        heavy("offer_max_age", offer(fresh(), 1), 100),
        heavy("nearby_rare_tag", nearby(rare()), 100),
        heavy("nearby_max_age", nearby(fresh()), 16),
        heavy("within_page", page.after(id(format_args!("drv_0100000"))).build().into(), 100),
        heavy("counts_7", counts(7), 4),
        heavy("counts_15", counts(15), 2),
    ]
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
        let mut heavy = Vec::from(heavy_requests());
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
        let reply_kind = heavy.map(|heavy| reply_kind(target, heavy)).transpose()?;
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
        let (mut other, mut scratch) = (target.driver.connect()?, vec![0; READ_LEN]);
        let probes = if self.quick { 500 } else { 4000 };
        let (began, mut sent) = (Instant::now(), 0);
        while pings.first_unanswered.min(commands.first_unanswered) < probes || other.unanswered > 0
        {
            let due = probes.min(1 + began.elapsed().div_duration_f64(PROBE_EVERY) as usize);
            pings.poll((began, due), &mut scratch, ping, is_pinged)?;
            commands.poll((began, due), &mut scratch, command, is_done)?;
            let received_before = other.received_len;
            other.receive(&mut scratch, &mut |_, reply| {
                let is_alike = reply.item.bytes().first() == reply_kind.as_ref();
                ensure(is_alike, || format!("hexrank has answered {:?}", reply.decode()))
            })?;
            if let Some(heavy) = heavy.filter(|_| other.unanswered == 0 && due < probes) {
                other.codec.begin_batch(sent);
                (0..heavy.batch_len).for_each(|_| other.codec.add(heavy.request.clone()));
                (other.unanswered, sent) = (heavy.batch_len, sent + heavy.batch_len);
            }
            other.send()?;
            if other.received_len == received_before {
                std::thread::sleep(IDLE_SLEEP);
            }
        }
        let request_ms = began.elapsed().as_secs_f64() * 1e3 / sent as f64;
        Ok(Latency {
            during: heavy.map_or("quiet", |heavy| heavy.name),
            request_ms: heavy.map(|_| (request_ms * 1e4).round() / 1e4),
            ping_p99_ms: pings.p99_ms(),
            command_p99_ms: commands.p99_ms(),
        })
    }
}

/// Checks one reply to the request, and returns its first byte. Only that byte is checked later,
/// since decoding a large reply would hold up the probes.
fn reply_kind(target: &mut Hexrank, heavy: &HeavyRequest) -> io::Result<u8> {
    target.exchange(heavy.request.clone(), |reply| {
        let is_right = match reply.decode()? {
            Reply::Refused(refusal) => refusal.code == Code::NobodyFree,
            Reply::Nearest(nearest) => nearest.couriers.is_empty(),
            Reply::LocatedPage(page) => page.items.len() == 100,
            Reply::CellCounts(cells) => !cells.counts.is_empty(),
            _ => false,
        };
        ensure(is_right, || format!("hexrank has answered {:?}", reply.decode()))?;
        Ok(reply.item.bytes()[0])
    })
}
