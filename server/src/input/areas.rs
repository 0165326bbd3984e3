//! Pickup areas from GeoJSON.

use std::io::Read;

use hexrank_files::Kind;
use hexrank_protocol::{Area, AreasLoaded, Id, Policy, PutAreas};

use super::features::{Feature, Features, read_features};
use super::geometry::served_outline;
use super::properties::{name, policy_properties, read_policy, typed};
use super::{AreaOptions, InputError};
use crate::geofence::count_vertices;
use crate::validation;

/// A part of a load has about this many vertices, which take the writer some tens of milliseconds.
const PART_VERTICES: usize = 50_000;
/// An area costs the writer as much as this many vertices, besides its own.
const AREA_VERTICES: usize = 20;

/// What a GeoJSON file holds.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AreaFile {
    /// The features that are sound areas.
    pub areas: Vec<Area>,
    /// What is wrong with each feature that is not a sound area.
    pub invalid: Vec<InputError>,
    /// What the author should know: of misspelt properties, of parts that were dropped, and of missing ids.
    pub warnings: Vec<String>,
}

/// Reads a FeatureCollection, a Feature, a bare geometry, or several of these one after another.
pub fn read_areas(input: impl Read, options: &AreaOptions) -> Result<AreaFile, InputError> {
    let of_policy = policy_properties(&Policy::default());
    let known = Vec::from_iter(of_policy.keys().map(String::as_str).chain(["serves", "city_id"]));
    let Features { sound, invalid, warnings } =
        read_features(input, options, "area", &known, area)?;
    Ok(AreaFile { areas: sound, invalid, warnings })
}

fn area(
    Feature { id, outline, properties, serves, notes }: Feature<'_>,
) -> Result<Area, InputError> {
    let area = Area::builder()
        .area_id(id)
        .maybe_name(name(&properties))
        .maybe_city_id(typed::<Id>(&properties, "city_id", Kind::Name).map_err(InputError::new)?)
        .policy(read_policy(&properties).map_err(InputError::new)?)
        .outline(outline)
        .maybe_serves(
            serves
                .map(|serves| served_outline(serves, notes))
                .transpose()
                .map_err(|error| error.at("property serves"))?,
        )
        .build();
    validation::check_area(&area).map_err(InputError::of_refusal)?;
    Ok(area)
}

/// Loads areas with one call of `put` for each part of them, so that other commands are decided in
/// between. It stops at the first failure, and the earlier parts stay loaded.
pub async fn load_in_parts<E, F: Future<Output = Result<AreasLoaded, E>>>(
    areas: Vec<Area>,
    put: impl Fn(PutAreas) -> F,
) -> Result<AreasLoaded, E> {
    let mut total = AreasLoaded::builder().created(0).replaced(0).unchanged(0).build();
    let mut rest = areas.into_iter();
    while rest.len() > 0 {
        let len = first_part_len(rest.as_slice());
        let loaded =
            put(PutAreas::builder().areas(Vec::from_iter(rest.by_ref().take(len))).build()).await?;
        total.created += loaded.created;
        total.replaced += loaded.replaced;
        total.unchanged += loaded.unchanged;
    }
    Ok(total)
}

/// A part is full with the area that brings it to [`PART_VERTICES`].
fn first_part_len(areas: &[Area]) -> usize {
    let mut work = 0;
    let fills_it = |area: &Area| {
        work += AREA_VERTICES
            + area.serves.iter().chain([&area.outline]).map(count_vertices).sum::<usize>();
        work >= PART_VERTICES
    };
    areas.iter().position(fills_it).map_or(areas.len(), |last| last + 1)
}
