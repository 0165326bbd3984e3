use macro_rules_attribute::apply;

use crate::derives::{choice, names, record, request};
use crate::{Id, Millis};

/// A closed line of `[longitude, latitude]` pairs, in GeoJSON's order.
pub type Ring = Vec<[f64; 2]>;

/// A shape on the ground. It is drawn on the flat longitude-latitude map, edges included.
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
    /// The queue runs.
    Active = 0,
    /// Joining, expiry and reservation are suspended.
    Paused = 1,
}

/// What becomes of a member's place after a declined or lapsed reservation.
#[apply(names!)]
pub enum OnMiss {
    /// The member keeps the place.
    Keep = 0,
    /// The member goes back by `back_places`.
    Back = 1,
    /// The member goes behind everybody.
    Tail = 2,
}

/// The rules of an area's queue. What is absent follows the server's defaults.
#[apply(request!)]
#[derive(Default)]
pub struct Policy {
    /// How long a courier must be inside to join.
    #[serde(rename = "dwell_s")]
    pub dwell: Option<Millis>,
    /// How far outside a member may stray without starting to leave.
    pub exit_margin_m: Option<f64>,
    /// How long a member may stay past the margin.
    #[serde(rename = "exit_grace_s")]
    pub exit_grace: Option<Millis>,
    /// How long a member may go without a ping.
    #[serde(rename = "heartbeat_s")]
    pub heartbeat: Option<Millis>,
    /// The time in which an expired member can return to the same place.
    #[serde(rename = "rejoin_s")]
    pub rejoin: Option<Millis>,
    /// A less accurate fix shows that the courier is alive, but not where.
    pub max_accuracy_m: Option<f64>,
    /// The life of a reservation.
    #[serde(rename = "reservation_s")]
    pub reservation: Option<Millis>,
    /// Reserve-next skips a member for this long after a declined or lapsed reservation.
    #[serde(rename = "cooldown_s")]
    pub cooldown: Option<Millis>,
    /// Decides between overlapping areas, higher first. Ties go to the smaller, and then by id.
    pub priority: Option<i32>,
    /// Whether the queue runs.
    pub status: Option<AreaStatus>,
    /// What a declined or lapsed reservation does to the member's place.
    pub on_miss: Option<OnMiss>,
    /// How far a member goes back if `on_miss` is `back`.
    pub back_places: Option<u32>,
    /// A member who declines this many reservations in a row, or lets them lapse, is removed.
    pub max_misses: Option<u32>,
    /// The tags that a member must all have.
    #[builder(into)]
    pub required_tags: Option<Vec<Id>>,
    /// With this many members, later arrivals go on a waitlist.
    pub max_length: Option<u32>,
    /// Offer-nearest reaches members only through the queue, and never by their distance.
    pub queue_only: Option<bool>,
}

/// A pickup area: a place with a queue.
#[apply(request!)]
pub struct Area {
    /// The id of the area.
    pub area_id: Id,
    /// The area's name, as people see it.
    pub name: Option<String>,
    /// The city to list it under.
    pub city_id: Option<Id>,
    /// The rules of its queue.
    #[builder(default)]
    #[serde(default)]
    pub policy: Policy,
    /// The area's shape.
    pub outline: Outline,
    /// Where the pickups are that its queue supplies. Offer-nearest there tries its head first.
    pub serves: Option<Outline>,
}

/// An area in a list.
#[apply(record!)]
pub struct AreaSummary {
    /// The id of the area.
    pub area_id: Id,
    /// The area's name, as people see it.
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
    /// How many areas were new.
    pub created: u32,
    /// How many areas existed and were changed.
    pub replaced: u32,
    /// How many areas existed with exactly this definition.
    pub unchanged: u32,
}

/// Says what a [`PutAreas`] of these areas would do, and changes nothing.
#[apply(request!)]
pub struct TryAreas {
    /// The areas, each id once.
    #[builder(into)]
    pub areas: Vec<Area>,
}

/// The answer to [`TryAreas`].
#[apply(record!)]
pub struct AreasTried {
    /// What the load would answer.
    #[serde(flatten)]
    pub loaded: AreasLoaded,
    /// Who would lose a place, at once or by staying where they are.
    pub losses: Vec<Loss>,
}

/// A place that a load of areas would end.
#[apply(record!)]
pub struct Loss {
    /// The area in whose queue the place is.
    pub area_id: Id,
    /// The courier's id.
    pub courier_id: Id,
    /// The courier's position, which counts on from the queue into its waitlist.
    pub position: u32,
    /// The reason that the departure would have.
    pub reason: crate::Reason,
    /// The area that would take the courier over.
    pub other_area_id: Option<Id>,
}

/// Reads an area, with every default in its policy filled in.
#[apply(request!)]
pub struct GetArea {
    /// The area's id.
    pub area_id: Id,
}

/// Deletes an area. Its members leave with the reason `area_removed`.
#[apply(request!)]
pub struct DeleteArea {
    /// The area's id.
    pub area_id: Id,
}

/// Lists areas in order of id.
#[apply(request!)]
#[derive(Default)]
pub struct ListAreas {
    /// Lists only the areas of this city.
    pub city_id: Option<Id>,
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}

/// Finds the running queues that should supply a pickup.
#[apply(request!)]
pub struct FindQueues {
    /// The latitude of the pickup.
    pub lat: f64,
    /// The longitude of the pickup.
    pub lng: f64,
}

/// The answer to [`FindQueues`].
#[apply(record!)]
pub struct QueuesFound {
    /// The areas that serve the pickup, best first, and then the best of those that contain it.
    pub area_ids: Vec<Id>,
}
