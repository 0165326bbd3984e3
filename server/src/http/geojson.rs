//! `POST /v1/pickup-areas` and `POST /v1/fences`.

use std::path::Path;

use axum::extract::{Extension, Request};
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::FutureExt;
use hexrank_engine::Role;
use hexrank_protocol::{
    AreasLoaded, AreasTried, Code, FencesLoaded, Id, Loss, PutAreas, PutFences, Refusal, TryAreas,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ApiContext;
use super::endpoint::{MAX_BULK_LEN, output, parse_query, with_key};
use super::problem::Problem;
use crate::input::{AreaOptions, InputError, load_in_parts, read_areas, read_fences};
use crate::limits::MAX_REQUEST_LEN;

/// A body of up to this length is read on the spot, since a dispatcher posts a fence for each trip.
const SMALL_LEN: usize = 16 << 10;

/// Creates or replaces the areas or the fences of a GeoJSON document, all or none.
#[derive(ToSchema)]
#[schema(value_type = Object)]
#[allow(dead_code, reason = "it documents the body")]
pub struct GeoJson(serde_json::Value);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LoadOptions {
    /// The property to take ids from first.
    id_property: Option<String>,
    /// The name of the file. A feature without an id is named by it, less its extension, and by the feature's number.
    file_name: Option<String>,
    /// Whether to load the sound features even if others are not.
    skip_invalid: Option<bool>,
    /// Whether only to say what a load of areas would do. Fences cannot be tried.
    dry_run: Option<bool>,
    /// Whether to load areas in parts, so that other commands do not wait for a large load. If it is
    /// cut short, some parts are loaded. It takes no idempotency key, and is safe to repeat.
    in_parts: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct LoadReport {
    #[serde(flatten)]
    loaded: AreasLoaded,
    /// The ids of the loaded areas, in the order of the features.
    area_ids: Vec<Id>,
    /// What is wrong with each feature that was left out.
    skipped: Vec<String>,
    /// What the author should know: of misspelt properties, of parts that were dropped, and of missing ids.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
    /// In a dry run, who would lose a place.
    #[serde(skip_serializing_if = "Option::is_none")]
    losses: Option<Vec<Loss>>,
}

#[derive(Serialize, ToSchema)]
pub struct FenceLoadReport {
    #[serde(flatten)]
    loaded: FencesLoaded,
    /// The ids of the loaded fences, in the order of the features.
    fence_ids: Vec<Id>,
    /// What is wrong with each feature that was left out.
    skipped: Vec<String>,
    /// What the author should know: of misspelt properties, of parts that were dropped, and of missing ids.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

/// A request whose body has been read.
struct Load<T> {
    parts: Parts,
    is_dry_run: bool,
    is_in_parts: bool,
    sound: Vec<T>,
    /// What is wrong with the features that the caller has allowed to be skipped.
    skipped: Vec<String>,
    warnings: Vec<String>,
}

pub async fn post_areas(
    Extension(context): Extension<ApiContext>,
    request: Request,
) -> Result<Response, Problem> {
    context.scope.permit(Role::Admin)?;
    let read = |body: &[u8], options: &_| {
        read_areas(body, options).map(|file| (file.areas, file.invalid, file.warnings))
    };
    let Load { parts, is_dry_run, is_in_parts, sound: areas, skipped, warnings } =
        read_body(&context, request, read).await?;
    let area_ids = areas.iter().map(|area| area.area_id.clone()).collect();
    let (loaded, losses) = if is_dry_run {
        let tried: AreasTried =
            output(context.call(TryAreas::builder().areas(areas).build().into()).await)?;
        (tried.loaded, Some(tried.losses))
    } else if is_in_parts {
        if parts.headers.contains_key("idempotency-key") {
            return Err(Problem::invalid("in_parts takes no Idempotency-Key; nothing was loaded"));
        }
        let put = |part: PutAreas| context.call(part.into()).map(output);
        (load_in_parts(areas, put).await?, None)
    } else {
        let command = with_key(PutAreas::builder().areas(areas).build().into(), &parts)?;
        (output(context.call(command).await)?, None)
    };
    Ok(context.respond(&LoadReport { loaded, area_ids, skipped, warnings, losses }))
}

pub async fn post_fences(
    Extension(context): Extension<ApiContext>,
    request: Request,
) -> Result<Response, Problem> {
    context.scope.permit(Role::Dispatch)?;
    let read = |body: &[u8], options: &_| {
        read_fences(body, options).map(|file| (file.fences, file.invalid, file.warnings))
    };
    let Load { parts, is_dry_run, is_in_parts, sound: fences, skipped, warnings } =
        read_body(&context, request, read).await?;
    if is_dry_run || is_in_parts {
        return Err(Problem::invalid(
            "dry_run and in_parts are only for areas; nothing was loaded",
        ));
    }
    let fence_ids = fences.iter().map(|fence| fence.fence_id.clone()).collect();
    let command = with_key(PutFences::builder().fences(fences).build().into(), &parts)?;
    let loaded = output(context.call(command).await)?;
    Ok(context.respond(&FenceLoadReport { loaded, fence_ids, skipped, warnings }))
}

/// `read` returns the sound features, what is wrong with the others, and warnings.
async fn read_body<T>(
    context: &ApiContext,
    request: Request,
    read: impl Fn(&[u8], &AreaOptions) -> Result<(Vec<T>, Vec<InputError>, Vec<String>), InputError>,
) -> Result<Load<T>, Problem> {
    let (parts, body) = request.into_parts();
    let LoadOptions { id_property, file_name, skip_invalid, dry_run, in_parts } =
        parse_query(parts.uri.query().unwrap_or_default())?;
    let max_len =
        if context.scope.grant.rights.has(Role::Admin) { MAX_BULK_LEN } else { MAX_REQUEST_LEN };
    let body = context.read_body(&parts, body, max_len).await?;
    let file_stem = file_name
        .and_then(|name| Some(Path::new(&name).file_stem()?.to_string_lossy().into_owned()));
    let read = || read(&body, &AreaOptions { id_property, file_stem, input_len: body.len() });
    let file = if body.len() <= SMALL_LEN {
        read()
    } else {
        let _parsing = context.shared.parsing_geojson.lock().await;
        tokio::task::block_in_place(read)
    };
    let problem =
        |error: &InputError, detail, otherwise: fn(String) -> Problem| match error.is_too_large() {
            true => Refusal::new(Code::TooLarge, detail).into(),
            false => otherwise(detail),
        };
    let (sound, invalid, warnings) =
        file.map_err(|error| problem(&error, format!("the body: {error}"), Problem::malformed))?;
    if let Some(first) = invalid.first().filter(|_| skip_invalid != Some(true)) {
        let detail = format!("{first} (nothing was loaded; invalid features: {})", invalid.len());
        return Err(problem(first, detail, Problem::invalid));
    }
    let skipped = invalid.iter().map(ToString::to_string).collect();
    Ok(Load {
        parts,
        is_dry_run: dry_run == Some(true),
        is_in_parts: in_parts == Some(true),
        sound,
        skipped,
        warnings,
    })
}
