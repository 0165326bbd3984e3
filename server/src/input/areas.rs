//! Pickup areas from GeoJSON.

use std::io::Read;

use hexrank_protocol::Area;

use super::features::{Feature, read_features};
use super::geometry::served_outline;
use super::properties::{as_text, optional_id, property, read_policy};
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
}

/// Reads a FeatureCollection, a Feature, a bare geometry, or several of these one after another.
pub fn read_areas(input: impl Read, options: &AreaOptions) -> Result<AreaFile, InputError> {
    read_features(input, options, "area", area).map(|(areas, invalid)| AreaFile { areas, invalid })
}

fn area(Feature { id, outline, properties }: Feature) -> Result<Area, String> {
    let serves = property(&properties, "serves").map(served_outline).transpose();
    let area = Area::builder()
        .area_id(id)
        .maybe_name(property(&properties, "name").and_then(as_text))
        .maybe_city_id(optional_id(&properties, "city_id")?)
        .policy(read_policy(&properties)?)
        .outline(outline)
        .maybe_serves(serves.map_err(|cause| format!("property serves: {cause}"))?)
        .build();
    validation::check_area(&area).map_err(|refusal| refusal.message)?;
    Ok(area)
}
