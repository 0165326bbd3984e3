//! 100,000 couriers and 10,000 lots on 30 by 30 km. A tenth of the fleet is queued, and the rest
//! drives along the streets between the lots, so that no ping needs a decision.

use std::ops::Range;

use hexrank_protocol::wire::{FrameWriter, Version};
use hexrank_protocol::{Area, BaseStatus, Id, Outline, Ping, Position, Request, Timestamp};
use hexrank_server::Config;
use hexrank_server::replay::Replay;
use hexrank_server::replay::rig::Rig;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

pub const COURIERS: usize = 100_000;
const SIDE_M: f64 = 30_000.0;
const LOTS_PER_ROW: usize = 100;
const LOT_SPACING_M: f64 = SIDE_M / LOTS_PER_ROW as f64;
const LOT_RADIUS_M: f64 = 40.0;
const STEP_M: f64 = 30.0;
const DWELL_MS: i64 = 5000;

pub struct City {
    pub rig: Rig,
    /// The couriers are shuffled, so that a benchmark does not walk memory in order.
    pub couriers: Vec<Courier>,
    random: Xoshiro256PlusPlus,
    now_ms: i64,
}

pub struct Courier {
    pub id: Id,
    pub is_queued: bool,
    east: f64,
    north: f64,
}

fn position(east: f64, north: f64) -> Position {
    Position::new(37.6 + north / 111_195.0, -122.4 + east / 88_080.0)
}

fn middle_of_lot(number: usize) -> [f64; 2] {
    [number % LOTS_PER_ROW, number / LOTS_PER_ROW].map(|index| (index as f64 + 0.5) * LOT_SPACING_M)
}

fn lot(number: usize) -> Area {
    let [east, north] = middle_of_lot(number);
    let ring = [(1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0), (1.0, 0.0)].map(|(x, y)| {
        let corner = position(east + x * LOT_RADIUS_M, north + y * LOT_RADIUS_M);
        [corner.lng, corner.lat]
    });
    let outline = Outline::Polygon { coordinates: vec![ring.to_vec()] };
    Area::builder().area_id(Id::from(number as u64)).outline(outline).build()
}

/// Frames the requests as a client does, numbered from `first` on.
pub fn frames(first: u64, requests: impl IntoIterator<Item = impl Into<Request>>) -> Vec<u8> {
    let mut writer = FrameWriter::default();
    for (request_id, request) in (first..).zip(requests) {
        writer.push_request(Version::NEWEST, first, request_id, &request.into()).unwrap();
    }
    writer.unsent().to_vec()
}

impl City {
    pub fn new() -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let courier = |number: usize| {
            let is_queued = number.is_multiple_of(10);
            let [east, north] = middle_of_lot(random.random_range(0..LOTS_PER_ROW.pow(2)));
            let along = random.random_range(-0.5..0.5) * LOT_SPACING_M;
            let across =
                random.random_range(1.5 * LOT_RADIUS_M..LOT_SPACING_M - 1.5 * LOT_RADIUS_M);
            let (east, north) =
                if is_queued { (east, north) } else { (east + along, north + across) };
            Courier { id: Id::new(format!("drv_{number:07}")).unwrap(), is_queued, east, north }
        };
        let couriers = (0..COURIERS).map(courier).collect();
        let areas = (0..LOTS_PER_ROW.pow(2)).map(lot).collect();
        let rig = Rig(Replay::new(Config::default(), areas).unwrap());
        let mut city = Self { rig, couriers, random, now_ms: 1_800_000_000_000 };
        for _ in ["arrive", "join"] {
            city.advance(DWELL_MS);
            // If all were sent at once, the server would shed some.
            for first in (0..COURIERS).step_by(1000) {
                let pings = city.pings(first..first + 1000);
                let deferred = city.rig.port().serve(&pings, drop);
                city.rig.decide(deferred, drop);
            }
        }
        let queued: usize = city.rig.0.queues().iter().map(|queue| queue.couriers.len()).sum();
        assert_eq!(queued, COURIERS / 10);
        city.couriers.shuffle(&mut city.random);
        city
    }

    pub fn advance(&mut self, ms: i64) {
        self.now_ms += ms;
        self.rig.advance_to(Timestamp::from_unix_ms(self.now_ms));
    }

    /// Moves these couriers on by up to 30 m, or within their lots, and frames their pings.
    pub fn pings(&mut self, couriers: Range<usize>) -> Vec<u8> {
        let ping = |courier: &mut Courier| {
            let step = self.random.random_range(-STEP_M..STEP_M);
            let east = if courier.is_queued {
                courier.east + step / 2.0
            } else {
                courier.east += step;
                courier.east
            };
            let Position { lat, lng, .. } = position(east, courier.north);
            let ping = Ping::new(&courier.id, Timestamp::from_unix_ms(self.now_ms));
            ping.at(lat, lng).status(BaseStatus::Available)
        };
        frames(1, self.couriers[couriers].iter_mut().map(ping))
    }

    pub fn anywhere(&mut self) -> Position {
        position(self.random.random_range(0.0..SIDE_M), self.random.random_range(0.0..SIDE_M))
    }
}
