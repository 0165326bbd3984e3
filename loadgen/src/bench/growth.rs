//! What a ping and a search cost as one thing at a time grows.

use std::io;

use hexrank_client::{Area, Outline};
use serde::Serialize;

use super::driver::{Concurrency, Round};
use super::hexrank::{Hexrank, Wanted};
use super::process::Cores;
use super::target::Target;
use super::workloads::{Guard, Operation, RADIUS_M};
use super::{Bench, FLEET};
use crate::city::{City, Layout};
use crate::map::Point;

/// The results of [`Bench::grow`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Growth {
    /// The measurements, grouped by series and in order of size.
    pub costs: Vec<Cost>,
}

/// The server's processor time for an operation, at one size.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// The name of the quantity that grows, such as `couriers`.
    pub series: &'static str,
    /// The value of that quantity in this measurement.
    pub size: f64,
    /// Microseconds for a ping.
    pub ping_us: f64,
    /// Microseconds for a search for the nearest 10.
    pub nearby_us: f64,
}

#[derive(Clone)]
struct Scenario {
    layout: Layout,
    concurrency: Concurrency,
    radius_m: f64,
    wanted: Wanted,
    /// One area that spans the city, in place of the lots.
    outline: Option<Outline>,
}

const BASELINE: Scenario = Scenario {
    layout: FLEET,
    concurrency: Concurrency::PIPELINED,
    radius_m: RADIUS_M,
    wanted: Wanted::Anybody,
    outline: None,
};

fn scenarios(outlines: &[Outline]) -> Vec<(&'static str, f64, Scenario)> {
    let laid_out = |layout| Scenario { layout, ..BASELINE };
    let fleets = [10_000, 100_000, 1_000_000, 5_000_000].map(|couriers| {
        let scenario =
            Scenario { radius_m: 2.0 * RADIUS_M, ..laid_out(Layout { couriers, ..FLEET }) };
        ("couriers", couriers as f64, scenario)
    });
    // The densities range from a countryside to a stadium that fits in one H3 cell of resolution 8.
    let densities = [500_000.0, 50_000.0, 5000.0, 500.0].map(|side_m| {
        let layout = Layout { couriers: 20_000, areas: 0, side_m, ..FLEET };
        (
            "per_km2",
            20_000.0 * 1e6 / (side_m * side_m),
            Scenario { radius_m: side_m, ..laid_out(layout) },
        )
    });
    let filters = [1, 10, 100].map(|every| {
        let scenario =
            Scenario { wanted: Wanted::TagOfEvery(every), radius_m: 5.0 * RADIUS_M, ..BASELINE };
        ("one_match_in", every as f64, scenario)
    });
    let areas = [10, 1000, 10_000, 100_000]
        .map(|areas| ("areas", areas as f64, laid_out(Layout { areas, ..FLEET })));
    let square = Point::new(0.0, 0.0).polygon(4, 1000.0);
    let intricate = outlines.iter().max_by_key(|outline| vertices(&mut (*outline).clone()).len());
    let outlines = intricate.into_iter().flat_map(|outline| [square.clone(), outline.clone()]).map(
        |mut outline| {
            let layout = Layout { areas: 0, ..FLEET };
            let count = stretch_over_city(&mut outline);
            ("vertices", count as f64, Scenario { outline: Some(outline), ..laid_out(layout) })
        },
    );
    // With many more sending flat out, each waits so long for its turn that the server sheds pings.
    let connections = [1, 50, 500, 2000].map(|connections| {
        (
            "connections",
            connections as f64,
            Scenario { concurrency: Concurrency { connections, in_flight: 8 }, ..BASELINE },
        )
    });
    let first = fleets.into_iter().chain(densities).chain(filters).chain(areas);
    first.chain(outlines).chain(connections).collect()
}

fn vertices(outline: &mut Outline) -> Vec<&mut [f64; 2]> {
    match outline {
        Outline::Polygon { coordinates } => coordinates.iter_mut().flatten().collect(),
        Outline::MultiPolygon { coordinates } => {
            coordinates.iter_mut().flatten().flatten().collect()
        }
        _ => Vec::new(),
    }
}

/// Scales the outline to cover the city, and returns its number of vertices.
fn stretch_over_city(outline: &mut Outline) -> usize {
    let mut vertices = vertices(outline);
    let [from, to] = [0.0, FLEET.side_m].map(|metres| Point::new(metres, metres).position());
    for (axis, from, to) in [(0, from.lng, to.lng), (1, from.lat, to.lat)] {
        let extreme = |pick: fn(f64, f64) -> f64| {
            vertices.iter().map(|vertex| vertex[axis]).fold(f64::NAN, pick)
        };
        let (least, most) = (extreme(f64::min), extreme(f64::max));
        for vertex in &mut vertices {
            vertex[axis] = from + (to - from) * (vertex[axis] - least) / (most - least);
        }
    }
    vertices.len()
}

impl Bench {
    /// Measures hexrank alone, on a new server for each size. The most intricate of `outlines`, if
    /// there are any, makes a series of its own. `progress` is told of each size as it begins.
    pub fn grow(&self, outlines: &[Outline], mut progress: impl FnMut(&str)) -> io::Result<Growth> {
        let mut scenarios = scenarios(outlines);
        let mut names: Vec<&str> = scenarios.iter().map(|(series, ..)| *series).collect();
        names.dedup();
        self.check_names(&names)?;
        scenarios.retain(|(series, ..)| self.wants(series));
        let cores = Cores::take()?;
        let costs = scenarios.into_iter().map(|(series, size, scenario)| {
            progress(&format!("{series} {size}"));
            let [ping_us, nearby_us] = self.measure(cores, scenario)?;
            Ok(Cost { series, size, ping_us, nearby_us })
        });
        Ok(Growth { costs: costs.collect::<io::Result<_>>()? })
    }

    fn measure(&self, cores: Cores, scenario: Scenario) -> io::Result<[f64; 2]> {
        let city = City::new(scenario.layout);
        let mut target = Hexrank::start(&self.program, self.protocol, cores, city)?;
        (target.radius_m, target.wanted) = (scenario.radius_m, scenario.wanted);
        target.populate()?;
        if let Some(outline) = scenario.outline {
            let zone = Area::builder().area_id(crate::id(format_args!("zone")));
            target.put_areas(vec![zone.outline(outline).build()])?;
        }
        target.spot_check()?;

        let mut cost = |operation| {
            let rounds =
                (0..3).map(|_| target.run(operation, scenario.concurrency, self.rounds().1));
            rounds.collect::<io::Result<Vec<_>>>().map(|rounds| Round::cpu_us(&rounds))
        };
        // Searches come first, before the pings have spread the fleet.
        let nearby_us = cost(Operation::Nearby { radius_m: scenario.radius_m })?;
        Ok([cost(Operation::Ping { guard: Guard::Hash, per_call: 1 })?, nearby_us])
    }
}
