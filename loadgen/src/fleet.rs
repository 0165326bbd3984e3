//! A mix of operations on a simulated city, each at its own rate.

use std::time::Duration;

use futures_util::StreamExt;
use hexrank_client::{Client, Error, EventFilter, Ping, Policy, PutAreas, Timestamp};
use rand::RngExt;
use tokio::task::JoinSet;

use crate::city::{City, Layout, QUEUED_EVERY};
use crate::id;
use crate::runner::{Action, Scheduled, after};

/// How many operations of each kind are sent in a second.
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
    /// The number of couriers.
    pub couriers: usize,
    /// The number of pickup areas.
    pub areas: usize,
    /// The number of subscriptions to keep open, alternately to a courier and to an area. The first
    /// is to all events, and stops reading.
    pub subscriptions: usize,
    /// Whether half the fleet pings once before the run and never again, and so expires all at
    /// once.
    pub half_silent: bool,
    /// The same seed gives the same places and moves.
    pub seed: u64,
    /// The rate of each kind of operation.
    pub rates: Rates,
}

pub(crate) struct Fleet {
    load: FleetLoad,
    city: City,
    /// How many of each kind of operation have been made, in the order of `Rates`.
    made: [u64; 6],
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
}

impl Rates {
    fn all(self) -> [f64; 6] {
        [self.pings, self.queue_reads, self.searches, self.offers, self.churn, self.place_reads]
    }
}

impl Fleet {
    pub fn new(load: FleetLoad) -> Self {
        let FleetLoad { couriers, areas, seed, .. } = load;
        let layout = Layout { couriers, areas, seed, ..Layout::STANDARD };
        Self { load, city: City::new(layout), made: [0; 6] }
    }

    /// Loads the areas, and has every courier known and the queues filled before the clock starts.
    pub async fn prepare(&self, client: &Client) -> Result<(), Error> {
        let policy = match self.load.rates.churn > 0.0 {
            true => Policy::builder().dwell(Duration::ZERO).exit_grace(Duration::ZERO).build(),
            false => Policy::default(),
        };
        client.call(PutAreas::builder().areas(self.city.areas(&policy)).build()).await?;

        for couriers in self.city.couriers.chunks(4096) {
            let now = Timestamp::now();
            let arrivals = couriers.iter().filter_map(|courier| courier.arrival(now));
            let pings = arrivals.chain(couriers.iter().map(|courier| courier.ping(now)));
            client.ping_all(pings).await.into_iter().try_for_each(|result| result.map(drop))?;
        }
        Ok(())
    }

    /// Opens the subscriptions. They are read until the set is dropped.
    pub async fn subscribe(&self, client: &Client) -> Result<JoinSet<()>, Error> {
        let mut readers = JoinSet::new();
        for number in 0..self.load.subscriptions {
            let filter = match self.city.area_ids.get(number / 2).filter(|_| number % 2 == 1) {
                _ if number == 0 => EventFilter::default(),
                Some(area_id) => EventFilter::builder().area_ids([area_id.clone()]).build(),
                None => EventFilter::builder()
                    .courier_ids([self.city.couriers[number % self.load.couriers].id.clone()])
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
                    self.city.area_ids[self.city.random.random_range(0..self.load.areas)].clone(),
                ),
                2 => Action::Search(self.city.anywhere().position()),
                3 => self.offer(number, start),
                4 => Action::Churn(self.toggle(number, after(start, at))),
                _ => {
                    let any = self.city.random.random_range(0..self.load.couriers);
                    Action::ReadPlace(self.city.couriers[any - any % QUEUED_EVERY].id.clone())
                }
            };
            Some(Scheduled { at, action })
        })
    }

    fn step(&mut self, number: usize, event_ts: Timestamp) -> Ping {
        let index = match self.load.half_silent {
            true => {
                let tens = self.load.couriers.div_ceil(2 * QUEUED_EVERY);
                number / QUEUED_EVERY % tens * 2 * QUEUED_EVERY + number % QUEUED_EVERY
            }
            false => number,
        };
        self.city.step(index % self.load.couriers).ping(event_ts)
    }

    /// Moves the next queued courier out to where four lots meet, or back in. Each group comes back
    /// before the next one leaves, so the queues keep nearly their length.
    fn toggle(&mut self, number: usize, event_ts: Timestamp) -> Ping {
        let (queued, half) =
            (self.load.couriers.div_ceil(QUEUED_EVERY), self.city.layout.lot_spacing_m() / 2.0);
        let group = queued.min(1000);
        let nth = number / (2 * group) * group + number % group;
        let courier = &mut self.city.couriers[nth % queued * QUEUED_EVERY];
        let lot = courier.lot.map_or(courier.point, |lot| self.city.layout.lot(lot));
        courier.is_away = !courier.is_away;
        courier.point = if courier.is_away { lot.shifted(half, half) } else { lot };
        courier.ping(event_ts)
    }

    /// Makes an offer to the next of the couriers who do not queue, so that the queues keep their
    /// length.
    fn offer(&self, number: usize, start: Timestamp) -> Action {
        let count = self.load.couriers;
        let nth = number % (count - count.div_ceil(QUEUED_EVERY));
        let courier_id = self.city.couriers[nth + nth / (QUEUED_EVERY - 1) + 1].id.clone();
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
        let fleet =
            Fleet::new(FleetLoad { couriers: 25, areas: 5, seed, rates, ..FleetLoad::default() });
        fleet
            .schedule(Timestamp::from_unix_ms(0))
            .take_while(|scheduled| scheduled.at < Duration::from_secs(1))
            .collect()
    }

    #[test]
    fn a_seed_gives_the_same_second_of_traffic_at_the_set_rates() {
        let made = operations(1);
        assert!(made == operations(1) && made != operations(2));
        assert!(made.is_sorted_by_key(|scheduled| scheduled.at));
        assert_eq!(made.len(), 400);
        assert_eq!(
            made.iter().filter(|scheduled| matches!(scheduled.action, Action::Ping(_))).count(),
            300
        );
    }
}
