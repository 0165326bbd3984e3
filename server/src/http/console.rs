//! The web console's files, and the few reads that only it needs. These are no part of the API.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Extension, RawQuery};
use axum::http::header;
use axum::response::Response;
use axum::routing::get;
use hexrank_engine::checks::not_found;
use hexrank_engine::{ListKind, Role};
use hexrank_protocol::{Code, GetArea, Refusal, Token};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ApiContext;
use super::endpoint::parse_query;
use super::problem::Problem;
use crate::geofence::{CompiledArea, Rect};
use crate::sphere::UNITS_PER_DEGREE;

/// Only the console's own script may run. The map's tiles and the order API may be anywhere.
const POLICY: &str = "default-src 'self'; img-src * data:; connect-src *; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// The map draws at most this many areas, and prefers the largest.
const MAX_AREAS_IN_VIEW: usize = 200;
/// A follower waits this long to have all that the leader had when it was asked for an area to edit.
const CATCH_UP_WITHIN: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct View {
    south: f64,
    west: f64,
    north: f64,
    east: f64,
}

/// Serves the console's files without a token. They hold nothing of the state, and a browser sends
/// no token for them.
pub fn files() -> Router {
    hexrank_console::FILES.iter().fold(Router::new(), |router, file| {
        let headers = [
            (header::CONTENT_TYPE, file.media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(file.path, get((headers, file.text)))
    })
}

pub fn data() -> Router {
    Router::new()
        .route("/console/session", get(session))
        .route("/console/areas", get(areas_in_view))
        .route("/console/area", get(area_as_loaded))
}

async fn session(Extension(context): Extension<ApiContext>) -> Result<Response, Problem> {
    let (config, grant) = (&context.node.config, &context.scope.grant);
    grant.rights.require(Role::Read)?;
    // The order API's token is not confined to any fleet.
    let (is_admin, is_server_admin) =
        (grant.rights.has(Role::Admin), context.scope.require_server_admin().is_ok());
    let usable = context.node.fleets.all().into_iter().filter(|fleet| grant.may_use(&fleet.name));
    let contacts =
        context.node.leadership.iter().flat_map(|leadership| leadership.contacts.others());
    let contacts = Vec::from_iter(contacts.map(|(node_id, contact)| {
        json!({ "node_id": node_id, "http": contact.http, "silent_ms": contact.answered_at.elapsed().as_millis() as u64 })
    }));
    Ok(context.respond(&json!({
        "contacts": contacts,
        "records_pings": config.record.folder.is_some(),
        "fleets": Vec::from_iter(usable.map(|fleet| fleet.name.clone())),
        "is_confined": !grant.fleets.is_empty(),
        "version": env!("CARGO_PKG_VERSION"),
        "is_admin": is_admin,
        "node_id": config.cluster.node_id,
        "tiles_url": config.console.tiles_url,
        "tiles_credit": config.console.tiles_credit,
        "orders_url": config.console.orders_url,
        "orders_token": config.console.orders_token.as_ref().filter(|_| is_server_admin).map(Token::expose),
    })))
}

/// Lists the areas in view without their outlines, which may be large. The console sees from the
/// corner and the size when an outline has changed.
async fn areas_in_view(
    Extension(context): Extension<ApiContext>,
    RawQuery(query): RawQuery,
) -> Result<Response, Problem> {
    context.scope.require(Role::Read)?;
    let view: View = parse_query(&query.unwrap_or_default())?;
    let published = &context.scope.fleet.published;
    let (areas, queues) = (published.areas.load_full(), published.queues.pin());
    let mut found =
        Vec::from_iter(areas.all().filter(|area| boxes(area).any(|bounds| bounds.meets(&view))));
    found.sort_unstable_by_key(|area| (Reverse(area.shape.size_m2().to_bits()), &area.id));
    let describe = |area: &&CompiledArea| -> Value {
        json!({
            "area_id": area.id,
            "name": area.definition.name,
            "status": area.rules.status(),
            "queue_length": queues.get(&area.id).map_or(0, |queue| queue.len_of(ListKind::Members)),
            "size_m2": area.shape.size_m2(),
            "corner": boxes(area).next().map(|corner| [corner.south, corner.west]),
        })
    };
    let described = Vec::from_iter(found.iter().take(MAX_AREAS_IN_VIEW).map(describe));
    Ok(context.respond(&json!({ "areas": described, "in_view": found.len() })))
}

/// Returns an area as it was loaded. The API fills in the server's defaults and an operator's
/// pause, which an edit must not write back as the area's own.
async fn area_as_loaded(
    Extension(context): Extension<ApiContext>,
    RawQuery(query): RawQuery,
) -> Result<Response, Problem> {
    context.scope.require(Role::Read)?;
    // Writing back an older area would undo somebody's change.
    let asked_at = Instant::now();
    while context.node.staleness().is_none_or(|staleness| staleness > asked_at.elapsed()) {
        if asked_at.elapsed() > CATCH_UP_WITHIN {
            return Err(Refusal::new(Code::Unavailable, "this node is behind the leader").into());
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let GetArea { area_id, .. } = parse_query(&query.unwrap_or_default())?;
    let areas = context.scope.fleet.published.areas.load_full();
    let area =
        areas.all().find(|area| area.id == area_id).ok_or_else(|| not_found("area", &area_id))?;
    Ok(context.respond(&*area.definition))
}

fn boxes(area: &CompiledArea) -> impl Iterator<Item = View> {
    let degrees = |units: i64| units as f64 / UNITS_PER_DEGREE;
    let parts = area.shape.boxes().into_iter().flat_map(Rect::split_at_antimeridian);
    parts.map(move |rect| View {
        south: degrees(rect.south),
        west: degrees(rect.west),
        north: degrees(rect.north),
        east: degrees(rect.east),
    })
}

impl View {
    fn meets(&self, other: &Self) -> bool {
        (self.south <= other.north && other.south <= self.north)
            && (self.west <= other.east && other.west <= self.east)
    }
}
