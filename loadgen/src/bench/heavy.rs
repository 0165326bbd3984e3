//! The heavy requests and the floods whose effect on other callers is measured.

use std::io;

use hexrank_client::wire::Version;
use hexrank_client::{
    Bounds, Code, CountCouriers, CouriersWithin, Filter, Fleet, FleetLimits, FleetSettings, Id,
    Millis, Nearby, OfferNearest, Ping, PutFleet, Region, Reply, Request, SetCounter, Timestamp,
};

use super::driver::Connection;
use super::frames::Frames;
use super::hexrank::Hexrank;
use super::{FLEET, ensure};
use crate::id;
use crate::map::Point;

const RADIUS_M: f64 = 50_000.0;
/// A flood has this many requests in flight, and its fleet this many couriers.
const FLOOD_LEN: usize = 2048;
const FLOODING_COURIERS: usize = 20_000;

pub struct HeavyRequest {
    pub name: &'static str,
    /// Makes the request with a given number.
    request: Box<dyn Fn(usize) -> Request>,
    /// How many are sent at once.
    batch_len: usize,
    /// A flood comes from a fleet of its own, with these limits.
    flooding_fleet: Option<FleetLimits>,
}

/// A connection that sends one kind of heavy request back to back.
pub struct Sender<'a> {
    heavy: &'a HeavyRequest,
    pub connection: Connection<Frames>,
    pub sent: usize,
    /// The first byte of a right reply. Only that is checked, since decoding a large reply would
    /// hold up the probes.
    reply_kind: Option<u8>,
}

pub fn rare_tag() -> Id {
    id(format_args!("rare"))
}

/// Nobody within the radius matches these searches. The index can tell that from a tag or from the
/// room for jobs, but not from the age of positions.
fn searches() -> [HeavyRequest; 8] {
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
    let heavy = |name, request: Request, batch_len| HeavyRequest {
        name,
        request: Box::new(move |_| request.clone()),
        batch_len,
        flooding_fleet: None,
    };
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

fn flooding_ping(number: usize) -> Request {
    let courier = number % FLOODING_COURIERS;
    let at = Point::new(
        (courier % 141 * 100 + number / FLOODING_COURIERS % 50) as f64,
        (courier / 141 * 100) as f64,
    )
    .position();
    Ping::new(courier as u64, Timestamp::now()).at(at.lat, at.lng).into()
}

fn floods() -> [HeavyRequest; 4] {
    let flood = |name, request: fn(usize) -> Request, requests_per_s| HeavyRequest {
        name,
        request: Box::new(request),
        batch_len: 128,
        flooding_fleet: Some(FleetLimits::builder().maybe_requests_per_s(requests_per_s).build()),
    };
    let command =
        |number| SetCounter::builder().counter_id(rare_tag()).limit(number as u64).build().into();
    let search = |_| {
        Nearby::builder()
            .position(Point::new(7000.0, 7000.0).position())
            .radius_m(2000.0)
            .build()
            .into()
    };
    [
        flood("fleet_pings", flooding_ping, None),
        flood("fleet_searches", search, None),
        flood("fleet_commands", command, None),
        flood("fleet_over_limit", flooding_ping, Some(20_000)),
    ]
}

/// Protocol 1 cannot create a fleet.
pub fn heavy_requests(version: Version) -> Vec<HeavyRequest> {
    searches().into_iter().chain(floods().into_iter().filter(|_| version > Version::V1)).collect()
}

impl<'a> Sender<'a> {
    /// Connects, and checks one whole reply.
    pub fn new(target: &mut Hexrank, heavy: &'a HeavyRequest) -> io::Result<Self> {
        let mut sender =
            Self { heavy, connection: target.driver.connect()?, sent: 0, reply_kind: None };
        if let Some(limits) = &heavy.flooding_fleet {
            let name = id(format_args!("{}", heavy.name));
            let settings = FleetSettings::builder().limits(limits.clone()).build();
            target.call::<Fleet>(PutFleet::builder().name(&name).settings(settings).build())?;
            sender.connection.codec = Frames::in_fleet(name);
            sender.exchange((0..FLOODING_COURIERS).map(flooding_ping))?;
        }
        let (kind, reply) = sender.exchange([(heavy.request)(0)].into_iter())?;
        let is_right = match &reply {
            Reply::Refused(refusal) => refusal.code == Code::NobodyFree,
            Reply::Nearest(nearest) => {
                nearest.couriers.is_empty() == heavy.flooding_fleet.is_none()
            }
            Reply::LocatedPage(page) => page.items.len() == 100,
            Reply::CellCounts(cells) => !cells.counts.is_empty(),
            other => matches!(other, Reply::Ping(_) | Reply::Counter(_)),
        };
        ensure(is_right, || format!("hexrank has answered {reply:?}"))?;
        Ok(Self { reply_kind: Some(kind), ..sender })
    }

    /// Takes the replies that have come and, if `may_send`, sends the next batch once it is due.
    pub fn poll(&mut self, scratch: &mut [u8], may_send: bool) -> io::Result<()> {
        self.connection.receive(scratch, &mut |_, reply| {
            let is_alike = reply.item.bytes().first() == self.reply_kind.as_ref();
            ensure(is_alike, || format!("hexrank has answered {:?}", reply.decode()))
        })?;
        let HeavyRequest { request, batch_len, flooding_fleet, .. } = self.heavy;
        let most_unanswered = if flooding_fleet.is_some() { FLOOD_LEN } else { 0 };
        if may_send && self.connection.unanswered <= most_unanswered {
            self.add((self.sent..self.sent + batch_len).map(request));
        }
        self.connection.send()
    }

    fn add(&mut self, requests: impl Iterator<Item = Request>) {
        self.connection.codec.confirm_before(self.sent - self.connection.unanswered);
        for request in requests {
            self.connection.codec.add(request);
            (self.sent, self.connection.unanswered) =
                (self.sent + 1, self.connection.unanswered + 1);
        }
    }

    /// Sends requests, waits for all their replies, and returns the last with its first byte.
    fn exchange(&mut self, requests: impl Iterator<Item = Request>) -> io::Result<(u8, Reply)> {
        let (mut scratch, mut last) = (vec![0; super::driver::READ_LEN], None);
        self.add(requests);
        while self.connection.unanswered > 0 {
            self.connection.send()?;
            self.connection.receive(&mut scratch, &mut |_, reply| {
                reply.decode().map(|decoded| last = Some((reply.item.bytes()[0], decoded)))
            })?;
            std::thread::yield_now();
        }
        Ok(last.expect("there was a request"))
    }
}
