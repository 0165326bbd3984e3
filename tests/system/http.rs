use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use hexrank_client::Timestamp;
use serde_json::{Value, json};

use crate::{Served, example};

impl Served {
    /// Makes an HTTP request, and returns the status, the content type and the body.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> (u16, String, String) {
        let agent: ureq::Agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let start = ureq::http::Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.http));
        let request =
            headers.iter().fold(start, |request, (name, value)| request.header(*name, *value));
        let mut response = agent.run(request.body(body).unwrap()).unwrap();
        let content_type = response.headers()["content-type"].to_str().unwrap().to_owned();
        (response.status().as_u16(), content_type, response.body_mut().read_to_string().unwrap())
    }

    pub fn send(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let (status, content_type, text) = self.request(method, path, &[], &body.to_string());
        let reply = serde_json::from_str(&text).unwrap_or(Value::String(text));
        if status != 200 {
            assert_eq!(
                (content_type.as_str(), &reply["status"]),
                ("application/problem+json", &json!(status))
            );
        }
        (status, reply)
    }

    pub fn get(&self, path: &str) -> (u16, Value) {
        self.send("GET", path, json!({}))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        let (status, reply) = self.send("POST", path, body);
        assert_eq!(status, 200, "{reply}");
        reply
    }

    pub fn metric(&self, name: &str) -> f64 {
        let (_, _, text) = self.request("GET", "/metrics", &[], "");
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
            .unwrap()
            .parse()
            .unwrap()
    }

    /// Starts a server with `ana` and then `b/é` in the queue of `airport`.
    fn with_queue() -> Self {
        let server = Self::start();
        let areas =
            serde_json::from_str(&std::fs::read_to_string(example("areas.geojson")).unwrap())
                .unwrap();
        assert_eq!(
            server.post("/v1/pickup-areas", areas)["area_ids"],
            json!(["airport", "station"])
        );
        let now = Timestamp::now().unix_ms();
        let pings = [("ana", 5000), ("ana", 0), ("b/é", 5000), ("b/é", 0)]
            .map(|(courier, age)| json!({ "driver_id": courier, "event_ts": now - age, "lat": 37.616, "lng": -122.386, "tags": ["van"] }));
        assert_eq!(
            server.post("/v1/pings", json!(pings)),
            json!({ "results": vec![json!({ "result": "applied" }); 4] })
        );
        server
    }
}

#[test]
fn a_ride_goes_from_the_queue_to_completion() {
    let server = Served::with_queue();
    let queue = server.get("/v1/pickup-areas/airport/queue?limit=1").1;
    assert_eq!(
        (
            &queue["queue_length"],
            &queue["couriers"][0]["courier_id"],
            &queue["couriers"][0]["position"]
        ),
        (&json!(2), &json!("ana"), &json!(1))
    );
    let nearby = server.get("/v1/nearby?lat=37.617&lng=-122.386&radius_m=500&limit=5&tags=van").1;
    assert_eq!(nearby["couriers"][1]["distance_m"].as_f64().unwrap().round(), 111.0);

    assert_eq!(server.send("PUT", "/v1/counters/bays", json!({ "limit": 2 })).1["used"], 0);
    let token =
        server.post("/v1/leases/zone/acquire", json!({ "holder": "d1", "ttl_s": 60 }))["token"]
            .clone();
    let terms = json!({ "jobs": ["ride"], "exclude": ["ana"], "capacity": { "bays": 1 }, "lease": { "name": "zone", "token": token } });
    let reserved = server.post("/v1/pickup-areas/airport/reserve-next", terms);
    assert_eq!(
        server.post(&format!("/v1/offers/{}/accept", reserved["offer_id"]), json!({}))["state"],
        "accepted"
    );
    let courier = server.get("/v1/couriers/b%2F%C3%A9").1;
    assert_eq!((&courier["status"], &courier["jobs"]), (&json!("assigned"), &json!(["ride"])));
    assert_eq!(
        server.get("/v1/nearby?lat=37.616&lng=-122.386&radius_m=5&status=assigned,offered").1["couriers"]
            [0]["courier_id"],
        "b/é"
    );
    assert_eq!(server.get("/v1/counters/bays").1["used"], 1);
    assert_eq!(server.request("POST", "/v1/jobs/ride/complete", &[], "").0, 200);
    assert_eq!(server.get("/v1/jobs/ride").1["state"], "completed");
    assert_eq!(server.get("/v1/counters?limit=1").1["items"][0]["used"], 0);
    assert_eq!(
        (
            server.metric("hexrank_queued_couriers"),
            server.metric("hexrank_pings_total{result=\"applied\"}")
        ),
        (1.0, 4.0)
    );
}

#[test]
fn each_ping_of_a_batch_gets_its_own_result() {
    let server = Served::start();
    let now = Timestamp::now();
    let pings = json!([
        { "courier_id": "a", "event_ts": now, "lat": 95.5, "lng": -191.3 },
        { "courier_id": "", "event_ts": now },
        { "courier_id": "a" },
        7,
        { "courier_id": "a", "event_ts": 4_000_000_000u32 },
        { "courier_id": "a", "event_ts": 1000, "lat": 1, "lng": 2 },
        { "courier_id": "a", "event_ts": 999 },
    ]);
    let results = server.post("/v1/pings", pings)["results"].as_array().unwrap().clone();
    let told: Vec<&str> = results
        .iter()
        .map(|result| result.get("cause").unwrap_or(&result["result"]).as_str().unwrap())
        .collect();
    assert_eq!(
        told,
        ["off_globe", "bad_id", "malformed", "malformed", "in_future", "applied", "stale"]
    );
    assert_eq!(
        (&results[2]["detail"], &results[5]["late"]),
        (&json!("event_ts is missing"), &json!(true))
    );
}

#[test]
fn errors_are_problems_that_name_the_cause() {
    let server = Served::with_queue();
    server.send("PUT", "/v1/counters/c", json!({ "limit": 1 }));
    let unclosed = json!({ "type": "Polygon", "coordinates": [[[-180, 0], [180, 0], [180, 1]]] });
    for (method, path, body, status, cause) in [
        ("GET", "/v1/nowhere", json!({}), 404, "no such route"),
        ("DELETE", "/v1/pings", json!({}), 405, "method"),
        ("GET", "/v1/couriers/nobody", json!({}), 404, "no courier \"nobody\""),
        ("POST", "/v1/offers/x/accept", json!({}), 404, "no offer"),
        ("GET", "/v1/nearby?lat=1&lng=2", json!({}), 422, "radius_m"),
        ("GET", "/v1/nearby?lat=91&lng=2&radius_m=5", json!({}), 422, "lat must be"),
        ("GET", "/v1/nearby?lat=1&lng=2&radius_m=NaN", json!({}), 422, "radius_m"),
        (
            "GET",
            "/v1/nearby?lat=1&lng=2&radius_m=5&status=free",
            json!({}),
            422,
            "status: unknown variant",
        ),
        ("GET", "/v1/pickup-areas/airport/queue?limit=-1", json!({}), 422, "limit"),
        (
            "POST",
            "/v1/offers",
            json!({ "courier_id": "ana", "expected_verison": 9 }),
            422,
            "unknown field `expected_verison`",
        ),
        ("POST", "/v1/offers", json!({ "courier_id": "ana", "ttl_s": -1 }), 422, "ttl_s"),
        (
            "POST",
            "/v1/offers/nearest",
            json!({ "lat": 0, "lng": 0, "radius_m": 9, "jobs": ["j"], "ttl_s": 5 }),
            409,
            "nobody within 9 m",
        ),
        ("POST", "/v1/pings", json!({}), 400, "an array of pings"),
        ("POST", "/v1/pings", json!(vec![0; 1_000_001]), 413, "over the limit"),
        ("POST", "/v1/offers", json!([]), 400, "cannot read the body"),
        ("POST", "/v1/offers?ttl_s=1", json!({ "courier_id": "ana" }), 400, "not in the query"),
        (
            "POST",
            "/v1/couriers/ana/status",
            json!({ "status": "offline", "expected_version": 9 }),
            409,
            "has version 1, not 9",
        ),
        ("PUT", "/v1/holds/h", json!({ "amounts": { "c": 2 } }), 409, "has 1 left"),
        (
            "PUT",
            "/v1/holds/h",
            json!({ "hold_id": "other", "amounts": { "c": 1 } }),
            422,
            "differs from the path",
        ),
        ("POST", "/v1/pickup-areas/station/reserve-next", json!({}), 409, "nobody"),
        ("POST", "/v1/pickup-areas", unclosed, 422, "feature 1: ring 1: it is not closed"),
        (
            "POST",
            "/v1/couriers/ana/block",
            json!({ "author": "x", "reason": "y".repeat(2000) }),
            413,
            "reason",
        ),
    ] {
        let (answered, problem) = server.send(method, path, body);
        assert!(
            answered == status && problem["detail"].as_str().unwrap().contains(cause),
            "{path}: {problem}"
        );
    }
    let conflict = server
        .send(
            "POST",
            "/v1/couriers/ana/status",
            json!({ "status": "offline", "expected_version": 9 }),
        )
        .1;
    assert_eq!(
        (&conflict["code"], &conflict["current"]["version"]),
        (&json!("version_mismatch"), &json!(1))
    );
}

#[test]
fn an_idempotency_key_gets_the_first_outcome() {
    let server = Served::with_queue();
    let reserve = |key, body| {
        server.request(
            "POST",
            "/v1/pickup-areas/airport/reserve-next",
            &[("Idempotency-Key", key)],
            body,
        )
    };
    let first = reserve("k", r#"{"jobs":["j"],"ttl_s":60}"#);
    assert_eq!((first.0, reserve("k", r#"{ "ttl_s": 60.0, "jobs": ["j"] }"#)), (200, first));
    assert_eq!((reserve("k", "{}").0, reserve("another", "{}").0), (422, 200));
}

#[test]
fn a_get_whose_body_comes_late_receives_the_whole_of_a_long_reply() {
    let server = Served::start();
    let mut stream = TcpStream::connect(&server.http).unwrap();
    let head = "GET /openapi.json HTTP/1.1\r\nConnection: close\r\nContent-Length: 2\r\n\r\n";
    stream.write_all(head.as_bytes()).unwrap();
    std::thread::sleep(Duration::from_millis(200));
    stream.write_all(b"{}").unwrap();
    let reply = std::io::read_to_string(stream).unwrap();
    assert!(reply.ends_with(&server.request("GET", "/openapi.json", &[], "").2));
}

#[test]
fn every_route_of_the_openapi_document_is_served_and_in_the_manual() {
    let server = Served::start();
    let (document, manual) =
        (server.get("/openapi.json").1, include_str!("../../docs/reference/http.md"));
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() > 40);
    for (path, operations) in paths {
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            // The unknown field keeps a stream from opening.
            let target = format!("{}?unknown=1", path.replace("{id}", "1").replace("{name}", "1"));
            let (status, reply) = server.send(&method, &target, json!({}));
            assert!(
                status < 500 && status != 405 && !reply.to_string().contains("no such route"),
                "{method} {path}"
            );
            assert!(
                manual.contains(&format!("`{method} {path}")),
                "{method} {path} is not in docs/reference/http.md"
            );
        }
    }
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(
            document.pointer(reference.split('"').next().unwrap()).is_some(),
            "{reference:.60}"
        );
    }
}

#[test]
fn each_refusal_is_counted_once_wherever_it_is_made() {
    let server = Served::start();
    assert_eq!(server.send("PUT", "/v1/counters/c", json!({ "limit": "many" })).0, 422);
    assert_eq!(server.get("/v1/nearby?lat=91&lng=0&radius_m=5").0, 422);
    assert_eq!([server.get("/v1/offers/1").0, server.get("/v1/nothing").0], [404; 2]);
    let count = |code| server.metric(&format!("hexrank_refusals_total{{code={code:?}}}"));
    assert_eq!(["invalid", "not_found"].map(count), [2.0; 2]);
}

#[cfg(target_os = "linux")]
#[test]
fn geojson_is_read_within_five_times_its_size() {
    const LEN: usize = 24 << 20;
    let list =
        |item: &str| format!("[{}{item}]", format!("{item},").repeat(LEN / (item.len() + 1)));
    let point = r#""type":"Feature","geometry":{"type":"Point","coordinates":[1,2]}"#;
    for (body, status) in [
        (format!(r#"{{"type":"Polygon","coordinates":[{}]}}"#, list("[0,0]")), 413),
        (format!(r#"{{"type":"FeatureCollection","features":{}}}"#, list("0")), 413),
        (
            format!(r#"{{{point},"properties":{{"radius_m":5,"notes":{}}}}}"#, list(r#"{"a":1}"#)),
            200,
        ),
        (
            format!(r#"{{{point},"properties":{{"radius_m":5,"required_tags":{}}}}}"#, list("0")),
            413,
        ),
        (format!(r#"{{"type":"Point","coordinates":{}}}"#, list("0")), 422),
    ] {
        let server = Served::start();
        let before_kb = server.memory_kb("VmHWM");
        let (answered, _, reply) = server.request("POST", "/v1/pickup-areas", &[], &body);
        let grown = (server.memory_kb("VmHWM") - before_kb) << 10;
        println!("{} times, for {body:.80}", grown as f64 / LEN as f64);
        assert!(answered == status && grown < 5 * LEN as u64, "{grown} bytes; {reply}");
    }
}

#[test]
fn each_operation_has_its_latency_whichever_thread_answers_it() {
    let server = Served::with_queue();
    server.get("/v1/nearby?lat=37.616&lng=-122.386&radius_m=100");
    server.get("/v1/pickup-areas");
    for operation in ["ping", "put_areas", "nearby", "list_areas"] {
        let part = |name| {
            server.metric(&format!("hexrank_request_seconds_{name}{{operation=\"{operation}\"}}"))
        };
        assert!(part("count") >= 1.0 && part("sum") > 0.0, "{operation}");
    }
    let of_load = |bound| {
        server.metric(&format!(
            "hexrank_request_seconds_bucket{{le=\"{bound}\",operation=\"put_areas\"}}"
        ))
    };
    assert_eq!([of_load("0.000004"), of_load("+Inf")], [0.0, 1.0]);
}

#[test]
fn a_load_in_parts_is_checked_whole_and_then_takes_several_commands() {
    let lot = |number: u32, radius_m: i32| {
        let geometry = json!({ "type": "Point", "coordinates": [f64::from(number) / 100.0, 1] });
        json!({ "type": "Feature", "id": number, "properties": { "radius_m": radius_m }, "geometry": geometry })
    };
    let lots = |last_radius_m| {
        let features = Vec::from_iter(
            (0..6000).map(|number| lot(number, 5)).chain([lot(6000, last_radius_m)]),
        );
        json!({ "type": "FeatureCollection", "features": features })
    };
    let (server, path) = (Served::start(), "/v1/pickup-areas?in_parts=true");
    assert_eq!((server.send("POST", path, lots(-1)).0, server.metric("hexrank_areas")), (422, 0.0));
    assert_eq!(server.post(path, lots(5))["created"], 6001);
    assert_eq!(server.metric("hexrank_commands_total"), 3.0);

    let file = server.folder.path().join("lots.geojson");
    std::fs::write(&file, lots(6).to_string()).unwrap();
    let loaded = server.json(&format!("areas load --in-parts {}", file.display()));
    assert_eq!([&loaded["unchanged"], &loaded["replaced"]], [6000, 1]);
    assert_eq!(server.metric("hexrank_commands_total"), 6.0);
}
