//! A table service that can be made to hang, on a map with a lake. `roads.rs` runs the real OSRM.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::Json;
use axum::extract::{Form, Path, State};
use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::shop::HOME;

pub const MAX_PLACES: usize = 4;

#[derive(Clone)]
pub struct FakeOsrm {
    pub settings: String,
    pub requests: Arc<AtomicUsize>,
    /// While this is true, requests wait.
    pub is_stuck: watch::Sender<bool>,
}

impl FakeOsrm {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let settings =
            format!("dispatch.osrm_url = '{url}'\ndispatch.osrm_max_places = {MAX_PLACES}\n");
        let fake = Self { settings, requests: Arc::default(), is_stuck: watch::Sender::new(false) };
        let route = axum::routing::get(table);
        let app = axum::Router::new()
            .route("/table/v1/{profile}/{coordinates}", route)
            .with_state(fake.clone());
        tokio::spawn(async { axum::serve(listener, app).await });
        fake
    }
}

/// Returns the travel time between two points, given in steps north of the deli. There is an island
/// at -1, and the way from farther south goes round the lake.
fn seconds(from: f64, to: f64) -> Option<f64> {
    let is_island = |steps: f64| steps.round() == -1.0;
    let detour = if (from < -0.5) == (to < -0.5) { 0.0 } else { 400.0 };
    (is_island(from) == is_island(to)).then_some((from - to).abs() * 20.0 + detour)
}

async fn table(
    State(fake): State<FakeOsrm>,
    Path((_, coordinates)): Path<(String, String)>,
    Form(options): Form<HashMap<String, String>>,
) -> (StatusCode, Json<Value>) {
    fake.requests.fetch_add(1, SeqCst);
    fake.is_stuck.subscribe().wait_for(|is_stuck| !is_stuck).await.unwrap();
    let refuse = |code| (StatusCode::BAD_REQUEST, Json(json!({ "code": code, "message": "No" })));
    let places = Vec::from_iter(coordinates.split(';').map(|pair| {
        let (lng, lat) = pair.split_once(',').unwrap();
        (lat.parse::<f64>().unwrap(), lng.parse::<f64>().unwrap())
    }));
    let [sources, destinations] = ["sources", "destinations"].map(|name| {
        Vec::from_iter(
            options[name]
                .split(';')
                .map(|at| (places[at.parse::<usize>().unwrap()].0 - HOME.0) * 1000.0),
        )
    });
    if sources.len() * destinations.len() > MAX_PLACES * MAX_PLACES {
        return refuse("TooBig");
    }
    let unmoved = |places: &[f64]| vec![json!({ "distance": 0 }); places.len()];
    let row = |from: &f64| Vec::from_iter(destinations.iter().map(|to| seconds(*from, *to)));
    (
        StatusCode::OK,
        Json(
            json!({ "code": "Ok", "sources": unmoved(&sources), "destinations": unmoved(&destinations), "durations": Vec::from_iter(sources.iter().map(row)) }),
        ),
    )
}
