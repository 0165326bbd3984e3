//! Restaurants and their menus. Each instance holds them all in memory, and follows the database.

mod file;
pub mod import;
mod index;
mod words;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hexrank_client::{Id, Timestamp};
use parking_lot::RwLock;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Failure, Result};
use crate::model::{Dish, Hours, Restaurant, RestaurantRecord};
use crate::store::Store;
use crate::support::cached_count::CachedCount;
use crate::support::fingerprint::fingerprint;
use crate::support::geo::{Place, Vector};
use crate::zones::Zone;
use index::{Index, SearchKey};

/// The cache of search results holds at most this many restaurants, over all its entries.
const CACHED_MATCHES: u64 = 4_000_000;

type Matches = Arc<[(u32, u32)]>;

pub struct Catalog {
    store: Arc<Store>,
    table: RwLock<ListingTable>,
    index: Arc<Index>,
    /// Cached search results. The key includes the index's generation, so a change to the index
    /// outdates them all.
    matches: moka::sync::Cache<(u64, SearchKey), Matches>,
    /// The last revision that has been read from the database. The lock is held during a refresh.
    revision: tokio::sync::Mutex<i64>,
}

#[derive(Default)]
struct ListingTable {
    slots: HashMap<Id, u32>,
    listings: Vec<Arc<Listing>>,
    /// Each restaurant's position and delivery radius. They are packed together, since a search
    /// reads many.
    ranges: Vec<(Vector, f64)>,
    /// The slots of the restaurants whose words or place the index does not have yet.
    unindexed: Vec<u32>,
    generation: u64,
}

/// A restaurant, ready to be served.
pub struct Listing {
    pub record: RestaurantRecord,
    pub hours: Hours,
    /// The restaurant's zone, which admission looks up when it is first needed.
    pub zone: OnceLock<Arc<Zone>>,
    pub open_orders: CachedCount,
    pub menu_json: Bytes,
    pub menu_etag: String,
}

#[derive(Serialize, ToSchema)]
pub struct Menu {
    restaurant_id: Id,
    currency: String,
    menu: Vec<Dish>,
}

impl Listing {
    pub fn new(record: RestaurantRecord) -> Result<Self> {
        let Restaurant { currency, menu, .. } = record.restaurant.clone();
        let menu = Menu { restaurant_id: record.restaurant_id.clone(), currency, menu };
        let menu_json = Bytes::from(serde_json::to_vec(&menu).expect("its keys are text"));
        let menu_etag = format!("\"{:016x}\"", fingerprint(&menu_json));
        Ok(Self {
            hours: record.restaurant.parse_hours()?,
            record,
            zone: OnceLock::new(),
            open_orders: CachedCount::default(),
            menu_json,
            menu_etag,
        })
    }

    pub fn is_open(&self, now: Timestamp) -> bool {
        !self.record.is_closed && !self.record.is_retired && self.hours.is_open_at(now)
    }

    /// Returns the distance to `place`, or `None` if the restaurant does not deliver that far.
    pub fn delivery_distance_m(&self, place: Place) -> Option<f64> {
        let restaurant = &self.record.restaurant;
        Some(restaurant.place().distance_m(place))
            .filter(|distance_m| *distance_m <= restaurant.delivery_radius_m)
    }
}

impl ListingTable {
    fn put(&mut self, listing: Listing) {
        let next = self.listings.len() as u32;
        let slot = *self.slots.entry(listing.record.restaurant_id.clone()).or_insert(next);
        let indexed =
            |Restaurant { name, cuisine, lat, lng, delivery_radius_m, menu, .. }: Restaurant| {
                (
                    name,
                    cuisine,
                    lat,
                    lng,
                    delivery_radius_m,
                    Vec::from_iter(menu.into_iter().map(|dish| dish.name)),
                )
            };
        let before =
            self.listings.get(slot as usize).map(|known| indexed(known.record.restaurant.clone()));
        if before != Some(indexed(listing.record.restaurant.clone())) {
            self.unindexed.push(slot);
        }
        let restaurant = &listing.record.restaurant;
        let range = (restaurant.place().vector(), restaurant.delivery_radius_m);
        if slot == next {
            self.listings.push(Arc::new(listing));
            self.ranges.push(range);
        } else {
            (self.listings[slot as usize], self.ranges[slot as usize]) = (Arc::new(listing), range);
        }
    }
}

impl Catalog {
    pub fn new(store: Arc<Store>) -> Self {
        let matches = moka::sync::Cache::builder().max_capacity(CACHED_MATCHES);
        let matches = matches.weigher(|_, found: &Arc<[_]>| found.len() as u32 + 64).build();
        let (table, revision) = Default::default();
        Self { store, table, index: Arc::default(), matches, revision }
    }

    pub fn listing(&self, restaurant_id: &Id) -> Result<Arc<Listing>> {
        let table = self.table.read();
        let listing = table.slots.get(restaurant_id).map(|slot| &table.listings[*slot as usize]);
        listing
            .filter(|listing| !listing.record.is_retired)
            .cloned()
            .ok_or(Failure::NotFound("restaurant"))
    }

    /// Changes one restaurant, and returns once this instance shows the change.
    pub async fn edit(
        &self,
        restaurant_id: &Id,
        mut edit: impl FnMut(Option<RestaurantRecord>) -> Result<RestaurantRecord>,
    ) -> Result<()> {
        self.store
            .edit_restaurants(std::slice::from_ref(restaurant_id), |_, before| edit(before))
            .await?;
        self.refresh().await
    }

    /// Reads the restaurants that have changed. New words and places show once the index is
    /// updated, and all other changes before that.
    pub async fn refresh(&self) -> Result<()> {
        let mut revision = self.revision.lock().await;
        while let changes @ [.., (last, _)] = &self.store.restaurants_after(*revision).await?[..] {
            for (_, record) in changes {
                let listing = Listing::new(record.clone())?;
                self.table.write().put(listing);
            }
            *revision = *last;
        }
        let restaurants = {
            let ListingTable { unindexed, listings, .. } = &*self.table.read();
            Vec::from_iter(
                unindexed
                    .iter()
                    .map(|slot| (*slot, listings[*slot as usize].record.restaurant.clone())),
            )
        };
        if !restaurants.is_empty() {
            let index = self.index.clone();
            tokio::task::spawn_blocking(move || index.put(&restaurants))
                .await
                .map_err(|cause| Failure::unavailable("the search index", cause))?;
            let mut table = self.table.write();
            (table.unindexed, table.generation) = (Vec::new(), table.generation + 1);
        }
        Ok(())
    }

    /// Returns up to `count` restaurants that match, are serving now and deliver to `place`, each
    /// with its distance. The best matches come first, and among those the nearest.
    pub fn search(&self, text: &str, place: Place, count: usize) -> Vec<(Arc<Listing>, f64)> {
        let (key, now) =
            ((self.table.read().generation, SearchKey::new(text, place)), Timestamp::now());
        let found = self.matches.get_with_by_ref(&key, || self.index.find(&key.1).into());
        let table = self.table.read();
        let here = place.vector();
        let mut ranked = BinaryHeap::from_iter(found.iter().filter_map(|&(score, slot)| {
            let (there, radius_m) = table.ranges[slot as usize];
            let square_m2 = here.square_m2(there);
            // The bits of positive floats sort in the same order as the floats.
            (square_m2 <= radius_m * radius_m)
                .then_some((score, Reverse((square_m2.to_bits(), slot))))
        }));
        let best = std::iter::from_fn(|| ranked.pop())
            .map(|(_, Reverse((_, slot)))| &table.listings[slot as usize]);
        let serving = best
            .filter(|listing| listing.is_open(now))
            .filter_map(|listing| Some((listing.clone(), listing.delivery_distance_m(place)?)));
        serving.take(count).collect()
    }
}
