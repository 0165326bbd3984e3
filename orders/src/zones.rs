//! Zones are the parts of the map that each have one cap on open orders and one dispatcher.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use h3o::{CellIndex, Resolution};
use hexrank_client::{Id, Millis};
use parking_lot::Mutex;

use crate::config::{DispatchSettings, NamedZone, ZoneFees};
use crate::support::cached_count::CachedCount;
use crate::support::geo::Place;

/// The zones that the settings name. Everywhere else, each H3 cell of one resolution is a zone.
pub struct Zones {
    named: HashMap<CellIndex, Arc<Zone>>,
    named_resolutions: BTreeSet<Resolution>,
    resolution: Resolution,
    /// A cell is added when a restaurant is first found in it, which bounds their number.
    unnamed: Mutex<HashMap<CellIndex, Arc<Zone>>>,
    named_settings: Vec<(Id, DispatchSettings)>,
    general_settings: DispatchSettings,
}

pub struct Zone {
    pub name: Id,
    pub cells: Vec<CellIndex>,
    pub fees: ZoneFees,
    pub open_orders: CachedCount,
    pub couriers_at_work: CachedCount,
}

impl Zones {
    pub fn new(
        named_zones: Vec<NamedZone>,
        general_settings: DispatchSettings,
        resolution: u8,
    ) -> Self {
        let (mut named, mut named_settings) = (HashMap::new(), Vec::new());
        for NamedZone { name, cells, dispatch, admission, .. } in named_zones {
            let zone = Zone::new(name.clone(), cells, admission);
            named.extend(zone.cells.iter().map(|cell| (*cell, zone.clone())));
            named_settings.push((name, dispatch));
        }
        Self {
            named_resolutions: named.keys().map(|cell: &CellIndex| cell.resolution()).collect(),
            named,
            resolution: resolution.try_into().expect("it is checked"),
            unnamed: Mutex::default(),
            named_settings,
            general_settings,
        }
    }

    pub fn at(&self, place: Place) -> Arc<Zone> {
        let mut cells =
            self.named_resolutions.iter().rev().map(|resolution| place.cell(*resolution));
        cells.find_map(|cell| self.named.get(&cell).cloned()).unwrap_or_else(|| {
            let cell = place.cell(self.resolution);
            let new = || {
                Zone::new(
                    Id::new(cell.to_string()).expect("it is short"),
                    vec![cell],
                    ZoneFees::default(),
                )
            };
            self.unnamed.lock().entry(cell).or_insert_with(new).clone()
        })
    }

    /// Finds a zone by its name. A zone that has been taken out of the settings has no cells, and
    /// lasts as long as its orders do.
    pub fn named(&self, name: &Id) -> Arc<Zone> {
        let known = self.named.values().find(|zone| zone.name == *name).cloned();
        known.unwrap_or_else(|| {
            Zone::new(
                name.clone(),
                name.as_str().parse().into_iter().collect(),
                ZoneFees::default(),
            )
        })
    }

    /// Returns the zone's own dispatch settings, or else the general ones.
    pub fn settings(&self, zone: &Id) -> &DispatchSettings {
        let own = self.named_settings.iter().find(|(name, _)| name == zone);
        own.map_or(&self.general_settings, |(_, settings)| settings)
    }

    /// Returns the shortest `round_s` of any zone.
    pub fn shortest_round(&self) -> Millis {
        let rounds = self.named_settings.iter().map(|(_, settings)| settings.round_s);
        rounds.fold(self.general_settings.round_s, Ord::min)
    }
}

impl Zone {
    fn new(name: Id, cells: Vec<CellIndex>, fees: ZoneFees) -> Arc<Self> {
        let (open_orders, couriers_at_work) = Default::default();
        Arc::new(Self { name, cells, fees, open_orders, couriers_at_work })
    }

    pub fn area_km2(&self) -> f64 {
        self.cells.iter().map(|cell| cell.area_km2()).sum()
    }
}
