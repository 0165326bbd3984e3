use hexrank_protocol::{Millis, Outline, Policy};
use serde_json::{Value, json};

use crate::input::{AreaFile, AreaOptions, read_areas, set_policy};

fn square(properties: Value) -> Value {
    let ring = json!([[1, 1, 30], [2, 1, 30], [2, 2, 30], [1, 2, 30], [1, 1, 30]]);
    json!({ "type": "Feature", "properties": properties, "geometry": { "type": "Polygon", "coordinates": [ring] } })
}

fn collection(features: &[Value]) -> String {
    json!({ "type": "FeatureCollection", "features": features }).to_string()
}

#[test]
fn an_areas_id_comes_from_the_first_place_that_has_one() {
    let mut with_own = square(json!({ "area_id": "unused", "zone": null }));
    with_own["id"] = json!("way/7");
    let features = [
        square(json!({ "zone": 12.0, "id": "unused" })),
        with_own,
        square(json!({ "area_id": "a", "id": "unused" })),
        square(json!({ "id": 4 })),
        square(json!(null)),
    ];
    let options = AreaOptions {
        id_property: Some("zone".into()),
        file_stem: Some("lots".into()),
        input_len: 0,
    };
    let file = read_areas(collection(&features).as_bytes(), &options).unwrap();
    assert_eq!(
        file.areas.into_iter().map(|area| area.area_id).collect::<Vec<_>>(),
        ["12", "way/7", "a", "4", "lots-5"]
    );

    let misspelt = AreaOptions { id_property: Some("Zone".into()), ..AreaOptions::default() };
    assert_eq!(
        read_areas(collection(&features).as_bytes(), &misspelt).unwrap_err().to_string(),
        "no feature has the property \"Zone\""
    );
}

#[test]
fn properties_are_read_as_editors_write_them() {
    let properties = json!({ "NAME": "Rank", "city_id": 7, "DWELL_S": "2.5", "priority": 3.0, "rejoin_s": null, "status": "", "STATUS": "Open", "radius_m": "50" });
    let feature = json!({ "type": "Feature", "properties": properties, "geometry": { "type": "Point", "coordinates": [12.5, 55.7] } });
    let crs = json!({ "type": "name", "properties": { "name": "urn:ogc:def:crs:OGC:1.3:CRS84" } });
    let text = format!(
        "\u{feff}{}\r\n",
        json!({ "type": "FeatureCollection", "crs": crs, "features": [feature] })
    );
    let area = read_areas(text.as_bytes(), &AreaOptions::default()).unwrap().areas.remove(0);
    assert_eq!((area.name.as_deref(), area.city_id), (Some("Rank"), Some(7.into())));
    assert_eq!(area.policy, Policy::builder().dwell(Millis::new(2500)).priority(3).build());
    assert_eq!(area.outline, Outline::Circle { lat: 55.7, lng: 12.5, radius_m: 50.0 });
}

#[test]
fn a_bad_feature_is_named_with_its_cause() {
    let ring = |ring: Value| json!({ "type": "Feature", "id": "x", "geometry": { "type": "Polygon", "coordinates": [ring] } });
    for (feature, expected) in [
        (
            ring(json!([[-180, 0], [180, 0], [180, 1]])),
            "feature 2 (\"x\"): ring 1: it is not closed",
        ),
        (
            ring(json!([[37.6, -122.3], [37.7, -122.3], [37.7, -122.4], [37.6, -122.3]])),
            "latitude and longitude look swapped",
        ),
        (
            ring(json!([
                [554000, 4163000],
                [554100, 4163000],
                [554100, 4163100],
                [554000, 4163000]
            ])),
            "it looks projected",
        ),
        (ring(json!([])), "fewer than three distinct positions"),
        (
            square(json!({ "dwell_s": "soon" })),
            "feature 2: property dwell_s: \"soon\" is not a number",
        ),
        (square(json!({ "heartbeat_s": 0 })), "heartbeat_s must be at least"),
        (square(json!({ "exit_margin_m": -1 })), "exit_margin_m must be from 0"),
        (square(json!({ "status": "closed" })), "property status: unknown variant"),
        (square(json!({ "id": "first" })), "feature 2 (\"first\"): feature 1 has the same id"),
        (
            json!({ "type": "Feature", "geometry": { "type": "Point", "coordinates": [1, 2] } }),
            "needs the property radius_m",
        ),
    ] {
        let file = read_areas(
            collection(&[square(json!({ "id": "first" })), feature]).as_bytes(),
            &AreaOptions::default(),
        )
        .unwrap();
        assert!(
            file.areas.len() == 1 && file.invalid[0].to_string().contains(expected),
            "{:?}",
            file.invalid
        );
    }
}

#[test]
fn a_policy_property_is_set_from_text() {
    let mut policy = Policy::builder().priority(2).build();
    set_policy(&mut policy, "dwell_s", "0.5").unwrap();
    assert!(
        set_policy(&mut policy, "dwell", "1").is_err()
            && set_policy(&mut policy, "heartbeat_s", "0").is_err()
    );
    assert_eq!(policy, Policy::builder().priority(2).dwell(Millis::new(500)).build());
}

fn area_with(properties: Value) -> Result<hexrank_protocol::Area, String> {
    let mut feature = json!({ "type": "Feature", "properties": properties, "geometry": { "type": "Point", "coordinates": [1, 2] } });
    (feature["id"], feature["properties"]["radius_m"]) = ("lot".into(), 50.into());
    let mut file = read_areas(feature.to_string().as_bytes(), &AreaOptions::default()).unwrap();
    file.areas.pop().ok_or_else(|| file.invalid[0].to_string())
}

#[test]
fn fairness_reads_the_same_from_an_editor_with_only_flat_properties() {
    let terminal = json!({ "type": "Feature", "properties": { "radius_m": 90 }, "geometry": { "type": "Point", "coordinates": [3, 4] } });
    let clean = json!({ "on_miss": "tail", "max_length": 9, "required_tags": ["van", "7"], "queue_only": true, "serves": terminal });
    let flat = json!({ "ON_MISS": "Tail ", "max_length": "9.0", "required_tags": "van; 7", "queue_only": 1, "serves": terminal.to_string() });
    let area = area_with(clean).unwrap();
    assert_eq!(area.serves, Some(Outline::Circle { lat: 4.0, lng: 3.0, radius_m: 90.0 }));
    assert_eq!(area_with(json!({ "serves": area.serves })).unwrap().serves, area.serves);
    assert_eq!(area_with(flat), Ok(area));
}

#[test]
fn a_bad_policy_value_is_refused_by_name() {
    let open_ring = json!({ "type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 1]]] });
    for (name, values) in [
        ("on_miss", json!(["front", 2])),
        ("back_places", json!([0, -1, 1.5])),
        ("max_misses", json!([0, "often"])),
        ("max_length", json!([0, 1e12])),
        ("required_tags", json!([[""], true, "x".repeat(65)])),
        ("queue_only", json!(["maybe", 2])),
        ("serves", json!(["terminal 2", 7, { "type": "Point", "coordinates": [1, 2] }, open_ring])),
    ] {
        for value in values.as_array().unwrap() {
            let message = area_with(json!({ name: value })).unwrap_err();
            assert!(message.contains(name), "{value}: {message}");
        }
    }
}

fn read(text: &str) -> AreaFile {
    read_areas(text.as_bytes(), &AreaOptions::default()).unwrap()
}

#[test]
fn parts_without_an_area_are_dropped_with_a_note() {
    let (outer, sliver) =
        (json!([[0, 0], [4, 0], [4, 4], [0, 0]]), json!([[2, 1], [3, 1], [2, 1], [2, 1]]));
    let whole = json!({ "type": "MultiPolygon", "coordinates": [[outer]] });
    let line = json!({ "type": "LineString", "coordinates": sliver });
    for (geometry, note) in [
        (
            json!({ "type": "MultiPolygon", "coordinates": [[outer, sliver, []]] }),
            "a hole that has no area is dropped",
        ),
        (
            json!({ "type": "MultiPolygon", "coordinates": [[sliver], [], [outer]] }),
            "a polygon that has no area is dropped",
        ),
        (
            json!({ "type": "GeometryCollection", "geometries": [line, whole] }),
            "a LineString encloses no area, and is dropped",
        ),
    ] {
        let file = read(&json!({ "type": "Feature", "id": "x", "geometry": geometry }).to_string());
        assert_eq!(json!(file.areas[0].outline), json!(read(&whole.to_string()).areas[0].outline));
        assert_eq!(file.warnings, [format!("feature 1 (\"x\"): {note}")]);
    }
    let polygon = json!({ "type": "Polygon", "coordinates": [outer, sliver] });
    assert_eq!(read(&polygon.to_string()).areas.len(), 1);
}

#[test]
fn what_gis_programs_and_data_frames_export_reads_as_a_clean_file_does() {
    let feature = |properties: &str, geometry: &str| {
        format!(
            r#"{{"type":"Feature","id":"x","properties":{{{properties}}},"geometry":{{{geometry}}}}}"#
        )
    };
    let (properties, point) = (
        r#""radius_m":50.5,"exit_margin_m":9,"required_tags":["van"]"#,
        r#""type":"Point","coordinates":[180,2]"#,
    );
    let clean = feature(properties, point);
    for text in [
        format!("[{clean}]"),
        format!("\x1e{clean}\n"),
        feature(
            r#""RADIUS_M":"50,5","EXIT_MARGI":9.0,"required_t":"(1:van)","dwell_s":NaN,"max_length":"NULL""#,
            point,
        ),
        feature(properties, r#""type":"MultiPoint","coordinates":[[180.00000000000006,2]]"#),
        feature(
            properties,
            &format!(r#"{point},"crs":{{"type":"name","properties":{{"name":"EPSG:4283"}}}}"#),
        ),
    ] {
        assert_eq!(read(&text).areas, read(&clean).areas, "{text}");
    }
    let in_ed50 = feature(
        properties,
        &format!(r#"{point},"crs":{{"type":"EPSG","properties":{{"code":4230}}}}"#),
    );
    assert!(read(&in_ed50).invalid[0].to_string().contains("in the reference system \"4230\""));
    assert!(
        read(&feature(r#""radius_m":"1,500""#, point)).invalid[0]
            .to_string()
            .contains("is ambiguous")
    );
    assert!(
        read(&feature(r#""radius_m":50,"units":"ft""#, point)).warnings[0]
            .contains("\"units\" is ignored")
    );
}

#[test]
fn features_without_ids_are_warned_of_where_their_ids_could_change() {
    let warnings = |count: usize, stem: Option<&str>| {
        let options = AreaOptions { file_stem: stem.map(str::to_owned), ..AreaOptions::default() };
        read_areas(collection(&vec![square(json!({})); count]).as_bytes(), &options)
            .unwrap()
            .warnings
            .concat()
    };
    assert!(
        warnings(2, Some("lots"))
            .starts_with("features without an id (2 of 2) are named by their numbers")
    );
    assert!(warnings(1, None).contains("will add them again"));
}

#[test]
fn another_format_is_told_which_one_is_wanted() {
    let others: [&[u8]; 6] = [
        b"[]",
        b"<?xml version=\"1.0\"?><kml>",
        b"POLYGON((0 0,1 0,1 1,0 0))",
        b"PK\x03\x04\xff",
        br#"{"type":"Topology"}"#,
        br#"{"features":[]}"#,
    ];
    for bytes in others {
        let message = read_areas(bytes, &AreaOptions::default()).unwrap_err().to_string();
        assert!(message.contains("It must be GeoJSON"), "{message}");
    }
}
