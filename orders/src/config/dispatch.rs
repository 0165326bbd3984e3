//! The dispatch settings, any of which a named zone may override.

use std::collections::HashMap;

use h3o::{CellIndex, Resolution};
use hexrank_client::{Id, Millis};
use serde::{Deserialize, Deserializer};

use super::checks::{MAX_AMOUNT, above_zero, is_http_url, seconds, within};
use super::fees::{ZoneFees, check_currencies};
use crate::error::require_text;

/// The planner tries every sequence of a trip's doors, so a trip has at most this many orders.
pub const MAX_BUNDLE: usize = 3;
/// The planner ranks at most this many couriers for one offer.
pub const MAX_CANDIDATES: usize = 5;
/// The planner times each trip with every kind of vehicle, which are at most this many, the usual
/// one included.
pub const MAX_VEHICLES: usize = 5;
pub const MAX_COURIER_TAGS: usize = 16;
/// A zone's name, with a prefix, must fit in the id of a counter.
const MAX_NAME_LEN: usize = 48;
/// A zone's couriers are counted with one request for each cell, so its cells are limited.
const MAX_CELLS: usize = 500;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ModeChoice {
    Adaptive,
    Single,
    Batch,
}

section! {
    pub(crate) struct DispatchSettings {
        pub mode: ModeChoice = ModeChoice::Adaptive,
        batch_from: Option<f64> = None,
        single_below: Option<f64> = None,
        min_orders_per_km2: Option<f64> = None,
        pub density_s: Millis = Millis::from_secs(600),
        pub round_s: Millis = Millis::from_secs(1),
        pub budget_s: Millis = Millis::from_secs(1),
        pub lease_s: Millis = Millis::from_secs(6),
        pub courier_tags: Vec<Id> = Vec::new(),
        pub radius_m: f64 = 8000.0,
        pub candidates: u32 = 10,
        pub max_age_s: Millis = Millis::from_secs(10),
        pub lead_s: Millis = Millis::from_secs(180),
        pub max_wait_s: Millis = Millis::from_secs(600),
        pub offer_s: Millis = Millis::from_secs(15),
        pub offer_again_s: Millis = Millis::from_secs(120),
        pub check_s: Millis = Millis::from_secs(60),
        pub thin_s: Millis = Millis::from_secs(480),
        pub thin_offers: u8 = 3,
        pub collect_s: Millis = Millis::from_secs(30),
        pub max_bundle: u8 = 3,
        pub bundle_m: f64 = 500.0,
        pub bundle_s: Millis = Millis::from_secs(600),
        pub bundle_degrees: f64 = 180.0,
        pub speed_kmh: f64 = 14.0,
        pub pickup_s: Millis = Millis::from_secs(120),
        pub dropoff_s: Millis = Millis::from_secs(120),
        pub osrm_url: Option<String> = None,
        pub osrm_s: Millis = Millis::new(500),
        pub osrm_max_places: u32 = 100,
        pub osrm_snap_m: f64 = 300.0,
        vehicles: Vec<VehicleSettings> = Vec::new(),
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct VehicleSettings {
    tag: Id,
    speed_kmh: Option<f64>,
    osrm_url: Option<String>,
}

/// How a courier travels.
#[derive(Clone, PartialEq)]
pub struct Vehicle {
    pub speed_kmh: f64,
    pub osrm_url: Option<String>,
}

/// The loads at which an adaptive zone changes its mode.
pub(crate) struct ModeThresholds {
    pub batch_from: f64,
    pub single_below: f64,
    pub min_orders_per_km2: f64,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NamedZone {
    pub name: Id,
    #[serde(deserialize_with = "cells")]
    pub cells: Vec<CellIndex>,
    #[serde(default)]
    pub dispatch: DispatchSettings,
    #[serde(default)]
    pub admission: ZoneFees,
    /// This may stand here as well as among the zone's dispatch settings.
    courier_tags: Option<Vec<Id>>,
}

fn cells<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<CellIndex>, D::Error> {
    let parse = |text: &String| {
        text.parse().map_err(|_| serde::de::Error::custom(format!("{text:?} is not an H3 cell")))
    };
    Vec::<String>::deserialize(source)?.iter().map(parse).collect()
}

/// Gives each zone the general settings where it has none of its own.
pub(super) fn inherit(zones: &mut [NamedZone], text: &str) -> Result<(), toml::de::Error> {
    #[derive(Deserialize, Default)]
    #[serde(default)]
    struct Given {
        dispatch: toml::Table,
        zones: Vec<Given>,
    }
    let general: Given = toml::from_str(text)?;
    for (zone, own) in zones.iter_mut().zip(general.zones) {
        let settings = general.dispatch.clone().into_iter().chain(own.dispatch);
        zone.dispatch = toml::Table::from_iter(settings).try_into()?;
        if let Some(tags) = zone.courier_tags.take() {
            zone.dispatch.courier_tags = tags;
        }
    }
    Ok(())
}

pub(super) fn check_zones(zones: &[NamedZone]) -> Result<(), String> {
    let mut owners = HashMap::new();
    for (at, NamedZone { name, cells, dispatch, admission, .. }) in zones.iter().enumerate() {
        let wrong = |cause: &str| format!("zone {name:?}: {cause}");
        require_text("name", name.as_str(), MAX_NAME_LEN)
            .map_err(|failure| wrong(&failure.to_string()))?;
        dispatch.check().and(check_currencies(&admission.fees)).map_err(|cause| wrong(&cause))?;
        if zones[..at].iter().any(|earlier| earlier.name == *name)
            || name.as_str().parse::<CellIndex>().is_ok()
        {
            return Err(wrong("the name is that of another zone, or of a cell"));
        }
        if !(1..=MAX_CELLS).contains(&cells.len()) {
            return Err(wrong(&format!("it must have 1 to {MAX_CELLS} cells")));
        }
        if let Some(cell) = cells.iter().find(|cell| owners.insert(**cell, name).is_some()) {
            return Err(wrong(&format!("the cell {cell} is listed twice")));
        }
    }
    for (cell, name) in &owners {
        let mut around = Resolution::range(Resolution::Zero, cell.resolution())
            .filter_map(|resolution| cell.parent(resolution));
        if let Some(outer) = around.find(|parent| parent != cell && owners.contains_key(parent)) {
            return Err(format!(
                "zone {name:?}: the cell {cell} lies within {outer}, which is listed too"
            ));
        }
    }
    Ok(())
}

impl DispatchSettings {
    /// Without any of the three settings, a zone batches whenever it has orders waiting. With one,
    /// the others are as the first release had them, so that its settings keep their meaning.
    pub fn mode_thresholds(&self) -> ModeThresholds {
        let given = [self.batch_from, self.single_below, self.min_orders_per_km2];
        let or = |setting: Option<f64>, usual| {
            if given == [None; 3] { 0.0 } else { setting.unwrap_or(usual) }
        };
        ModeThresholds {
            batch_from: or(self.batch_from, 1.2),
            single_below: or(self.single_below, 0.8),
            min_orders_per_km2: or(self.min_orders_per_km2, 5.0),
        }
    }

    /// Returns the first of the vehicles whose tag the courier has, or else the usual one.
    pub fn vehicle(&self, courier_tags: &[Id]) -> Vehicle {
        let own = self.vehicles.iter().find(|vehicle| courier_tags.contains(&vehicle.tag));
        Vehicle {
            speed_kmh: own.and_then(|own| own.speed_kmh).unwrap_or(self.speed_kmh),
            osrm_url: own.and_then(|own| own.osrm_url.clone()).or_else(|| self.osrm_url.clone()),
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        above_zero(&[
            ("dispatch.density_s", seconds(self.density_s)),
            ("dispatch.max_age_s", seconds(self.max_age_s)),
            ("dispatch.offer_again_s", seconds(self.offer_again_s)),
            ("dispatch.check_s", seconds(self.check_s)),
            ("dispatch.speed_kmh", self.speed_kmh),
        ])?;
        let ModeThresholds { batch_from, single_below, min_orders_per_km2 } =
            self.mode_thresholds();
        let ranges = [
            ("batch_from", batch_from, 0.0, MAX_AMOUNT),
            ("single_below", single_below, 0.0, batch_from),
            ("min_orders_per_km2", min_orders_per_km2, 0.0, MAX_AMOUNT),
            ("round_s", seconds(self.round_s), 0.01, 20.0),
            ("budget_s", seconds(self.budget_s), 0.001, 20.0),
            ("osrm_s", seconds(self.osrm_s), 0.001, 30.0),
            ("lease_s", seconds(self.lease_s), 0.1, 3600.0),
            ("radius_m", self.radius_m, 1.0, 100_000.0),
            ("candidates", self.candidates.into(), 1.0, 100.0),
            ("offer_s", seconds(self.offer_s), 0.001, 3600.0),
            ("thin_offers", self.thin_offers.into(), 1.0, MAX_CANDIDATES as f64),
            ("max_bundle", self.max_bundle.into(), 1.0, MAX_BUNDLE as f64),
            ("bundle_m", self.bundle_m, 0.0, MAX_AMOUNT),
            ("bundle_degrees", self.bundle_degrees, 0.0, 180.0),
            ("pickup_s", seconds(self.pickup_s), 0.0, 3600.0),
            ("dropoff_s", seconds(self.dropoff_s), 0.0, 3600.0),
            ("osrm_snap_m", self.osrm_snap_m, 0.0, MAX_AMOUNT),
            ("osrm_max_places", self.osrm_max_places.into(), 3.0, 1000.0),
        ];
        within("dispatch", &ranges)?;
        if self.vehicles.len() >= MAX_VEHICLES || self.courier_tags.len() > MAX_COURIER_TAGS {
            return Err("dispatch has at most 4 vehicles, and at most 16 courier_tags".to_owned());
        }
        for speed_kmh in self.vehicles.iter().filter_map(|vehicle| vehicle.speed_kmh) {
            above_zero(&[("dispatch.vehicles.speed_kmh", speed_kmh)])?;
        }
        let urls = self.vehicles.iter().map(|vehicle| &vehicle.osrm_url).chain([&self.osrm_url]);
        if urls.flatten().any(|url| !is_http_url(url)) {
            return Err("dispatch.osrm_url is not an http or https URL".to_owned());
        }
        Ok(())
    }
}
