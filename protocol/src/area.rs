use macro_rules_attribute::apply;

use crate::derives::{choice, names, record, request};
use crate::{Id, Millis};

/// A closed line of `[longitude, latitude]` pairs, in GeoJSON's order.
pub type Ring = Vec<[f64; 2]>;

/// A shape on the ground. Edges are straight in longitude and latitude, and count as inside.
#[apply(choice!)]
#[serde(tag = "type")]
pub enum Outline {
    /// Everything within a distance of a point.
    #[serde(rename = "Circle")]
    Circle {
        /// The latitude of the centre.
        lat: f64,
        /// The longitude of the centre.
        lng: f64,
        /// The great-circle radius.
        radius_m: f64,
    } = 0,
    /// One polygon.
    #[serde(rename = "Polygon")]
    Polygon {
        /// The outer ring, then any holes, in either winding.
        #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<Vec<f64>>>))]
        coordinates: Vec<Ring>,
    } = 1,
    /// Several polygons.
    #[serde(rename = "MultiPolygon")]
    MultiPolygon {
        /// The rings of each polygon.
        #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<Vec<Vec<f64>>>>))]
        coordinates: Vec<Vec<Ring>>,
    } = 2,
}

/// Whether an area's queue runs.
#[apply(names!)]
pub enum AreaStatus {
    /// It runs.
    Active = 0,
    /// Nobody joins, expires or is reserved.
    Paused = 1,
}

/// The rules of an area's queue. What is absent follows the server's defaults.
#[apply(request!)]
#[derive(Default)]
pub struct Policy {
    /// Time inside before joining.
    #[serde(rename = "dwell_s")]
    pub dwell: Option<Millis>,
    /// A member this close to the area still counts as in it.
    pub exit_margin_m: Option<f64>,
    /// Time beyond the margin before removal.
    #[serde(rename = "exit_grace_s")]
    pub exit_grace: Option<Millis>,
    /// Silence that removes a member.
    #[serde(rename = "heartbeat_s")]
    pub heartbeat: Option<Millis>,
    /// How long a place lost to silence is kept for its owner.
    #[serde(rename = "rejoin_s")]
    pub rejoin: Option<Millis>,
    /// A vaguer fix is a heartbeat only.
    pub max_accuracy_m: Option<f64>,
    /// The life of a reservation.
    #[serde(rename = "reservation_s")]
    pub reservation: Option<Millis>,
    /// How long a member who declined or let a reservation lapse is passed over.
    #[serde(rename = "cooldown_s")]
    pub cooldown: Option<Millis>,
    /// Where active areas overlap the highest wins, then the smallest, then the lowest id.
    pub priority: Option<i32>,
    /// Whether the queue runs.
    pub status: Option<AreaStatus>,
}

/// A pickup area: a place with a queue.
#[apply(request!)]
pub struct Area {
    /// Its id.
    pub area_id: Id,
    /// Its name for people.
    pub name: Option<String>,
    /// The city to list it under.
    pub city_id: Option<Id>,
    /// The rules of its queue.
    #[builder(default)]
    #[serde(default)]
    pub policy: Policy,
    /// Its shape.
    pub outline: Outline,
}

/// An area in a list.
#[apply(record!)]
pub struct AreaSummary {
    /// Its id.
    pub area_id: Id,
    /// Its name for people.
    pub name: Option<String>,
    /// The city that it is listed under.
    pub city_id: Option<Id>,
    /// Whether its queue runs.
    pub status: AreaStatus,
    /// How many couriers stand in its queue.
    pub queue_length: u32,
    /// The version of its queue.
    pub queue_version: u64,
}

/// Creates or replaces areas, all or none. A replaced area keeps its queue.
#[apply(request!)]
pub struct PutAreas {
    /// The areas, each id once.
    #[builder(into)]
    pub areas: Vec<Area>,
}

/// The answer to [`PutAreas`].
#[apply(record!)]
pub struct AreasLoaded {
    /// Areas that were new.
    pub created: u32,
    /// Areas that changed.
    pub replaced: u32,
    /// Areas that were there already, just so.
    pub unchanged: u32,
}

/// Reads an area, with every default in its policy filled in.
#[apply(request!)]
pub struct GetArea {
    /// The area.
    pub area_id: Id,
}

/// Deletes an area. Its members leave with the reason `area_removed`.
#[apply(request!)]
pub struct DeleteArea {
    /// The area.
    pub area_id: Id,
}

/// Lists areas in order of id.
#[apply(request!)]
#[derive(Default)]
pub struct ListAreas {
    /// Only those of this city.
    pub city_id: Option<Id>,
    /// The `next` of the page before.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}
