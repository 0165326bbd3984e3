//! A seeded fleet moving over a square city with pickup areas on a grid.

use hexrank_client::{Area, BaseStatus, Id, Ping, Policy, Timestamp};
use rand::{RngExt, SeedableRng};

use crate::id;
use crate::map::{Point, Random};

pub const CITY_SIDE_M: f64 = 30_000.0;
/// Every tenth courier stands in a queue.
pub const QUEUED_EVERY: usize = 10;
/// The distance between two streets, in a city that has them.
pub const BLOCK_M: f64 = 75.0;
const STEP_M: f64 = 30.0;
const LOT_RADIUS_M: f64 = 40.0;
pub const DWELL_MS: i64 = 5000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Layout {
    pub couriers: usize,
    pub areas: usize,
    pub side_m: f64,
    /// This many of the queued couriers stand in the first area. The others choose an area at
    /// random.
    pub first_queue: usize,
    /// Whether only the couriers who queue are available, as at a dinner peak.
    pub is_busy: bool,
    /// Whether ids are UUIDs, and not names of 11 bytes.
    pub has_uuids: bool,
    /// Whether the couriers who roam keep to streets that run from east to west.
    pub has_streets: bool,
    pub seed: u64,
}

pub struct City {
    pub layout: Layout,
    pub random: Random,
    pub couriers: Vec<MovingCourier>,
    pub area_ids: Vec<Id>,
}

pub struct MovingCourier {
    pub number: usize,
    pub id: Id,
    pub point: Point,
    pub status: BaseStatus,
    /// The number of the lot that the courier stays in, if they are one of those who queue.
    pub lot: Option<usize>,
    /// Whether the courier has left their lot for now, to make the queue change.
    pub is_away: bool,
}

impl Layout {
    /// The fleet that the benchmarks use unless they say otherwise.
    pub const STANDARD: Self = Self {
        couriers: 100_000,
        areas: 10_000,
        side_m: CITY_SIDE_M,
        first_queue: 0,
        is_busy: false,
        has_uuids: false,
        has_streets: false,
        seed: 1,
    };

    pub fn lot_spacing_m(&self) -> f64 {
        self.side_m / self.lots_per_row() as f64
    }

    fn lots_per_row(&self) -> usize {
        (self.areas.max(1) - 1).isqrt() + 1
    }

    pub fn lot(&self, number: usize) -> Point {
        let along = |index: usize| (index as f64 + 0.5) * self.lot_spacing_m();
        Point::new(along(number % self.lots_per_row()), along(number / self.lots_per_row()))
    }

    fn lot_radius_m(&self) -> f64 {
        LOT_RADIUS_M.min(self.lot_spacing_m() / 4.0)
    }

    fn anywhere(&self, random: &mut Random) -> Point {
        Point::new(random.random_range(0.0..self.side_m), random.random_range(0.0..self.side_m))
    }

    fn on_street(&self, point: Point) -> Point {
        match self.has_streets {
            true => Point::new(point.east, (point.north / BLOCK_M).round() * BLOCK_M),
            false => point,
        }
    }

    fn somewhere_in(&self, lot: usize, random: &mut Random) -> Point {
        self.lot(lot).scattered(self.lot_radius_m().min(STEP_M) / 2.0, random)
    }

    fn courier_id(&self, number: usize, random: &mut Random) -> Id {
        if !self.has_uuids {
            return id(format_args!("drv_{number:07}"));
        }
        id(format_args!("{}", uuid::Builder::from_random_bytes(random.random()).into_uuid()))
    }
}

impl MovingCourier {
    pub fn ping(&self, event_ts: Timestamp) -> Ping {
        let position = self.point.position();
        Ping::new(&self.id, event_ts).at(position.lat, position.lng).status(self.status)
    }

    /// A ping from one dwell time ago, so that a further ping at `now` puts the courier in the
    /// queue. It is `None` for a courier who has no lot.
    pub fn arrival(&self, now: Timestamp) -> Option<Ping> {
        self.lot.map(|_| self.ping(Timestamp::from_unix_ms(now.unix_ms() - DWELL_MS)))
    }
}

impl City {
    pub fn new(layout: Layout) -> Self {
        let mut random = Random::seed_from_u64(layout.seed);
        let first_random_lot = layout.first_queue.min(1);
        let courier = |number: usize| {
            let is_queued = layout.areas > 0 && number.is_multiple_of(QUEUED_EVERY);
            let lot = is_queued.then(|| match number / QUEUED_EVERY < layout.first_queue {
                true => 0,
                false => random.random_range(first_random_lot..layout.areas),
            });
            let point = match lot {
                Some(lot) => layout.somewhere_in(lot, &mut random),
                None => layout.on_street(layout.anywhere(&mut random)),
            };
            let is_on_trip = layout.is_busy && !is_queued;
            let status = if is_on_trip { BaseStatus::OnTrip } else { BaseStatus::Available };
            let id = layout.courier_id(number, &mut random);
            MovingCourier { number, id, point, status, lot, is_away: false }
        };
        let couriers = (0..layout.couriers).map(courier).collect();
        let area_ids =
            (0..layout.areas).map(|number| id(format_args!("lot_{number:06}"))).collect();
        Self { layout, random, couriers, area_ids }
    }

    pub fn areas(&self, policy: &Policy) -> Vec<Area> {
        let area = |(number, area_id): (usize, &Id)| {
            let corners = 4 + number as u32 % 5;
            let outline = self.layout.lot(number).polygon(corners, self.layout.lot_radius_m());
            Area::builder().area_id(area_id).policy(policy.clone()).outline(outline).build()
        };
        self.area_ids.iter().enumerate().map(area).collect()
    }

    pub fn anywhere(&mut self) -> Point {
        self.layout.anywhere(&mut self.random)
    }

    /// Moves a courier on by up to 30 m. One who has a lot stays in it.
    pub fn step(&mut self, index: usize) -> &MovingCourier {
        let courier = &mut self.couriers[index];
        courier.point = match courier.lot {
            Some(_) if courier.is_away => courier.point,
            Some(lot) => self.layout.somewhere_in(lot, &mut self.random),
            None => self.layout.on_street(courier.point.scattered(STEP_M, &mut self.random)),
        };
        courier
    }
}
