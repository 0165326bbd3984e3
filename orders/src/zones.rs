//! The parts of the map that are each capped and dispatched as one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::future::try_join_all;
use h3o::{CellIndex, Resolution};
use hexrank_client::{CountCouriers, Id, Region, Status};
use parking_lot::Mutex;

use crate::Config;
use crate::cached_count::CachedCount;
use crate::geo::Place;
use crate::problem::Result;
use crate::state_server::StateServer;

/// Those that the config names and, wherever it names none, each cell of one resolution.
pub struct Zones {
    named: HashMap<CellIndex, Arc<Zone>>,
    named_resolutions: BTreeSet<Resolution>,
    resolution: Resolution,
    /// No more than there have been restaurants.
    unnamed: Mutex<HashMap<CellIndex, Arc<Zone>>>,
}

pub struct Zone {
    pub name: Id,
    pub cells: Vec<CellIndex>,
    pub open_orders: CachedCount,
    pub couriers_at_work: CachedCount,
}

impl Zones {
    pub fn new(config: &Config) -> Self {
        let mut named = HashMap::new();
        for given in &config.zones {
            let zone = Zone::new(given.name.clone(), given.cells.clone());
            named.extend(given.cells.iter().map(|cell| (*cell, zone.clone())));
        }
        Self {
            named_resolutions: named.keys().map(|cell: &CellIndex| cell.resolution()).collect(),
            named,
            resolution: config.admission.zone_resolution.try_into().expect("it is checked"),
            unnamed: Mutex::default(),
        }
    }

    pub fn at(&self, place: Place) -> Arc<Zone> {
        let mut cells = self.named_resolutions.iter().rev().map(|it| place.cell(*it));
        cells.find_map(|cell| self.named.get(&cell).cloned()).unwrap_or_else(|| {
            let cell = place.cell(self.resolution);
            let new = || Zone::new(Id::new(cell.to_string()).expect("it is short"), vec![cell]);
            self.unnamed.lock().entry(cell).or_insert_with(new).clone()
        })
    }

    /// One that has been taken out of the config has no cells, and lasts as long as its orders.
    pub fn named(&self, name: &Id) -> Arc<Zone> {
        let known = self.named.values().find(|zone| zone.name == *name).cloned();
        known
            .unwrap_or_else(|| Zone::new(name.clone(), name.as_str().parse().into_iter().collect()))
    }
}

impl Zone {
    fn new(name: Id, cells: Vec<CellIndex>) -> Arc<Self> {
        let (open_orders, couriers_at_work) = Default::default();
        Arc::new(Self { name, cells, open_orders, couriers_at_work })
    }

    pub fn area_km2(&self) -> f64 {
        self.cells.iter().map(|cell| cell.area_km2()).sum()
    }

    pub async fn count_couriers(
        &self,
        state: &StateServer,
        counts: fn(Status) -> bool,
    ) -> Result<u64> {
        let cells = self.cells.iter().map(|cell| {
            let region = Region::Cell(cell.to_string());
            state.call(CountCouriers::builder().resolution(0).region(region).build())
        });
        let all = try_join_all(cells).await?.into_iter().flat_map(|cell| cell.counts);
        Ok(all.filter(|it| counts(it.status)).map(|it| u64::from(it.couriers)).sum())
    }
}
