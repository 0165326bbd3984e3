use macro_rules_attribute::apply;

use crate::derives::{choice, record, request};
use crate::{Condition, Id, Millis, Outline, Position, Status};

/// Which couriers a search takes. Blocked couriers and expired positions never match.
#[apply(request!)]
#[derive(Default)]
#[serde(default)]
pub struct Filter {
    /// The statuses that match. An empty list means `available`, and with `with_room` also `assigned`.
    #[builder(default, into)]
    pub status: Vec<Status>,
    /// The tags that a courier must all have.
    #[builder(default, into)]
    pub tags: Vec<Id>,
    /// The oldest position that will do.
    #[serde(rename = "max_age_s")]
    pub max_age: Option<Millis>,
    /// Only those who stand in a queue, or only those who do not.
    pub queued: Option<bool>,
    /// Only those who could be offered one more job now.
    #[builder(default)]
    pub with_room: bool,
    /// A courier must have at least one of these tags, if any are given.
    #[codec(tag = 1)]
    #[builder(default, into)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub any_tags: Vec<Id>,
    /// A courier must have none of these tags.
    #[codec(tag = 2)]
    #[builder(default, into)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_tags: Vec<Id>,
    /// Conditions on attributes, such as `seats>=4`, which must all hold. Outside Rust this is `where`.
    #[codec(tag = 3)]
    #[builder(default, into)]
    #[serde(rename = "where", default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub conditions: Vec<Condition>,
}

/// Finds the nearest matching couriers by great-circle distance, ties by id.
///
/// ```
/// use hexrank_protocol::{Filter, Id, Nearby, Position};
///
/// let vans = Nearby::builder()
///     .position(Position::new(37.7879, -122.4074))
///     .radius_m(2000.0)
///     .limit(5)
///     .filter(Filter::builder().tags([Id::new("van")?]).build())
///     .build();
/// # Ok::<(), hexrank_protocol::InvalidId>(())
/// ```
#[apply(request!)]
pub struct Nearby {
    /// Where to measure from.
    pub position: Position,
    /// How far to look.
    pub radius_m: f64,
    /// How many to return at most; 10 if absent.
    pub limit: Option<u32>,
    /// Which couriers count.
    #[builder(default)]
    #[serde(default)]
    pub filter: Filter,
}

/// The answer to [`Nearby`].
#[apply(record!)]
pub struct Nearest {
    /// The couriers, nearest first.
    pub couriers: Vec<NearbyCourier>,
}

/// A courier that [`Nearby`] found.
#[apply(record!)]
pub struct NearbyCourier {
    /// The courier's id.
    pub courier_id: Id,
    /// The latitude, in degrees.
    pub lat: f64,
    /// The longitude, in degrees.
    pub lng: f64,
    /// Great-circle distance from the point asked about.
    pub distance_m: f64,
    /// The status shown.
    pub status: Status,
    /// The version, to pass to an offer or a compare-and-set.
    pub version: u64,
    /// The age of the position.
    pub age_ms: u64,
    /// The direction of travel in degrees, clockwise from north, if the ping gave it.
    #[codec(tag = 1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heading_deg: Option<f64>,
    /// The speed in metres a second, if the ping gave it.
    #[codec(tag = 2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed_mps: Option<f64>,
}

/// A part of the globe.
#[apply(choice!)]
pub enum Region {
    /// An H3 cell, as its hexadecimal index.
    Cell(String) = 0,
    /// A box of latitudes and longitudes.
    Box(Bounds) = 1,
    /// A polygon or a circle.
    Outline(Outline) = 2,
}

/// A box with its edges included. It crosses the antimeridian if `west` is greater than `east`.
#[apply(request!)]
#[derive(Copy)]
pub struct Bounds {
    /// The least latitude.
    pub south: f64,
    /// The western longitude.
    pub west: f64,
    /// The greatest latitude.
    pub north: f64,
    /// The eastern longitude.
    pub east: f64,
}

/// Lists the matching couriers in a region, in order of id.
#[apply(request!)]
pub struct CouriersWithin {
    /// Where to look.
    pub region: Region,
    /// Which couriers count.
    #[builder(default)]
    #[serde(default)]
    pub filter: Filter,
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}

/// A courier that [`CouriersWithin`] found.
#[apply(record!)]
pub struct Located {
    /// The courier's id.
    pub courier_id: Id,
    /// The latitude, in degrees.
    pub lat: f64,
    /// The longitude, in degrees.
    pub lng: f64,
    /// The status shown.
    pub status: Status,
    /// The courier's version.
    pub version: u64,
    /// The age of the position.
    pub age_ms: u64,
    /// The direction of travel in degrees, clockwise from north, if the ping gave it.
    #[codec(tag = 1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heading_deg: Option<f64>,
    /// The speed in metres a second, if the ping gave it.
    #[codec(tag = 2)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed_mps: Option<f64>,
}

/// Counts live, unblocked couriers by H3 cell and status.
#[apply(request!)]
pub struct CountCouriers {
    /// The H3 resolution of the cells, from 0 to 15.
    pub resolution: u8,
    /// Where to count; everywhere if absent.
    pub region: Option<Region>,
    /// Which couriers count. Here, a filter that names no status takes every status.
    #[codec(tag = 1)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,
}

/// The answer to [`CountCouriers`].
#[apply(record!)]
pub struct CellCounts {
    /// A count for each cell and status that has couriers, in order of cell and status.
    pub counts: Vec<CellCount>,
}

/// How many couriers of one status are in one cell.
#[apply(record!)]
pub struct CellCount {
    /// The hexadecimal H3 index.
    pub cell: String,
    /// The status shown.
    pub status: Status,
    /// How many couriers there are.
    pub couriers: u32,
}
