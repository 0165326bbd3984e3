//! Fences from GeoJSON.

use std::io::Read;

use hexrank_files::Kind;
use hexrank_protocol::{Geofence, Id, Millis};

use super::features::{Feature, Features, read_features};
use super::properties::{name, typed};
use super::{AreaOptions, InputError};
use crate::validation;

/// The fences of a GeoJSON file.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FenceFile {
    /// The features that are sound fences.
    pub fences: Vec<Geofence>,
    /// What is wrong with each feature that is not a sound fence.
    pub invalid: Vec<InputError>,
    /// What the author should know: of misspelt properties, of parts that were dropped, and of missing ids.
    pub warnings: Vec<String>,
}

/// Reads fences from whatever [`read_areas`](super::read_areas) reads areas from.
pub fn read_fences(input: impl Read, options: &AreaOptions) -> Result<FenceFile, InputError> {
    let known =
        ["dwell_s", "exit_margin_m", "tags", "courier_id", "driver_id", "job_id", "ttl_s", "once"];
    let Features { sound, invalid, warnings } =
        read_features(input, options, "fence", &known, checked_fence)?;
    Ok(FenceFile { fences: sound, invalid, warnings })
}

fn checked_fence(feature: Feature<'_>) -> Result<Geofence, InputError> {
    let fence = fence(feature).map_err(InputError::new)?;
    validation::check_fence(&fence).map_err(InputError::of_refusal)?;
    Ok(fence)
}

fn fence(Feature { id, outline, properties, .. }: Feature<'_>) -> Result<Geofence, String> {
    let properties = &properties;
    let optional_id = |name| typed::<Id>(properties, name, Kind::Name);
    let courier_id = optional_id("courier_id")?.or(optional_id("driver_id")?);
    let fence = Geofence::builder()
        .fence_id(id)
        .maybe_name(name(properties))
        .outline(outline)
        .maybe_dwell(typed::<Millis>(properties, "dwell_s", Kind::Number)?)
        .maybe_exit_margin_m(typed(properties, "exit_margin_m", Kind::Number)?)
        .maybe_tags(typed::<Vec<Id>>(properties, "tags", Kind::Names)?)
        .maybe_courier_id(courier_id)
        .maybe_job_id(optional_id("job_id")?)
        .maybe_ttl(typed::<Millis>(properties, "ttl_s", Kind::Number)?)
        .maybe_once(typed(properties, "once", Kind::Flag)?)
        .build();
    // An empty cell usually means no value, but here any passer-by would then use the fence up.
    if fence.once && fence.courier_id.is_none() && properties.contains_key("courier_id") {
        return Err(
            "courier_id is empty; leave it out if the fence is for every courier".to_owned()
        );
    }
    Ok(fence)
}
