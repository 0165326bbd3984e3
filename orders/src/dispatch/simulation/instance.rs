//! A day of Grubhub's meal delivery benchmark: four tab-separated files, in planar metres and minutes.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::Path;

use csv::{ErrorKind, ReaderBuilder, StringRecord, Trim};
use encoding_rs_io::DecodeReaderBytes;

use crate::Error;
use crate::dispatch::planner::{Courier, MAX_BUNDLE, Order, Site, TravelTimes};

/// About ten weeks. The day is run a minute at a time.
const MAX_MINUTES: f64 = 100_000.0;
const MAX_METRES: f64 = 1e8;

/// Times count from the start of the day. Restaurants are the first sites.
pub struct Instance {
    pub plane: Plane,
    pub pickup_minutes: f64,
    pub dropoff_minutes: f64,
    pub restaurants: Vec<String>,
    /// In order of placement.
    pub orders: Vec<(String, Order)>,
    pub couriers: Vec<(String, Courier)>,
}

pub struct Plane {
    metres_per_minute: f64,
    points: Vec<(f64, f64)>,
}

struct Row<'a> {
    header: &'a StringRecord,
    fields: StringRecord,
}

impl TravelTimes for Plane {
    #[inline]
    fn minutes(&self, from: Site, to: Site) -> f64 {
        (self.metres(from, to) / self.metres_per_minute).ceil()
    }

    #[inline]
    fn metres(&self, from: Site, to: Site) -> f64 {
        let ((x, y), (u, v)) = (self.points[from], self.points[to]);
        ((x - u) * (x - u) + (y - v) * (y - v)).sqrt()
    }
}

impl Plane {
    fn add(&mut self, row: &Row<'_>) -> Result<Site, String> {
        let metres = |name| row.number(name, -MAX_METRES, MAX_METRES);
        self.points.push((metres("x")?, metres("y")?));
        Ok(self.points.len() - 1)
    }
}

impl Instance {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let file = folder.join("instance_parameters.txt");
        let parameters = read_rows(&file, |row| {
            Ok([
                row.number("meters_per_minute", 1.0, MAX_METRES)?,
                row.minutes("pickup service minutes")?,
                row.minutes("dropoff service minutes")?,
                row.minutes("maximum click-to-door")?,
            ])
        })?;
        let [[metres_per_minute, pickup_minutes, dropoff_minutes, promise]] = parameters[..] else {
            return Err(Error::Data(format!("{}: it must have one row", file.display())));
        };
        let mut plane = Plane { metres_per_minute, points: Vec::new() };

        let restaurants = read_named(folder, "restaurant", |row| plane.add(row))?;
        let sites: HashMap<&str, Site> =
            restaurants.iter().map(|(name, site)| (&**name, *site)).collect();
        let mut orders = read_named(folder, "order", |row| {
            let (restaurant, placed_at) = (row.text("restaurant")?, row.minutes("placement_time")?);
            Ok(Order {
                pickup: *sites
                    .get(restaurant)
                    .ok_or_else(|| format!("there is no restaurant {restaurant:?}"))?,
                dropoff: plane.add(row)?,
                ready_at: row.minutes("ready_time")?,
                promised_at: placed_at + promise,
                waiting_since: placed_at,
                cancelled_at: f64::INFINITY,
                barred: Vec::new(),
            })
        })?;
        orders.sort_by(|(_, a), (_, b)| a.waiting_since.total_cmp(&b.waiting_since));
        let couriers = read_named(folder, "courier", |row| {
            let (free_at, shift_end) = (row.minutes("on_time")?, row.minutes("off_time")?);
            Ok(Courier {
                site: plane.add(row)?,
                free_at,
                shift_end,
                capacity: MAX_BUNDLE,
                load: Vec::new(),
            })
        })?;
        let restaurants = restaurants.into_iter().map(|(name, _)| name).collect();
        Ok(Self { plane, pickup_minutes, dropoff_minutes, restaurants, orders, couriers })
    }
}

impl Row<'_> {
    fn text(&self, column: &str) -> Result<&str, String> {
        let at = self.header.iter().position(|name| name.eq_ignore_ascii_case(column));
        let at = at.ok_or_else(|| {
            format!("the first line names no column {column:?}; are there tabs between them?")
        })?;
        Ok(&self.fields[at])
    }

    fn number(&self, column: &str, least: f64, most: f64) -> Result<f64, String> {
        let text = self.text(column)?;
        let number = text.parse().ok().filter(|it| (least..=most).contains(it));
        number.ok_or_else(|| {
            format!("{column} must be a number from {least} to {most}, not {text:?}")
        })
    }

    fn minutes(&self, column: &str) -> Result<f64, String> {
        self.number(column, 0.0, MAX_MINUTES)
    }
}

/// The file of some `kind` of thing, each with a name of its own that can stand in a plan.
fn read_named<T>(
    folder: &Path,
    kind: &str,
    mut read: impl FnMut(&Row<'_>) -> Result<T, String>,
) -> Result<Vec<(String, T)>, Error> {
    let mut names = HashSet::new();
    read_rows(&folder.join(format!("{kind}s.txt")), |row| {
        let name = row.text(kind)?;
        let is_word =
            !name.is_empty() && !name.contains(|it: char| it.is_whitespace() || it.is_control());
        if !is_word || !names.insert(name.to_owned()) {
            return Err(format!("{kind} {name:?} must be one word, and stand once"));
        }
        Ok((name.to_owned(), read(row)?))
    })
}

fn read_rows<T>(
    path: &Path,
    mut read: impl FnMut(&Row<'_>) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let failed = |cause: String| Error::Data(format!("{}: {cause}", path.display()));
    let unreadable = |error: csv::Error| match error.kind() {
        ErrorKind::UnequalLengths { pos: Some(at), expected_len, len } => failed(format!(
            "line {}: it has {len} tab-separated fields, and the first line {expected_len}",
            at.line()
        )),
        _ => failed(error.to_string()),
    };
    let text = DecodeReaderBytes::new(File::open(path).map_err(|error| failed(error.to_string()))?);
    let mut reader = ReaderBuilder::new().delimiter(b'\t').trim(Trim::All).from_reader(text);
    let (header, mut rows) = (reader.headers().map_err(unreadable)?.clone(), Vec::new());
    for fields in reader.records() {
        let fields = fields.map_err(unreadable)?;
        let line = fields.position().map_or(0, csv::Position::line);
        if fields.iter().any(|field| !field.is_empty()) {
            rows.push(
                read(&Row { header: &header, fields })
                    .map_err(|cause| failed(format!("line {line}: {cause}")))?,
            );
        }
    }
    Ok(rows)
}
