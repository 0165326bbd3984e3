//! `POST /v1/pickup-areas`.

use axum::extract::{Extension, Request};
use axum::response::Response;
use hexrank_engine::Role;
use hexrank_protocol::{AreasLoaded, Id, PutAreas};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ApiContext;
use super::endpoint::{MAX_BULK_LEN, output, parse_query, with_key};
use super::problem::Problem;
use crate::input::{AreaOptions, read_areas};

/// Creates or replaces the areas of a GeoJSON document, all or none.
#[derive(ToSchema)]
#[schema(value_type = Object)]
#[allow(dead_code, reason = "it documents the body")]
pub struct GeoJson(serde_json::Value);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LoadOptions {
    /// The property to take ids from first.
    id_property: Option<String>,
    /// Whether to load the sound features even if others are not.
    skip_invalid: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct LoadReport {
    #[serde(flatten)]
    loaded: AreasLoaded,
    /// The ids of the loaded areas, in the order of the features.
    area_ids: Vec<Id>,
    /// What is wrong with each feature that was left out.
    skipped: Vec<String>,
}

pub async fn post(
    Extension(context): Extension<ApiContext>,
    request: Request,
) -> Result<Response, Problem> {
    context.scope.permit(Role::Admin)?;
    let (parts, body) = request.into_parts();
    let LoadOptions { id_property, skip_invalid } =
        parse_query(parts.uri.query().unwrap_or_default())?;
    let body = context.read_body(&parts, body, MAX_BULK_LEN).await?;
    let options = AreaOptions { id_property, file_stem: None };
    let _parsing = context.shared.parsing_areas.lock().await;
    let file = tokio::task::block_in_place(|| read_areas(&body[..], &options));
    let file = file.map_err(|error| Problem::malformed(format!("the body: {error}")))?;
    if let Some(first) = file.invalid.first().filter(|_| skip_invalid != Some(true)) {
        return Err(Problem::invalid(format!(
            "{first} (nothing was loaded; invalid features: {})",
            file.invalid.len()
        )));
    }
    let area_ids = file.areas.iter().map(|area| area.area_id.clone()).collect();
    let command = with_key(PutAreas::builder().areas(file.areas).build().into(), &parts)?;
    let loaded = output(context.call(command).await)?;
    Ok(context.respond(&LoadReport {
        loaded,
        area_ids,
        skipped: file.invalid.iter().map(ToString::to_string).collect(),
    }))
}
