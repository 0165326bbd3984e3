//! How full a restaurant and its zone are, and what that does to the quote.

use std::time::Duration;

use futures_util::future::try_join;
use h3o::{CellIndex, Resolution};
use hexrank_client::{Code, CountCouriers, GetCounter, Id, Region, SetCounter, Status};
use moka::future::Cache;
use serde::Serialize;
use utoipa::ToSchema;

use crate::Config;
use crate::catalog::Listing;
use crate::geo::travel_minutes;
use crate::problem::{Problem, Result};
use crate::service::Tier;

/// The quote rises from the first share of the cap to its worst at the whole.
const RISING_FROM: f64 = 0.5;
const BUSY_FROM: f64 = 0.8;
/// Browsing shows other instances' orders this late, and waits no longer than the second for them.
const USE_CACHED_FOR: Duration = Duration::from_millis(500);
const BROWSING_PATIENCE: Duration = Duration::from_millis(200);
const CACHED: u64 = 200_000;

pub struct Admission {
    resolution: Resolution,
    /// By counter.
    used: Cache<Id, u64>,
    couriers: Cache<CellIndex, u64>,
}

/// The restaurant's cap or the zone's, and how much of it is in use.
pub struct Cap {
    pub counter_id: Id,
    pub limit: u64,
    pub used: u64,
}

/// What an order placed now would be told.
#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub struct Quote {
    pub busy: bool,
    /// From placement to the door.
    pub quoted_minutes: u32,
    pub delivery_fee_minor: i64,
}

impl Admission {
    pub fn new(Config { admission, .. }: &Config) -> Self {
        Self {
            resolution: admission.zone_resolution.try_into().expect("it is checked"),
            used: Cache::builder().max_capacity(CACHED).time_to_live(USE_CACHED_FOR).build(),
            couriers: Cache::builder()
                .max_capacity(CACHED)
                .time_to_live(admission.count_couriers_s.into())
                .build(),
        }
    }

    /// For counters that this instance has just changed.
    pub async fn forget(&self, counter_ids: &[Id]) {
        for counter_id in counter_ids {
            self.used.invalidate(counter_id).await;
        }
    }
}

fn counter_id(kind: &str, name: impl std::fmt::Display) -> Id {
    Id::new(format!("{kind}:{name}")).expect("a restaurant's id leaves room for the prefix")
}

impl Tier {
    /// From the counters as they are now, whose limits it first puts right.
    pub async fn caps(&self, listing: &Listing) -> Result<[Cap; 2]> {
        let read = async |(counter_id, limit): (Id, u64)| {
            let get = GetCounter::builder().counter_id(&counter_id).build();
            let counter = match self.state.call_unless(get, &[Code::NotFound]).await? {
                Some(counter) if counter.limit == limit => counter,
                _ => {
                    self.state
                        .call(SetCounter::builder().counter_id(&counter_id).limit(limit).build())
                        .await?
                }
            };
            Ok::<_, Problem>(Cap { counter_id, limit, used: counter.used })
        };
        let [own, zone] = self.limits(listing).await?;
        try_join(read(own), read(zone)).await.map(Into::into)
    }

    /// While the state server cannot be reached, nobody can order, so all show as busy.
    pub async fn browsing_quote(&self, listing: &Listing, distance_m: f64) -> Quote {
        let fill = async {
            let mut fill: f64 = 0.0;
            for (counter_id, limit) in self.limits(listing).await.ok()? {
                let read = async {
                    let get = GetCounter::builder().counter_id(&counter_id).build();
                    self.state
                        .call_unless(get, &[Code::NotFound])
                        .await
                        .map(|counter| counter.map_or(0, |it| it.used))
                };
                let used = self
                    .admission
                    .used
                    .try_get_with_by_ref(&counter_id, Box::pin(read))
                    .await
                    .ok()?;
                fill = fill.max(Cap { counter_id, limit, used }.fill());
            }
            Some(fill)
        };
        let fill = tokio::time::timeout(BROWSING_PATIENCE, fill).await.ok().flatten();
        Quote::new(&self.config, fill.unwrap_or(1.0), distance_m)
    }

    async fn limits(&self, listing: &Listing) -> Result<[(Id, u64); 2]> {
        let entry = &listing.entry;
        let zone =
            *listing.zone.get_or_init(|| entry.restaurant.place().cell(self.admission.resolution));
        let settings = &self.config.admission;
        let count = async {
            let count = CountCouriers::builder()
                .resolution(0)
                .region(Region::Cell(zone.to_string()))
                .build();
            let at_work = self
                .state
                .call(count)
                .await?
                .counts
                .into_iter()
                .filter(|it| it.status != Status::Offline);
            Ok::<_, Problem>(at_work.map(|it| u64::from(it.couriers)).sum())
        };
        let couriers = self
            .admission
            .couriers
            .try_get_with(zone, Box::pin(count))
            .await
            .map_err(|it| Problem::clone(&it))?;
        let for_zone = ((couriers as f64 * settings.orders_per_courier) as u64)
            .max(settings.zone_floor.into());
        let own = entry.restaurant.max_open_orders.unwrap_or(settings.max_open_orders);
        Ok([
            (counter_id("restaurant", &entry.restaurant_id), own.into()),
            (counter_id("zone", zone), for_zone),
        ])
    }
}

impl Cap {
    pub fn fill(&self) -> f64 {
        if self.used >= self.limit { 1.0 } else { self.used as f64 / self.limit as f64 }
    }
}

impl Quote {
    pub fn new(Config { admission, dispatch, .. }: &Config, fill: f64, distance_m: f64) -> Self {
        let strain = ((fill - RISING_FROM) / (1.0 - RISING_FROM)).max(0.0);
        let extra = |most: u32| (f64::from(most) * strain).round();
        let minutes = f64::from(admission.prep_minutes)
            + travel_minutes(distance_m, dispatch.speed_kmh)
            + extra(admission.busy_minutes);
        let delivery_fee_minor =
            i64::from(admission.fee_minor) + extra(admission.busy_fee_minor) as i64;
        Self { busy: fill >= BUSY_FROM, quoted_minutes: minutes.ceil() as u32, delivery_fee_minor }
    }
}
