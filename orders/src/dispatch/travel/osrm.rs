//! Road times from OSRM's table service.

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
    failed_at: Option<Instant>,
    failures: FailureLog,
}

#[derive(Deserialize)]
struct DurationTable {
    code: String,
    /// The times in seconds, by source and then destination. A null means that there is no route.
    #[serde(default)]
    durations: Vec<Vec<Option<f32>>>,
}

fn failed(cause: impl std::fmt::Display) -> Failure {
    Failure::unavailable("OSRM", cause)
}

impl Osrm {
    pub fn new(http_client: reqwest::Client, failure_count: Counter) -> Self {
        Self { http_client, failure_count, failed_at: None, failures: FailureLog::default() }
    }

    /// Adds road times to the map, and returns whether it did. It adds all of its tables or none,
    /// since a mix would favour the straight-line estimates.
    pub async fn add_roads(
        &mut self,

        settings: &DispatchSettings,
        map: &mut SiteMap,
        situation: &Situation,
    ) -> bool {
        let is_paused = self.failed_at.is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE);
        let is_wanted = !is_paused && !situation.couriers.is_empty();
        let Some(url) = settings.osrm_url.as_ref().filter(|_| is_wanted) else { return false };
        let blocks = blocks(situation, settings.osrm_max_places as usize);
        let tables = Vec::from_iter(
            blocks.iter().map(|(from, to)| fetch(&self.http_client, url, map, from, to)),
        );
        let tables = stream::iter(tables).buffered(MAX_CONCURRENT_REQUESTS).try_collect::<Vec<_>>();
        let tables = tokio::time::timeout(settings.osrm_s.into(), tables).await;
        let tables = tables.unwrap_or_else(|_| Err(failed("it took too long")));
        let Some(tables) = self.failures.note("get road times", tables) else {
            self.failure_count.inc();
            self.failed_at = Some(Instant::now());
            return false;
        };
        for ((sources, destinations), table) in blocks.iter().zip(tables) {
            for (from, row) in sources.iter().zip(table) {
                for (to, seconds) in destinations.iter().zip(row) {
                    map.set_road(
                        *from,
                        *to,
                        seconds.map_or(f32::INFINITY, |seconds| seconds / 60.0),
                    );
                }
            }
        }
        // An accepted order must be delivered, so a door that OSRM has no route to falls back on
        // the straight line.
        for order in &situation.orders {
            if map.minutes(order.pickup, order.dropoff).is_infinite() {
                map.set_road(order.pickup, order.dropoff, f32::NAN);
            }
        }
        true
    }
}

/// Splits the times that are needed into requests, and returns the sources and destinations of
/// each.
fn blocks(
    Situation { orders, couriers, .. }: &Situation,
    max_places: usize,
) -> Vec<(Vec<Site>, Vec<Site>)> {
    let pickups = BTreeSet::from_iter(orders.iter().map(|order| order.pickup));
    let others =
        orders.iter().map(|order| order.dropoff).chain(couriers.iter().map(|courier| courier.site));
    let [anywhere, pickups] = [&pickups | &others.collect(), pickups].map(Vec::from_iter);
    let mut blocks = Vec::new();
    for to in pickups.chunks(max_places / 2) {
        blocks.extend(
            anywhere.chunks(max_places - to.len()).map(|from| (from.to_vec(), to.to_vec())),
        );
    }
    // Doors are paired only within groups sorted by restaurant. All pairs would grow with the
    // square of the orders, and most bundles are from one restaurant.
    let mut trips = Vec::from_iter(orders.iter().map(|order| (order.pickup, order.dropoff)));
    trips.sort_unstable();
    for trips in trips.chunks(max_places / 3) {
        let (pickups, doors): (BTreeSet<_>, BTreeSet<_>) = trips.iter().copied().unzip();
        blocks.push((Vec::from_iter(&pickups | &doors), Vec::from_iter(doors)));
    }
    blocks
}

async fn fetch(
    http_client: &reqwest::Client,
    url: &str,
    map: &SiteMap,
    from: &[Site],
    to: &[Site],
) -> Result<Vec<Vec<Option<f32>>>> {
    fn list(items: impl Iterator<Item = impl ToString>) -> String {
        Vec::from_iter(items.map(|item| item.to_string())).join(";")
    }
    let places = from.iter().chain(to).map(|site| map.places[*site]);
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
    let DurationTable { code, durations } = serde_json::from_slice(&body).map_err(failed)?;
    let is_valid = |row: &Vec<Option<f32>>| {
        row.len() == to.len() && row.iter().flatten().all(|seconds| *seconds >= 0.0)
    };
    match &*code {
        "Ok" if durations.len() == from.len() && durations.iter().all(is_valid) => Ok(durations),
        "Ok" => Err(failed("its table is not the one asked for")),
        _ => Err(failed(code)),
    }
}
