//! What the server gives the console. `console/tests/` has the console itself, in a browser.

use hexrank_client::Token;
use hexrank_server::{Config, Server, new_token};
use serde_json::{Value, json};

use crate::{Served, id};

#[test]
fn the_page_is_open_to_all_and_the_order_token_only_to_an_admin() {
    let made =
        ["ingest", "read", "admin"].map(|role| new_token(id(role), vec![role.parse().unwrap()]));
    let folder = tempfile::tempdir().unwrap();
    let mut config = Config::ephemeral(folder.path());
    let grants = String::from_iter(made.iter().map(|(_, grant)| grant.as_str()));
    config.access = Config::from_toml(&grants).unwrap().access;
    config.console.orders_token = Token::new("for-orders").ok();
    let server = Server::start(config).unwrap();
    let [ingest, read, admin] = made.each_ref().map(|(token, _)| token.expose());
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
    let get = |path: &str, token: &str| {
        let request = agent.new_agent().get(format!("http://{}{path}", server.http_address()));
        request.header("authorization", format!("Bearer {token}")).call().unwrap()
    };

    for path in ["/", "/console/main.js", "/console/main.css", "/console/licences.txt"] {
        let file = get(path, "none");
        let policy = file.headers()["content-security-policy"].to_str().unwrap();
        assert!(file.status() == 200 && policy.starts_with("default-src 'self';"), "{path}");
    }
    for path in ["/console/session", "/console/areas", "/console/area"] {
        assert_eq!([get(path, "none").status(), get(path, ingest).status()], [401, 403], "{path}");
    }
    let session = |token| {
        let text = get("/console/session", token).body_mut().read_to_string().unwrap();
        let session: Value = serde_json::from_str(&text).unwrap();
        json!([session["is_admin"], session["orders_token"]])
    };
    assert_eq!(
        [session(read), session(admin)],
        [json!([false, null]), json!([true, "for-orders"])]
    );
}

#[test]
fn a_view_has_the_largest_areas_that_it_meets_on_either_side_of_the_antimeridian() {
    let server = Served::start();
    let circle = |id: String, lng: f64, radius_m: u32| {
        let geometry = json!({ "type": "Point", "coordinates": [lng, 0] });
        json!({ "type": "Feature", "id": id, "geometry": geometry, "properties": { "radius_m": radius_m } })
    };
    let many = (1..=201).map(|number| circle(format!("a{number}"), 10.0, number));
    let features = Vec::from_iter(many.chain([circle("date-line".to_owned(), 180.0, 5000)]));
    let all = json!({ "type": "FeatureCollection", "features": features });
    assert_eq!(server.send("POST", "/v1/pickup-areas", all).0, 200);

    let view = |west: f64, east: f64| {
        let seen =
            server.get(&format!("/console/areas?south=-1&north=1&west={west}&east={east}")).1;
        let areas = seen["areas"].as_array().unwrap();
        json!([seen["in_view"], areas.len(), areas.last().map(|area| &area["area_id"])])
    };
    assert_eq!(view(9.0, 11.0), json!([201, 200, "a2"]));
    assert_eq!(view(11.0, 179.0), json!([0, 0, null]));
    for west in [-180.0, 179.5] {
        assert_eq!(view(west, west + 0.5), json!([1, 1, "date-line"]));
    }
}
