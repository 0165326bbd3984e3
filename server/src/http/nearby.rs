//! `GET /v1/nearby`, whose query is flatter than the operation.

use hexrank_protocol::{Condition, Filter, Id, Millis, Nearby, Position, Request, Status};
use serde::Deserialize;
use utoipa::ToSchema;

use super::endpoint::parse_query;
use super::problem::Problem;

/// Finds the nearest matching couriers by great-circle distance, ties by id.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NearbyQuery {
    lat: f64,
    lng: f64,
    radius_m: f64,
    /// The most couriers to return. The default is 10.
    limit: Option<u32>,
    /// The statuses that match, between commas, or `any`. The default is `available`.
    status: Option<String>,
    /// The tags that a courier must all have, between commas.
    tags: Option<String>,
    /// The tags of which a courier must have at least one, between commas.
    any_tags: Option<String>,
    /// The tags that a courier must not have, between commas.
    not_tags: Option<String>,
    /// A condition on an attribute, such as `seats>=4`. It may be repeated, and all must hold.
    #[serde(default, rename = "where")]
    #[schema(value_type = Vec<String>)]
    conditions: Vec<Condition>,
    /// The greatest age that a courier's position may have.
    max_age_s: Option<Millis>,
    /// If true, only couriers who stand in a queue match; if false, only those who do not.
    queued: Option<bool>,
    /// If true, only couriers who could be offered one more job now match.
    with_room: Option<bool>,
}

fn list<T: std::str::FromStr<Err: std::fmt::Display>>(
    name: &str,
    text: Option<&str>,
) -> Result<Vec<T>, Problem> {
    let items = text.unwrap_or_default().split_terminator(',').map(str::parse);
    items.collect::<Result<_, _>>().map_err(|error| Problem::invalid(format!("{name}: {error}")))
}

pub fn request(query: &str) -> Result<Request, Problem> {
    let query: NearbyQuery = parse_query(query)?;
    let status = match query.status.as_deref() {
        Some("any") => Status::ALL.to_vec(),
        named => list("status", named)?,
    };
    let filter = Filter::builder()
        .status(status)
        .tags(list::<Id>("tags", query.tags.as_deref())?)
        .any_tags(list::<Id>("any_tags", query.any_tags.as_deref())?)
        .not_tags(list::<Id>("not_tags", query.not_tags.as_deref())?)
        .conditions(query.conditions)
        .maybe_max_age(query.max_age_s)
        .maybe_queued(query.queued)
        .maybe_with_room(query.with_room)
        .build();
    let nearby =
        Nearby::builder().position(Position::new(query.lat, query.lng)).radius_m(query.radius_m);
    Ok(nearby.maybe_limit(query.limit).filter(filter).build().into())
}
