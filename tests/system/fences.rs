//! Fences over HTTP, through crashes, and on to a webhook.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::future::join_all;
use hexrank_client::{
    Client, EventKind, Geofence, Id, ListEvents, Outline, Ping, PutFences, Timestamp,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{Served, id};

/// With this setting nobody leaves a fence for silence, however slow the machine.
pub const PATIENT: &str = "pings.position_ttl_s = 600\n";

/// Each stop of a round trip through the fence, with what the way to it reports.
const ROUND_TRIP: [(f64, &str); 3] = [(0.0, "entered"), (0.01, "exited"), (-0.01, "crossed")];

/// Couriers who drive round trips, so that each of their pings makes one event.
pub struct Traffic(Vec<RefCell<Trips>>);

#[derive(Default)]
struct Trips {
    stops: usize,
    /// The ping that was under way when the server died, which is sent again.
    unanswered: Option<Ping>,
    last_ms: i64,
}

impl Traffic {
    pub async fn start(client: &Client) -> Self {
        let outline = Outline::Circle { lat: 0.0, lng: 1.0, radius_m: 100.0 };
        let fence = Geofence::builder().fence_id(id("gate")).outline(outline).build();
        client.call(PutFences::builder().fences([fence]).build()).await.unwrap();
        Self((0..6).map(|_| RefCell::default()).collect())
    }

    async fn drive_on(client: &Client, courier: usize, trips: &RefCell<Trips>) -> bool {
        let ping = {
            let Trips { stops, unanswered, last_ms } = &mut *trips.borrow_mut();
            *last_ms = Timestamp::now().unix_ms().max(*last_ms + 1);
            let next = Ping::new(courier as u64, Timestamp::from_unix_ms(*last_ms))
                .at(ROUND_TRIP[*stops % 3].0, 1.0);
            unanswered.get_or_insert(next).clone()
        };
        let is_answered = client
            .ping(ping)
            .await
            .is_ok_and(|result| !json!(result).to_string().contains("refused"));
        if is_answered {
            let mut trips = trips.borrow_mut();
            (trips.stops, trips.unanswered) = (trips.stops + 1, None);
        }
        is_answered
    }

    /// Drives until `fault` has ended, which may be in the middle of any ping.
    pub async fn drive_during(&self, client: &Client, fault: impl Future<Output = ()>) {
        let drive = async |(courier, trips)| loop {
            Self::drive_on(client, courier, trips).await;
            tokio::time::sleep(Duration::from_millis(3)).await;
        };
        tokio::select! {
            _ = join_all(self.0.iter().enumerate().map(drive)) => {}
            () = fault => {}
        }
    }

    pub async fn assert_each_stop_was_reported_once(&self, client: &Client) {
        for (courier, trips) in self.0.iter().enumerate() {
            while !Self::drive_on(client, courier, trips).await {}
        }
        let (mut events, list) = (Vec::<hexrank_client::Event>::new(), || {
            ListEvents::builder().kinds([EventKind::Fence]).limit(1000)
        });
        loop {
            let after = events.last().map_or(0, |event| event.seq);
            match client.call(list().after(after).build()).await.unwrap().events {
                more if more.is_empty() => break,
                more => events.extend(more),
            }
        }
        for (courier, trips) in (0..).zip(&self.0) {
            let own = events.iter().filter(|event| event.courier_id == Some(Id::from(courier)));
            let expected =
                ROUND_TRIP.iter().cycle().take(trips.borrow().stops).map(|(_, reason)| *reason);
            assert_eq!(
                Vec::from_iter(own.map(|event| event.reason.to_string())),
                Vec::from_iter(expected)
            );
        }
        assert!(events.len() > 10 * self.0.len());
    }
}

#[tokio::test]
async fn a_crash_neither_loses_nor_repeats_a_fences_event() {
    let mut server = Served::configured(PATIENT);
    let traffic = Traffic::start(&server.client().await).await;
    for round in 0..8 {
        let client = server.client().await;
        let kill = async {
            tokio::time::sleep(Duration::from_millis(100 + 70 * round)).await;
            server.stop(Signal::KILL);
        };
        traffic.drive_during(&client, kill).await;
        server.resume().unwrap();
    }
    traffic.assert_each_stop_was_reported_once(&server.client().await).await;
}

fn circle(fence_id: &str, mut properties: Value) -> Value {
    properties["radius_m"] = 100.into();
    json!({ "type": "Feature", "id": fence_id, "properties": properties, "geometry": { "type": "Point", "coordinates": [20, 10] } })
}

fn ping_in_circle(courier: &str) -> Value {
    json!([{ "courier_id": courier, "event_ts": Timestamp::now(), "lat": 10, "lng": 20, "heading_deg": 90, "speed_mps": 8.5 }])
}

#[test]
fn a_ride_is_dispatched_and_followed_over_http() {
    let mut server = Served::configured(PATIENT);
    for (courier, seats) in [("small", 4), ("large", 6)] {
        server.post("/v1/pings", ping_in_circle(courier));
        let update = json!({ "tags": ["car"], "attributes": { "seats": seats, "vehicle": "car" } });
        assert_eq!(
            server.send("PATCH", &format!("/v1/couriers/{courier}"), update).1["attributes"]["seats"],
            seats
        );
    }
    let filter = "where=seats%3E%3D5&where=vehicle=car&any_tags=car,van&not_tags=new";
    let found =
        server.get(&format!("/v1/nearby?lat=10&lng=20&radius_m=10&{filter}")).1["couriers"].take();
    assert_eq!(
        json!([found[0]["courier_id"], found[0]["heading_deg"], found[1]]),
        json!(["large", 90.0, null])
    );
    assert_eq!(server.get("/v1/nearby?lat=10&lng=20&radius_m=10&where=seats").0, 422);

    let ride = json!({ "lat": 10, "lng": 20, "radius_m": 10, "jobs": ["ride"], "filter": { "where": ["seats>=5"] }, "payload": { "fare": 12 } });
    let offer = format!("/v1/offers/{}", server.post("/v1/offers/nearest", ride)["offer_id"]);
    assert_eq!(server.get(&offer).1["payload"], json!({ "fare": 12 }));
    server.post(&format!("{offer}/accept"), json!({}));
    let arriving =
        circle("arriving", json!({ "courier_id": "large", "job_id": "ride", "ttl_s": "600" }));
    assert_eq!(server.post("/v1/fences", arriving)["created"], 1);
    let (status, problem) =
        server.send("POST", "/v1/fences", circle("wrong", json!({ "dwell_s": "soon" })));
    assert!(status == 422 && problem.to_string().contains("dwell_s"), "{problem}");
    std::thread::sleep(Duration::from_millis(2));
    server.post("/v1/pings", ping_in_circle("large"));

    server.stop(Signal::TERM);
    server.resume().unwrap();
    assert_eq!(server.get("/v1/couriers/small").1["position"]["speed_mps"], 8.5);
    assert_eq!(server.get("/v1/fences/arriving/couriers").1["items"][0]["courier_id"], "large");
    let job = server.post("/v1/jobs/ride/complete", json!({}));
    assert!(
        ["offered_at", "accepted_at", "ended_at"]
            .map(|field| job[field].as_str().unwrap())
            .is_sorted(),
        "{job}"
    );
    assert_eq!(server.get("/v1/fences/arriving").0, 404);
    let history = server.get("/v1/couriers/large/history").1["items"].take();
    let reasons = Vec::from_iter(history.as_array().unwrap().iter().map(|event| &event["reason"]));
    assert_eq!(reasons, ["offered", "accepted", "completed"]);
}

#[test]
fn a_pings_reply_names_the_fields_that_are_not_kept() {
    let mut ping = ping_in_circle("a");
    (ping[0]["rating"], ping[0]["seats"]) = (4.9.into(), 4.into());
    assert_eq!(
        Served::start().post("/v1/pings", ping)["ignored_fields"],
        json!(["rating", "seats"])
    );
}

#[cfg(feature = "orders")]
#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_gets_every_event_signed_and_in_order_though_it_fails_and_the_watcher_is_killed()
{
    use std::sync::{Arc, Mutex};

    use axum::http::{HeaderMap, StatusCode};

    use crate::{eventually, hexrank, orders::signature, text};

    let server = Served::configured(PATIENT);
    let (attempts, taken) = (Arc::new(Mutex::new(0)), Arc::new(Mutex::new(Vec::new())));
    let kept = taken.clone();
    let receive = async move |headers: HeaderMap, body: String| {
        let (header, mut attempts) =
            (headers["hexrank-signature"].to_str().unwrap(), attempts.lock().unwrap());
        assert_eq!(header, signature("ours", header[2..12].parse().unwrap(), &body));
        *attempts += 1;
        if *attempts % 4 == 1 {
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        kept.lock()
            .unwrap()
            .push(serde_json::from_str::<Value>(&body).unwrap()["courier_id"].clone());
        StatusCode::NO_CONTENT
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, cursor) = (
        format!("http://{}/events", listener.local_addr().unwrap()),
        server.folder.path().join("cursor"),
    );
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
    let watch = |secret| {
        let mut command = hexrank();
        command.args(["watch", "--type", "fence", "--after", "0", "--server", &server.listen]);
        command
            .args(["--webhook", &url, "--cursor", text(&cursor)])
            .env("HEXRANK_WEBHOOK_SECRET", secret);
        command
    };
    crate::Ran::from(watch("").output().unwrap()).assert_failed_with("HEXRANK_WEBHOOK_SECRET");

    server.post("/v1/fences", circle("gate", json!({})));
    for couriers in [0..10, 10..20] {
        couriers.clone().for_each(|courier| {
            drop(server.post("/v1/pings", ping_in_circle(&courier.to_string())))
        });
        let (mut watcher, last) = (
            watch("ours").spawn().unwrap(),
            server.get("/v1/event-log").1["event_seq"].to_string(),
        );
        eventually(async || {
            std::fs::read_to_string(&cursor).is_ok_and(|saved| saved.trim() == last)
        })
        .await;
        watcher.kill().and_then(|()| watcher.wait()).unwrap();
        assert_eq!(
            *taken.lock().unwrap(),
            Vec::from_iter((0..couriers.end).map(|courier| json!(courier.to_string())))
        );
    }
}
