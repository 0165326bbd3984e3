//! A day of Grubhub's meal delivery benchmark: four tab-separated files, in planar metres and
//! minutes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use hexrank_files::{Field, Kind};
use serde_json::Value;

use crate::config::MAX_BUNDLE;
use crate::dispatch::planner::{Courier, Order, Site, TravelTimes};
use crate::error::Error;
use crate::support::table::{OtherColumns, read_rows};

/// A day may last about ten weeks at most, since it is run a minute at a time.
const MAX_MINUTES: f64 = 100_000.0;
const MAX_METRES: f64 = 1e8;

/// Times count from the start of the day. Restaurants are the first sites.
pub struct BenchmarkDay {
    pub plane: Plane,
    pub pickup_minutes: f64,
    pub dropoff_minutes: f64,
    pub restaurants: Vec<String>,
    /// The orders are sorted by their time of placement.
    pub orders: Vec<(String, Order)>,
    pub couriers: Vec<(String, Courier)>,
}

pub struct Plane {
    metres_per_minute: f64,
    points: Vec<(f64, f64)>,
}

impl TravelTimes for Plane {
    #[inline]
    fn minutes(&self, _vehicle: usize, from: Site, to: Site) -> f64 {
        (self.metres(from, to) / self.metres_per_minute).ceil()
    }

    #[inline]
    fn metres(&self, from: Site, to: Site) -> f64 {
        let ((x, y), (u, v)) = (self.points[from], self.points[to]);
        ((x - u) * (x - u) + (y - v) * (y - v)).sqrt()
    }
}

impl Plane {
    fn add(&mut self, row: &Value) -> Result<Site, String> {
        let metres = |name| number(row, name, -MAX_METRES, MAX_METRES);
        self.points.push((metres("x")?, metres("y")?));
        Ok(self.points.len() - 1)
    }
}

impl BenchmarkDay {
    /// Returns the area of the smallest upright rectangle around the restaurants, and at least 1.
    pub fn area_km2(&self) -> f64 {
        let points = &self.plane.points[..self.restaurants.len()];
        let side_km = |axis: fn(&(f64, f64)) -> f64| {
            let along = || points.iter().map(axis);
            (along().reduce(f64::max).unwrap_or(0.0) - along().reduce(f64::min).unwrap_or(0.0))
                / 1000.0
        };
        (side_km(|point| point.0) * side_km(|point| point.1)).max(1.0)
    }

    pub fn read(folder: &Path) -> Result<Self, Error> {
        let file = folder.join("instance_parameters.txt");
        let fields = [
            "meters_per_minute",
            "pickup_service_minutes",
            "dropoff_service_minutes",
            "maximum_click_to_door",
        ]
        .map(number_field);
        let parameters = read_rows(&file, &fields, OtherColumns::Ignore, |row, _| {
            let row = &row;
            Ok([
                number(row, "meters_per_minute", 1.0, MAX_METRES)?,
                minutes(row, "pickup_service_minutes")?,
                minutes(row, "dropoff_service_minutes")?,
                minutes(row, "maximum_click_to_door")?,
            ])
        })?;
        let [[metres_per_minute, pickup_minutes, dropoff_minutes, promise]] = parameters[..] else {
            return Err(Error::Data(format!("{}: it must have one row", file.display())));
        };
        let mut plane = Plane { metres_per_minute, points: Vec::new() };

        let restaurants = read_named(folder, "restaurant", &[], |row| plane.add(row))?;
        let sites: HashMap<&str, Site> =
            restaurants.iter().map(|(name, site)| (&**name, *site)).collect();
        let fields = [
            Field::required("restaurant", Kind::Name),
            number_field("placement_time"),
            number_field("ready_time"),
        ];
        let mut orders = read_named(folder, "order", &fields, |row| {
            let (restaurant, placed_at) =
                (row["restaurant"].as_str().unwrap_or_default(), minutes(row, "placement_time")?);
            Ok(Order {
                pickup: *sites
                    .get(restaurant)
                    .ok_or_else(|| format!("there is no restaurant {restaurant:?}"))?,
                dropoff: plane.add(row)?,
                ready_at: minutes(row, "ready_time")?,
                promised_at: placed_at + promise,
                waiting_since: placed_at,
                cancelled_at: f64::INFINITY,
                excluded_couriers: BTreeSet::new(),
            })
        })?;
        orders.sort_by(|(_, a), (_, b)| a.waiting_since.total_cmp(&b.waiting_since));
        let couriers =
            read_named(folder, "courier", &["on_time", "off_time"].map(number_field), |row| {
                let (free_at, shift_end) = (minutes(row, "on_time")?, minutes(row, "off_time")?);
                Ok(Courier {
                    site: plane.add(row)?,
                    free_at,
                    shift_end,
                    capacity: MAX_BUNDLE,
                    vehicle: 0,
                    load: Vec::new(),
                })
            })?;
        let restaurants = restaurants.into_iter().map(|(name, _)| name).collect();
        Ok(Self { plane, pickup_minutes, dropoff_minutes, restaurants, orders, couriers })
    }
}

fn minutes(row: &Value, column: &str) -> Result<f64, String> {
    number(row, column, 0.0, MAX_MINUTES)
}

fn number_field(name: &'static str) -> Field {
    Field::required(name, Kind::Number)
}

fn number(row: &Value, column: &str, least: f64, most: f64) -> Result<f64, String> {
    let number = row[column].as_f64().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| {
        format!("{column} must be a number from {least} to {most}, not {}", row[column])
    })
}

/// Reads the file of one `kind` of thing. Each must have a unique name of one word, which can stand
/// in a plan.
fn read_named<T>(
    folder: &Path,
    kind: &'static str,
    more_fields: &[Field],
    mut read: impl FnMut(&Value) -> Result<T, String>,
) -> Result<Vec<(String, T)>, Error> {
    let mut names = HashSet::new();
    let fields =
        [&[Field::required(kind, Kind::Name), number_field("x"), number_field("y")], more_fields]
            .concat();
    read_rows(&folder.join(format!("{kind}s.txt")), &fields, OtherColumns::Ignore, |row, _| {
        let name = row[kind].as_str().unwrap_or_default();
        let is_word = !name.is_empty()
            && !name.contains(|letter: char| letter.is_whitespace() || letter.is_control());
        if !is_word || !names.insert(name.to_owned()) {
            return Err(format!("{kind} {name:?} must be one word, and stand once"));
        }
        Ok((name.to_owned(), read(&row)?))
    })
}
