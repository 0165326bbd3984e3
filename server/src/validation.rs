//! The checks of a request that need geometry, a table of ids or a cluster's rules. A command's own check stands
//! beside its effect in the engine, and a query's in `router/queries.rs`.

use std::sync::Arc;

use hexrank_engine::Engine;
use hexrank_engine::checks::{CheckContext, invalid};
use hexrank_engine::storage::Format;
use hexrank_protocol::{Area, Geofence, Outline, Refusal};

use crate::error::excerpt;
use crate::geofence::compile_outline;
use crate::limits::MAX_ADDRESS_LEN;
use crate::positions::Roster;
use crate::sphere::Point;

/// Gives the engine's checks what they need from the server.
pub fn check_context(max_jobs_per_offer: u8) -> CheckContext {
    let check_point = |lat, lng| point(lat, lng).map(drop);
    let max_jobs_per_offer = max_jobs_per_offer.into();
    CheckContext { max_jobs_per_offer, check_point, check_outline, check_saved_fleet }
}

fn check_saved_fleet(bytes: &[u8]) -> Result<(), Refusal> {
    let roster = Arc::new(Roster::default());
    let state = roster.load_state(Format::V2, bytes);
    let state = state.map_err(|error| invalid(format!("state is not a saved fleet: {error}")))?;
    let engine = Engine::new(state, roster);
    engine.areas().try_for_each(|area| check_area(&area.definition))?;
    engine.fences().try_for_each(check_fence)
}

pub fn check_fence(fence: &Geofence) -> Result<(), Refusal> {
    hexrank_engine::check_fence(fence, check_outline)
}

pub fn check_area(area: &Area) -> Result<(), Refusal> {
    hexrank_engine::check_area(area, check_outline)
}

fn check_outline(outline: &Outline) -> Result<(), Refusal> {
    compile_outline(outline).map(drop)
}

pub fn point(lat: f64, lng: f64) -> Result<Point, Refusal> {
    Point::new(lat, lng).map_err(|_| {
        invalid("lat must be from -90 to 90, and lng from -180 to 180; are they swapped?")
    })
}

pub fn check_node(node_id: u64, address: &str) -> Result<(), String> {
    let has_port = address.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0)
    });
    let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic() && !b",/".contains(&byte));
    if node_id == 0 {
        Err("node ids count from 1".to_owned())
    } else if !has_port || !is_plain || address.len() > MAX_ADDRESS_LEN {
        Err(format!("a node's address is HOST:PORT, and not {:?}", excerpt(address)))
    } else {
        Ok(())
    }
}
