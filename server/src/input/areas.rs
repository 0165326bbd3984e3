//! Pickup areas from GeoJSON.

use std::io::Read;

use hexrank_protocol::{Area, Policy};

use super::features::{Feature, Features, read_features};
use super::geometry::served_outline;
use super::properties::{as_text, optional_id, policy_properties, property, read_policy};
use super::{AreaOptions, InputError};
use crate::validation;

/// What a GeoJSON file holds.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AreaFile {
    /// The features that are sound areas.
    pub areas: Vec<Area>,
    /// What is wrong with each feature that is not a sound area.
    pub invalid: Vec<InputError>,
    /// The properties that were ignored, and whose names are nearly those of known ones.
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

fn area(Feature { id, outline, properties, serves }: Feature<'_>) -> Result<Area, InputError> {
    let area = Area::builder()
        .area_id(id)
        .maybe_name(property(&properties, "name").and_then(as_text))
        .maybe_city_id(optional_id(&properties, "city_id").map_err(InputError::new)?)
        .policy(read_policy(&properties).map_err(InputError::new)?)
        .outline(outline)
        .maybe_serves(
            serves.map(served_outline).transpose().map_err(|error| error.at("property serves"))?,
        )
        .build();
    validation::check_area(&area).map_err(InputError::of_refusal)?;
    Ok(area)
}
