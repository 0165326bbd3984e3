//! The parts of the map that are each capped and dispatched as one.

use std::collections::HashMap;
use std::sync::Arc;

use h3o::{CellIndex, Resolution};
use hexrank_client::{CountCouriers, Id, Region, Status};
use parking_lot::Mutex;

use crate::Config;
use crate::geo::Place;
use crate::problem::Result;
use crate::recent::Recent;
use crate::state::StateServer;

pub struct Zones {
    resolution: Resolution,
    /// No more than there have been restaurants.
    known: Mutex<HashMap<CellIndex, Arc<Zone>>>,
}

pub struct Zone {
    pub name: Id,
    cell: CellIndex,
    pub open_orders: Recent,
    pub couriers_at_work: Recent,
}

impl Zones {
    pub fn new(config: &Config) -> Self {
        let resolution = config.admission.zone_resolution.try_into().expect("it is checked");
        Self { resolution, known: Mutex::default() }
    }

    pub fn at(&self, place: Place) -> Arc<Zone> {
        let cell = place.cell(self.resolution);
        let new = || {
            let (name, (open_orders, couriers_at_work)) =
                (Id::new(cell.to_string()).expect("it is short"), Default::default());
            Arc::new(Zone { name, cell, open_orders, couriers_at_work })
        };
        self.known.lock().entry(cell).or_insert_with(new).clone()
    }
}

impl Zone {
    pub async fn count_couriers(
        &self,
        state: &StateServer,
        counts: fn(Status) -> bool,
    ) -> Result<u64> {
        let count = CountCouriers::builder()
            .resolution(0)
            .region(Region::Cell(self.cell.to_string()))
            .build();
        let all = state.call(count).await?.counts;
        Ok(all.into_iter().filter(|it| counts(it.status)).map(|it| u64::from(it.couriers)).sum())
    }
}
