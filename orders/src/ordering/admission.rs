//! How full a restaurant and its zone are, and what that does to the quote.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join};
use hexrank_client::{GetCounter, Id, SetCounter, Status};
use serde::Serialize;
use utoipa::ToSchema;

use crate::catalog::{Catalog, Listing};
use crate::config::{AdmissionSettings, MinorUnit};
use crate::error::{Failure, Result};
use crate::state_server::StateServer;
use crate::support::cached_count::CachedCount;
use crate::support::geo::travel_minutes;
use crate::zones::{Zone, Zones};

/// The quote starts to rise when this share of a cap is in use, and is at its highest when all of
/// it is.
const SURGE_FROM: f64 = 0.5;
/// A restaurant shows as busy when this share of a cap is in use.
const BUSY_FROM: f64 = 0.8;
/// While browsing, a count of open orders is cached for this long, so other instances' orders show
/// this late.
const USAGE_TTL: Duration = Duration::from_millis(500);
/// Browsing waits no longer than this for counts that are not cached.
const BROWSING_TIMEOUT: Duration = Duration::from_millis(200);

/// Reads the caps on open orders from the state server, and quotes times and fees by them.
pub struct Admission {
    server: Arc<StateServer>,
    catalog: Arc<Catalog>,
    zones: Arc<Zones>,
    pub settings: AdmissionSettings,
    pub minor_unit: MinorUnit,
}

/// The restaurant's cap or the zone's, and how much of it is in use.
pub struct Cap {
    pub counter_id: Id,
    pub limit: u64,
    pub used: u64,
}

/// The time and the fee that an order placed now would get.
#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
pub struct Quote {
    pub busy: bool,
    /// The minutes from placement to the door.
    pub quoted_minutes: u32,
    pub delivery_fee_minor: i64,
}

fn counter_id(kind: &str, name: &Id) -> Id {
    Id::new(format!("{kind}:{}", name.as_str())).expect("a name leaves room for the prefix")
}

fn usage(used: u64, limit: u64) -> f64 {
    if used >= limit { 1.0 } else { used as f64 / limit as f64 }
}

impl Admission {
    pub fn new(
        server: Arc<StateServer>,
        catalog: Arc<Catalog>,
        zones: Arc<Zones>,
        settings: AdmissionSettings,
        minor_unit: MinorUnit,
    ) -> Self {
        Self { server, catalog, zones, settings, minor_unit }
    }

    /// Reads the restaurant's cap and its zone's from the state server, and corrects their limits
    /// if those have changed.
    pub async fn caps(&self, listing: &Listing) -> Result<[Cap; 2]> {
        let read = async |(counter_id, limit): (Id, u64)| {
            let get = GetCounter::builder().counter_id(&counter_id).build();
            let counter = match self.server.find(get).await? {
                Some(counter) if counter.limit == limit => counter,
                _ => {
                    self.server
                        .call(SetCounter::builder().counter_id(&counter_id).limit(limit).build())
                        .await?
                }
            };
            Ok::<_, Failure>(Cap { counter_id, limit, used: counter.used })
        };
        let (zone, own_id) = (self.zone_of(listing), &listing.record.restaurant_id);
        let [own, for_zone] = self.limits(listing, self.couriers_at_work(zone).await?);
        try_join(
            read((counter_id("restaurant", own_id), own)),
            read((counter_id("zone", &zone.name), for_zone)),
        )
        .await
        .map(Into::into)
    }

    /// Quotes for restaurants at these distances, from cached counts. While the state server cannot
    /// be reached nobody can order, so all show as busy.
    pub async fn browsing_quotes(&self, listings: &[(Arc<Listing>, f64)]) -> Vec<Quote> {
        let now = Instant::now();
        let mut usages =
            Vec::from_iter(listings.iter().map(|(listing, _)| self.cached_usage(listing, now)));
        if usages.contains(&None) {
            let unknown = listings.iter().zip(&mut usages).filter(|(_, usage)| usage.is_none());
            let fetches = Vec::from_iter(
                unknown.map(|((listing, _), usage)| Box::pin(self.fetch_usage(listing, usage))),
            );
            let _ = tokio::time::timeout(BROWSING_TIMEOUT, join_all(fetches)).await;
        }
        let quote = |((listing, distance_m), usage): (&(Arc<Listing>, f64), Option<f64>)| {
            self.quote(listing, usage.unwrap_or(1.0), *distance_m)
        };
        listings.iter().zip(usages).map(quote).collect()
    }

    /// Quotes an order to an address `distance_m` away. `usage` is the share in use of the fuller
    /// cap.
    pub fn quote(&self, listing: &Listing, usage: f64, distance_m: f64) -> Quote {
        let (settings, zone) = (&self.settings, self.zone_of(listing));
        let surge = ((usage - SURGE_FROM) / (1.0 - SURGE_FROM)).max(0.0);
        let extra = |most: u32| (f64::from(most) * surge).round();
        let minutes = f64::from(settings.prep_minutes)
            + f64::from(settings.slack_minutes)
            + travel_minutes(distance_m, self.zones.settings(&zone.name).speed_kmh)
            + extra(settings.busy_minutes);
        let currency = &listing.record.restaurant.currency;
        let (fee_minor, busy_fee_minor) = settings.fees_for(&zone.fees, currency);
        let step_minor = self.minor_unit.step_minor(currency);
        let extra_minor = extra(busy_fee_minor / step_minor) as i64 * i64::from(step_minor);
        let delivery_fee_minor = i64::from(fee_minor) + extra_minor;
        Quote {
            busy: usage >= BUSY_FROM,
            quoted_minutes: minutes.ceil() as u32,
            delivery_fee_minor,
        }
    }

    /// Drops the cached counts of a restaurant and its zone, after this instance has changed them.
    pub fn forget_usage(&self, restaurant_id: &Id) {
        if let Ok(listing) = self.catalog.listing(restaurant_id) {
            listing.open_orders.invalidate();
            self.zone_of(&listing).open_orders.invalidate();
        }
    }

    pub fn zone_of<'a>(&self, listing: &'a Listing) -> &'a Zone {
        listing.zone.get_or_init(|| self.zones.at(listing.record.restaurant.place()))
    }

    fn cached_usage(&self, listing: &Listing, now: Instant) -> Option<f64> {
        let zone = self.zone_of(listing);
        let used = [listing.open_orders.get(now)?, zone.open_orders.get(now)?];
        Some(self.higher_usage(listing, used, zone.couriers_at_work.get(now)?))
    }

    async fn fetch_usage(&self, listing: &Listing, usage: &mut Option<f64>) -> Result<()> {
        let zone = self.zone_of(listing);
        let own = self
            .used(&listing.open_orders, counter_id("restaurant", &listing.record.restaurant_id))
            .await?;
        let in_zone = self.used(&zone.open_orders, counter_id("zone", &zone.name)).await?;
        *usage =
            Some(self.higher_usage(listing, [own, in_zone], self.couriers_at_work(zone).await?));
        Ok(())
    }

    async fn used(&self, known: &CachedCount, counter_id: Id) -> Result<u64> {
        let fetch = async {
            let get = GetCounter::builder().counter_id(counter_id).build();
            Ok(self.server.find(get).await?.map_or(0, |counter| counter.used))
        };
        known.get_or_fetch(USAGE_TTL, fetch).await
    }

    async fn couriers_at_work(&self, zone: &Zone) -> Result<u64> {
        let tags = &self.zones.settings(&zone.name).courier_tags;
        let count =
            self.server.count_couriers(&zone.cells, tags, |status| status != Status::Offline);
        zone.couriers_at_work.get_or_fetch(self.settings.count_couriers_s.into(), count).await
    }

    fn higher_usage(&self, listing: &Listing, used: [u64; 2], couriers: u64) -> f64 {
        let limits = self.limits(listing, couriers);
        usage(used[0], limits[0]).max(usage(used[1], limits[1]))
    }

    /// Returns the restaurant's limit on open orders, and then its zone's.
    fn limits(&self, listing: &Listing, couriers: u64) -> [u64; 2] {
        let settings = &self.settings;
        let own = listing.record.restaurant.max_open_orders.unwrap_or(settings.max_open_orders);
        let for_zone = (couriers as f64 * settings.orders_per_courier) as u64;
        [own.into(), for_zone.max(settings.zone_floor.into())]
    }
}

impl Cap {
    pub fn usage(&self) -> f64 {
        usage(self.used, self.limit)
    }
}
