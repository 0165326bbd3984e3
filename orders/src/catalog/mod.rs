//! Restaurants and their menus. Each instance holds them all in memory, and follows the database.

mod hours;
pub mod import;
mod index;
mod restaurant;
mod words;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use hexrank_client::{Id, Timestamp};
use parking_lot::RwLock;
use serde::Serialize;
use utoipa::ToSchema;

pub use restaurant::{Dish, Entry, Restaurant};

use crate::fingerprint::fingerprint;
use crate::geo::{Place, Vector};
use crate::problem::{Problem, Result};
use crate::recent::Recent;
use crate::store::Store;
use crate::zones::Zone;
use hours::Hours;
use index::{Index, Question};

/// Restaurants in all remembered answers together.
const CACHED_MATCHES: u64 = 4_000_000;

type Matches = Arc<[(u32, u32)]>;

pub struct Catalog {
    shelf: RwLock<Shelf>,
    index: Arc<Index>,
    /// By the generation of the index too, so that a change outdates them all.
    matches: moka::sync::Cache<(u64, Question), Matches>,
    /// The last revision that has been read. It is locked while more are.
    revision: tokio::sync::Mutex<i64>,
}

#[derive(Default)]
struct Shelf {
    slots: HashMap<Id, u32>,
    listings: Vec<Arc<Listing>>,
    /// Where each is and how far it delivers, side by side, since a search goes through many.
    ranges: Vec<(Vector, f64)>,
    /// Those whose words or place the index does not have yet.
    unindexed: Vec<u32>,
    generation: u64,
}

/// A restaurant, ready to be served.
pub struct Listing {
    pub entry: Entry,
    hours: Hours,
    /// For admission to fill in.
    pub zone: OnceLock<Arc<Zone>>,
    pub open_orders: Recent,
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
    pub fn new(entry: Entry) -> Result<Self> {
        let Restaurant { currency, menu, .. } = entry.restaurant.clone();
        let menu = Menu { restaurant_id: entry.restaurant_id.clone(), currency, menu };
        let menu_json = Bytes::from(serde_json::to_vec(&menu).expect("its keys are text"));
        let menu_etag = format!("\"{:016x}\"", fingerprint(&menu_json));
        Ok(Self {
            hours: entry.restaurant.parse_hours()?,
            entry,
            zone: OnceLock::new(),
            open_orders: Recent::default(),
            menu_json,
            menu_etag,
        })
    }

    pub fn is_open(&self, now: Timestamp) -> bool {
        !self.entry.is_closed && self.hours.include(now)
    }

    /// How far it is, if it delivers there.
    pub fn reach_m(&self, place: Place) -> Option<f64> {
        let restaurant = &self.entry.restaurant;
        Some(restaurant.place().distance_m(place))
            .filter(|distance_m| *distance_m <= restaurant.delivery_radius_m)
    }
}

impl Shelf {
    fn put(&mut self, listing: Listing) {
        let next = self.listings.len() as u32;
        let slot = *self.slots.entry(listing.entry.restaurant_id.clone()).or_insert(next);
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
            self.listings.get(slot as usize).map(|it| indexed(it.entry.restaurant.clone()));
        if before != Some(indexed(listing.entry.restaurant.clone())) {
            self.unindexed.push(slot);
        }
        let restaurant = &listing.entry.restaurant;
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
    pub fn new() -> Self {
        let matches = moka::sync::Cache::builder().max_capacity(CACHED_MATCHES);
        let matches = matches.weigher(|_, found: &Arc<[_]>| found.len() as u32 + 64).build();
        let (shelf, revision) = Default::default();
        Self { shelf, index: Arc::default(), matches, revision }
    }

    pub fn listing(&self, restaurant_id: &Id) -> Result<Arc<Listing>> {
        let shelf = self.shelf.read();
        let slot =
            shelf.slots.get(restaurant_id).ok_or_else(|| Problem::not_found("restaurant"))?;
        Ok(shelf.listings[*slot as usize].clone())
    }

    /// Changes one restaurant, and returns once this instance shows the change.
    pub async fn edit(
        &self,
        store: &Store,
        restaurant_id: &Id,
        mut edit: impl FnMut(Option<Entry>) -> Result<Entry>,
    ) -> Result<Arc<Listing>> {
        store
            .edit_restaurants(std::slice::from_ref(restaurant_id), |_, before| edit(before))
            .await?;
        self.refresh(store).await?;
        self.listing(restaurant_id)
    }

    /// Takes in what has changed. All but new words and places shows before the index is touched.
    pub async fn refresh(&self, store: &Store) -> Result<()> {
        let mut revision = self.revision.lock().await;
        while let changes @ [.., (last, _)] = &store.restaurants_after(*revision).await?[..] {
            for (_, entry) in changes {
                let listing = Listing::new(entry.clone())?;
                self.shelf.write().put(listing);
            }
            *revision = *last;
        }
        let restaurants = {
            let Shelf { unindexed, listings, .. } = &*self.shelf.read();
            Vec::from_iter(
                unindexed
                    .iter()
                    .map(|slot| (*slot, listings[*slot as usize].entry.restaurant.clone())),
            )
        };
        if !restaurants.is_empty() {
            let index = self.index.clone();
            tokio::task::spawn_blocking(move || index.put(&restaurants))
                .await
                .map_err(|cause| Problem::unavailable("the search index", cause))?;
            let mut shelf = self.shelf.write();
            (shelf.unindexed, shelf.generation) = (Vec::new(), shelf.generation + 1);
        }
        Ok(())
    }

    /// Up to `count` that match, are serving now and reach `place`: best first, and then nearest.
    pub fn search(&self, text: &str, place: Place, count: usize) -> Vec<(Arc<Listing>, f64)> {
        let (key, now) =
            ((self.shelf.read().generation, Question::new(text, place)), Timestamp::now());
        let found = self.matches.get_with_by_ref(&key, || self.index.find(&key.1).into());
        let shelf = self.shelf.read();
        let here = place.vector();
        let mut ranked = BinaryHeap::from_iter(found.iter().filter_map(|&(score, slot)| {
            let (there, radius_m) = shelf.ranges[slot as usize];
            let square_m2 = here.square_m2(there);
            // The bits of positive floats sort as they do.
            (square_m2 <= radius_m * radius_m)
                .then_some((score, Reverse((square_m2.to_bits(), slot))))
        }));
        let best = std::iter::from_fn(|| ranked.pop())
            .map(|(_, Reverse((_, slot)))| &shelf.listings[slot as usize]);
        let serving = best
            .filter(|it| it.is_open(now))
            .filter_map(|it| Some((it.clone(), it.reach_m(place)?)));
        serving.take(count).collect()
    }
}
