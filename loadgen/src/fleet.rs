//! A seeded fleet moving over a square city with pickup areas on a grid.

use std::time::Duration;

use futures_util::StreamExt;
use hexrank_client::{
    Area, BaseStatus, Client, Error, EventFilter, Id, Millis, Ping, Policy, PutAreas, Timestamp,
};
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;

use crate::id;
use crate::map::{Random, Spot};
use crate::runner::{Action, Scheduled, after};

const CITY_SIDE_M: f64 = 30_000.0;
const STEP_M: f64 = 30.0;
const LOT_RADIUS_M: f64 = 40.0;
const DWELL: Millis = Millis::from_secs(5);
/// Every tenth courier stands in a queue.
const QUEUED_EVERY: usize = 10;

/// Operations a second.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Rates {
    /// Pings from the whole fleet in turn.
    pub pings: f64,
    /// Reads of the first 20 of a queue.
    pub queue_reads: f64,
    /// Searches for the nearest 10 available couriers within 2 km.
    pub searches: f64,
    /// Offers, each then accepted and its job completed.
    pub offers: f64,
    /// Further pings that each join or leave a queue. With any, dwell and grace are 0.
    pub churn: f64,
    /// Reads of a queued courier's place.
    pub place_reads: f64,
}

/// What to simulate. Start from [`FleetLoad::default`] and set what differs.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FleetLoad {
    /// How many couriers.
    pub couriers: usize,
    /// How many pickup areas.
    pub areas: usize,
    /// Subscriptions to keep open, to couriers and areas in turn. One is to everything, and stalls.
    pub subscriptions: usize,
    /// The same seed gives the same places and moves.
    pub seed: u64,
    /// How much of each operation.
    pub rates: Rates,
}

pub(crate) struct Fleet {
    load: FleetLoad,
    random: Random,
    couriers: Vec<Mover>,
    areas: Vec<Id>,
    /// How many of each kind of operation have been made, in the order of `Rates`.
    made: [u64; 6],
}

struct Mover {
    id: Id,
    spot: Spot,
    /// The middle of the lot that it stays in.
    lot: Option<Spot>,
    /// Churn has taken it out of its lot.
    is_away: bool,
}

impl FleetLoad {
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let Rates { queue_reads, churn, offers, .. } = self.rates;
        match self.rates.all() {
            rates if !rates.iter().all(|rate| rate.is_finite() && *rate >= 0.0) => {
                Err("a rate must be a number from 0 up")
            }
            rates if rates == [0.0; 6] => Err("every rate is 0"),
            _ if self.couriers == 0 || (offers > 0.0 && self.couriers < 2) => {
                Err("the fleet needs a courier, and two for offers")
            }
            _ if self.areas == 0 && queue_reads + churn > 0.0 => {
                Err("queue reads and churn need areas")
            }
            _ => Ok(()),
        }
    }

    fn lots_per_row(&self) -> usize {
        (self.areas.max(1) - 1).isqrt() + 1
    }

    fn pitch_m(&self) -> f64 {
        CITY_SIDE_M / self.lots_per_row() as f64
    }

    fn lot(&self, number: usize) -> Spot {
        let along = |index: usize| (index as f64 + 0.5) * self.pitch_m();
        Spot::new(along(number % self.lots_per_row()), along(number / self.lots_per_row()))
    }

    fn lot_radius_m(&self) -> f64 {
        LOT_RADIUS_M.min(self.pitch_m() / 4.0)
    }
}

impl Rates {
    fn all(self) -> [f64; 6] {
        [self.pings, self.queue_reads, self.searches, self.offers, self.churn, self.place_reads]
    }
}

fn anywhere(random: &mut Random) -> Spot {
    Spot::new(random.random_range(0.0..CITY_SIDE_M), random.random_range(0.0..CITY_SIDE_M))
}

impl Mover {
    fn ping(&self, event_ts: Timestamp) -> Ping {
        let position = self.spot.position();
        Ping::new(&self.id, event_ts).at(position.lat, position.lng).status(BaseStatus::Available)
    }
}

impl Fleet {
    pub fn new(load: FleetLoad) -> Self {
        let mut random = Random::seed_from_u64(load.seed);
        let mover = |number: usize| {
            let is_queued = load.areas > 0 && number.is_multiple_of(QUEUED_EVERY);
            let lot = is_queued.then(|| load.lot(random.random_range(0..load.areas)));
            let spot = lot.unwrap_or_else(|| anywhere(&mut random));
            Mover { id: id(format_args!("drv_{number:07}")), spot, lot, is_away: false }
        };
        let couriers = (0..load.couriers).map(mover).collect();
        let areas = (0..load.areas).map(|number| id(format_args!("lot_{number:06}"))).collect();
        Self { load, random, couriers, areas, made: [0; 6] }
    }

    /// Loads the areas, and has every courier known and the queues filled before the clock starts.
    pub async fn prepare(&self, client: &Client) -> Result<(), Error> {
        let policy = match self.load.rates.churn > 0.0 {
            true => Policy::builder().dwell(Duration::ZERO).exit_grace(Duration::ZERO).build(),
            false => Policy::default(),
        };
        let area = |(number, area_id): (usize, &Id)| {
            let outline =
                self.load.lot(number).polygon(4 + number as u32 % 5, self.load.lot_radius_m());
            Area::builder().area_id(area_id).policy(policy.clone()).outline(outline).build()
        };
        client
            .call(
                PutAreas::builder()
                    .areas(self.areas.iter().enumerate().map(area).collect::<Vec<_>>())
                    .build(),
            )
            .await?;

        for movers in self.couriers.chunks(4096) {
            let now = Timestamp::now();
            let earlier = Timestamp::from_unix_ms(now.unix_ms() - DWELL.get() as i64);
            let arrivals =
                movers.iter().filter(|mover| mover.lot.is_some()).map(|mover| mover.ping(earlier));
            let pings = arrivals.chain(movers.iter().map(|mover| mover.ping(now)));
            client.ping_all(pings).await.into_iter().try_for_each(|result| result.map(drop))?;
        }
        Ok(())
    }

    /// Opens the subscriptions. They are read until the set is dropped.
    pub async fn subscribe(&self, client: &Client) -> Result<JoinSet<()>, Error> {
        let mut readers = JoinSet::new();
        for number in 0..self.load.subscriptions {
            let filter = match self.areas.get(number / 2).filter(|_| number % 2 == 1) {
                _ if number == 0 => EventFilter::default(),
                Some(area_id) => EventFilter::builder().area_ids([area_id.clone()]).build(),
                None => EventFilter::builder()
                    .courier_ids([self.couriers[number % self.couriers.len()].id.clone()])
                    .build(),
            };
            let mut subscription = client.subscribe(filter, None).await?;
            readers.spawn(async move {
                while subscription.next().await.is_some() {
                    if number == 0 {
                        std::future::pending().await
                    }
                }
            });
        }
        Ok(readers)
    }

    /// The operations in order of time, without end.
    pub fn schedule(mut self, start: Timestamp) -> impl Iterator<Item = Scheduled> {
        let rates = self.load.rates.all();
        std::iter::from_fn(move || {
            let due = |kind: usize| (self.made[kind] as f64 + 0.5) / rates[kind];
            let kind = (0..rates.len()).min_by(|a, b| due(*a).total_cmp(&due(*b)))?;
            let (at, number) =
                (Duration::try_from_secs_f64(due(kind)).ok()?, self.made[kind] as usize);
            self.made[kind] += 1;
            let action = match kind {
                0 => Action::Ping(self.step(number, after(start, at))),
                1 => Action::ReadQueue(
                    self.areas[self.random.random_range(0..self.areas.len())].clone(),
                ),
                2 => Action::Search(anywhere(&mut self.random).position()),
                3 => self.offer(number, start),
                4 => Action::Churn(self.toggle(number, after(start, at))),
                _ => {
                    let any = self.random.random_range(0..self.couriers.len());
                    Action::ReadPlace(self.couriers[any - any % QUEUED_EVERY].id.clone())
                }
            };
            Some(Scheduled { at, action })
        })
    }

    fn step(&mut self, number: usize, event_ts: Timestamp) -> Ping {
        let count = self.couriers.len();
        let mover = &mut self.couriers[number % count];
        mover.spot = match mover.lot {
            Some(_) if mover.is_away => mover.spot,
            Some(lot) => {
                lot.scattered(self.load.lot_radius_m().min(STEP_M) / 2.0, &mut self.random)
            }
            None => mover.spot.scattered(STEP_M, &mut self.random),
        };
        mover.ping(event_ts)
    }

    /// Moves the next queued courier out to where four lots meet, or back in.
    fn toggle(&mut self, number: usize, event_ts: Timestamp) -> Ping {
        let (queued, half) =
            (self.couriers.len().div_ceil(QUEUED_EVERY), self.load.pitch_m() / 2.0);
        let mover = &mut self.couriers[number % queued * QUEUED_EVERY];
        let lot = mover.lot.unwrap_or(mover.spot);
        mover.is_away = !mover.is_away;
        mover.spot = if mover.is_away { lot.shifted(half, half) } else { lot };
        mover.ping(event_ts)
    }

    /// Goes round the couriers who are not there to queue, so that the queues keep their length.
    fn offer(&self, number: usize, start: Timestamp) -> Action {
        let count = self.couriers.len();
        let nth = number % (count - count.div_ceil(QUEUED_EVERY));
        let courier_id = self.couriers[nth + nth / (QUEUED_EVERY - 1) + 1].id.clone();
        Action::Offer { courier_id, job_id: id(format_args!("job_{:x}_{number}", start.unix_ms())) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operations(seed: u64) -> Vec<Scheduled> {
        let rates = Rates {
            pings: 300.0,
            queue_reads: 50.0,
            searches: 10.0,
            offers: 40.0,
            ..Rates::default()
        };
        let fleet = Fleet::new(FleetLoad { couriers: 25, areas: 5, subscriptions: 0, seed, rates });
        fleet
            .schedule(Timestamp::from_unix_ms(0))
            .take_while(|it| it.at < Duration::from_secs(1))
            .collect()
    }

    #[test]
    fn a_seed_gives_the_same_second_of_traffic_at_the_set_rates() {
        let made = operations(1);
        assert!(made == operations(1) && made != operations(2));
        assert!(made.is_sorted_by_key(|it| it.at));
        assert_eq!(made.len(), 400);
        assert_eq!(made.iter().filter(|it| matches!(it.action, Action::Ping(_))).count(), 300);
    }
}
