//! Road times from OSRM's table service.
//!
//! OSRM moves each point to the nearest road, however far that is, and times only the way between
//! the moved points. So the moves are added as straight legs, and a point that was moved too far
//! gets no road times at all.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::stream::{self, StreamExt, TryStreamExt};
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;

use super::SiteMap;
use crate::config::DispatchSettings;
use crate::dispatch::planner::{Site, Situation, TravelTimes};
use crate::error::{Failure, Result};
use crate::support::failure_log::FailureLog;

const MAX_CONCURRENT_REQUESTS: usize = 8;
/// OSRM is left alone for this long after a failure, so that a slow server does not hold up every
/// round.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub struct Osrm {
    http_client: reqwest::Client,
    failure_count: Counter,
    off_map_count: Counter,
    failed_at: Option<Instant>,
    failures: FailureLog,
}

/// What one request asks for.
struct Block {
    vehicle: usize,
    sources: Vec<Site>,
    destinations: Vec<Site>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DurationTable {
    code: String,
    /// The times in seconds, by source and then destination. A null means that there is no route.
    durations: Vec<Vec<Option<f32>>>,
    sources: Vec<Waypoint>,
    destinations: Vec<Waypoint>,
}

#[derive(Deserialize)]
struct Waypoint {
    #[serde(rename = "distance")]
    moved_m: f64,
}

fn failed(cause: impl std::fmt::Display) -> Failure {
    Failure::unavailable("OSRM", cause)
}

impl Osrm {
    pub fn new(
        http_client: reqwest::Client,
        failure_count: Counter,
        off_map_count: Counter,
    ) -> Self {
        Self {
            http_client,
            failure_count,
            off_map_count,
            failed_at: None,
            failures: FailureLog::default(),
        }
    }

    /// Adds road times to the map. It adds all of its tables or none, since a mix would favour the
    /// straight-line estimates.
    pub async fn add_roads(
        &mut self,
        settings: &DispatchSettings,
        map: &mut SiteMap,
        situation: &Situation,
    ) {
        let by_road =
            (0..map.vehicles.len()).filter(|at| map.vehicles[*at].vehicle.osrm_url.is_some());
        let (by_road, max_places) = (Vec::from_iter(by_road), settings.osrm_max_places as usize);
        if by_road.is_empty() || self.failed_at.is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE)
        {
            return;
        }
        let blocks = Vec::from_iter(
            by_road.iter().flat_map(|vehicle| blocks(situation, *vehicle, max_places)),
        );
        let tables =
            Vec::from_iter(blocks.iter().map(|block| fetch(&self.http_client, map, block)));
        let tables = stream::iter(tables).buffered(MAX_CONCURRENT_REQUESTS).try_collect::<Vec<_>>();
        let tables = tokio::time::timeout(settings.osrm_s.into(), tables).await;
        let tables = tables.unwrap_or_else(|_| Err(failed("it took too long")));
        let Some(tables) = self.failures.note("get road times", tables) else {
            self.failure_count.inc();
            self.failed_at = Some(Instant::now());
            return;
        };
        for (block, table) in blocks.iter().zip(&tables) {
            add_table(map, block, table, settings.osrm_snap_m);
        }
        let off_map: usize = map.vehicles.iter().map(|times| times.off_map.len()).sum();
        self.off_map_count.inc_by(off_map as u64);
        self.failure_count.inc_by((off_map > 0).into());
        // An accepted order must be delivered, so a door that OSRM has no route to falls back on
        // the straight line.
        for vehicle in by_road {
            for order in &situation.orders {
                if map.minutes(vehicle, order.pickup, order.dropoff).is_infinite() {
                    map.set_road(vehicle, order.pickup, order.dropoff, f32::NAN);
                }
            }
        }
    }
}

fn add_table(map: &mut SiteMap, block: &Block, table: &DurationTable, max_move_m: f64) {
    let times = &mut map.vehicles[block.vehicle];
    let mut leg_minutes = |sites: &[Site], waypoints: &[Waypoint]| {
        Vec::from_iter(sites.iter().zip(waypoints).map(|(site, Waypoint { moved_m })| {
            let is_off_map = *moved_m > max_move_m;
            times.off_map.extend(is_off_map.then_some(*site));
            (*site, (!is_off_map).then_some((moved_m * times.minutes_per_metre) as f32))
        }))
    };
    let first_legs = leg_minutes(&block.sources, &table.sources);
    let last_legs = leg_minutes(&block.destinations, &table.destinations);
    for ((from, first_leg), row) in first_legs.iter().zip(&table.durations) {
        for ((to, last_leg), seconds) in last_legs.iter().zip(row) {
            if let (Some(first_leg), Some(last_leg)) = (first_leg, last_leg)
                && from != to
            {
                let road = seconds.map_or(f32::INFINITY, |seconds| seconds / 60.0);
                map.set_road(block.vehicle, *from, *to, first_leg + road + last_leg);
            }
        }
    }
}

/// Splits the times that are needed into requests. OSRM limits the product of a request's sources
/// and destinations to the square of `max_places`.
fn blocks(
    Situation { orders, couriers, .. }: &Situation,
    vehicle: usize,
    max_places: usize,
) -> Vec<Block> {
    let pickups = BTreeSet::from_iter(orders.iter().map(|order| order.pickup));
    let own_couriers = couriers.iter().filter(|courier| courier.vehicle == vehicle);
    let others =
        orders.iter().map(|order| order.dropoff).chain(own_couriers.map(|courier| courier.site));
    let [anywhere, pickups] = [&pickups | &others.collect(), pickups].map(Vec::from_iter);
    let mut blocks = Vec::new();
    for to in pickups.chunks(max_places) {
        let block =
            |from: &[Site]| Block { vehicle, sources: from.to_vec(), destinations: to.to_vec() };
        blocks.extend(anywhere.chunks(max_places).map(block));
    }
    // Doors are paired only within groups sorted by restaurant. All pairs would grow with the
    // square of the orders, and most bundles are from one restaurant. A group has up to twice as
    // many sources as destinations.
    let mut trips = Vec::from_iter(orders.iter().map(|order| (order.pickup, order.dropoff)));
    trips.sort_unstable();
    for trips in trips.chunks((max_places * max_places / 2).isqrt()) {
        let (pickups, doors): (BTreeSet<_>, BTreeSet<_>) = trips.iter().copied().unzip();
        blocks.push(Block {
            vehicle,
            sources: Vec::from_iter(&pickups | &doors),
            destinations: Vec::from_iter(doors),
        });
    }
    blocks
}

async fn fetch(
    http_client: &reqwest::Client,
    map: &SiteMap,
    block: &Block,
) -> Result<DurationTable> {
    fn list(items: impl Iterator<Item = impl ToString>) -> String {
        Vec::from_iter(items.map(|item| item.to_string())).join(";")
    }
    let Block { vehicle, sources: from, destinations: to } = block;
    let url = map.vehicles[*vehicle].vehicle.osrm_url.as_deref().unwrap_or_default();
    let places = from.iter().chain(to).map(|site| map.places[*site]);
    // OSRM reads no meaning into the profile's name: a server has the one that its map was made with.
    let request = http_client.get(format!(
        "{}/table/v1/driving/{}?sources={}&destinations={}",
        url.trim_end_matches('/'),
        list(places.map(|place| format!("{:.6},{:.6}", place.lng, place.lat))),
        list(0..from.len()),
        list(from.len()..from.len() + to.len()),
    ));
    // The URL is kept out of the error, since it holds customers' addresses.
    let body = async { request.send().await?.bytes().await };
    let body = body.await.map_err(|error| failed(format!("{:?}", error.without_url())))?;
    let table: DurationTable = serde_json::from_slice(&body).map_err(failed)?;
    let is_valid = |row: &Vec<Option<f32>>| {
        row.len() == to.len() && row.iter().flatten().all(|seconds| *seconds >= 0.0)
    };
    let lengths = [table.durations.len(), table.sources.len(), table.destinations.len()];
    match &*table.code {
        "Ok" if lengths == [from.len(), from.len(), to.len()]
            && table.durations.iter().all(is_valid) =>
        {
            Ok(table)
        }
        "Ok" => Err(failed("its table is not the one asked for")),
        _ => Err(failed(table.code)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::synthetic::SyntheticZone;

    #[test]
    fn requests_fill_the_limit_on_sources_times_destinations_and_never_pass_it() {
        let situation = SyntheticZone::new(1000, 1000, 5000.0, 1).situation;
        for max_places in [3, 10, 100] {
            let blocks = blocks(&situation, 0, max_places);
            let sizes = blocks.iter().map(|block| block.sources.len() * block.destinations.len());
            assert_eq!(sizes.max(), Some(max_places * max_places));
        }
    }
}
