use std::io::Cursor;

use hexrank_protocol::{BaseStatus, Id, Millis, Outline, Ping, Policy, Timestamp};
use serde_json::{Value, json};

use super::{AreaOptions, PingReader, read_areas, read_script, set_policy};

type NumberedRow = (u64, Result<Ping, String>);

fn rows(bytes: impl Into<Vec<u8>>, zone: Option<&str>) -> Result<Vec<NumberedRow>, String> {
    let reader =
        PingReader::new(Cursor::new(bytes.into()), zone).map_err(|error| error.to_string())?;
    Ok(reader
        .map(Result::unwrap)
        .map(|row| (row.line, row.ping.map_err(|error| error.to_string())))
        .collect())
}

#[test]
fn a_ping_reads_the_same_however_it_was_saved() {
    let expected = Ping::new(Id::new("zoë").unwrap(), Timestamp::from_unix_ms(1_211_454_000_000))
        .at(37.5, -122.25)
        .status(BaseStatus::OnTrip);
    let plain =
        "courier_id,event_ts,lat,lng,availability_status\nzoë,1211454000,37.5,-122.25,on_trip\n";
    let utf16 = [0xFEFF]
        .into_iter()
        .chain(plain.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<u8>>();
    let texts = [
        plain,
        "\u{feff}Longitude,LATITUDE,Driver ID,Timestamp,Status\r\n\r\n-122.25,37.5,zoë,1211454000000,On Trip\r\n,,,,\r\n",
        "driver_id;lat;lon;note;event_ts;status\n\"zoë\";37,5;-122,25;\"a;\nb\";2008-05-22T04:00:00-07:00;on_trip",
        "id\tcourierId\ttime\tts\ty\tx\tstatus\t\n9\t zoë \t11:00\t2008-05-22 11:00:00 UTC\t37.5\t-122.25\tON_TRIP\n",
        "sep=;\nFleet export\n\ncourier_id;event_ts;lat;lng;status;accuracy_m\nzoë;1211454000;37.5;-122.25;on_trip;NULL\n",
        "\u{feff}\r\n{\"Driver_ID\":\"zoë\",\"timestamp\":1211454000.0,\"lon\":\"-122.25\",\"lat\":37.5,\"status\":\"on_trip\",\"tags\":null,\"speed\":3}\r\n",
    ];
    for bytes in texts.map(|text| text.as_bytes().to_vec()).into_iter().chain([utf16]) {
        let pings: Vec<_> =
            rows(bytes.clone(), None).unwrap().into_iter().map(|(_, ping)| ping).collect();
        assert_eq!(pings, [Ok(expected.clone())], "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn tags_and_numeric_ids_are_read_from_both_formats() {
    let expected = Ping::new(17, Timestamp::from_unix_ms(5000))
        .tags(["van", "cold"].map(|tag| Id::new(tag).unwrap()))
        .accuracy_m(12.5);
    for text in [
        "courier_id,event_ts,tags,accuracy\n17,5,van | cold,12.5",
        r#"{"courier_id":17.0,"event_ts":5,"tags":["van","cold"],"accuracy_m":12.5}"#,
    ] {
        assert_eq!(rows(text, None).unwrap()[0].1, Ok(expected.clone()));
    }
}

#[test]
fn a_bad_row_is_reported_with_its_line_and_the_rest_go_on() {
    for newline in ["\n", "\r\n"] {
        let cases = [
            ("a,1,NaN,2,", "lat is not finite"),
            ("a,1,-122.4,37.7,", "they look swapped"),
            ("a,1,north,2,", "lat \"north\" is not a number"),
            ("a,1,,2,", "lat and lng must come together"),
            ("a,1,37,5,2,5,", "it has 7 fields, and the header has 5"),
            ("a,1,37", "it has 3 fields"),
            (",1,1,2,", "courier_id: an id must be"),
            ("a,,1,2,", "event_ts is missing"),
            ("a,01/02/2024 10:00,1,2,", "a time must be RFC 3339"),
            ("a,1211454000000000,1,2,", "a time must be RFC 3339"),
            ("a,2024-02-01 10:00,1,2,", "it has no offset"),
            ("a,1.21145E+09,1,2,", "a spreadsheet has rounded it"),
            ("a,46083.3333,1,2,", "count of days"),
            ("a,1,1,2,busy", "status \"busy\" is not available, on_trip or offline"),
            ("a,1,1,2,\"offline", "a quote opens here"),
        ];
        let body: String = cases.iter().map(|(row, _)| format!("ok,1,1,2,\n\n{row}\n")).collect();
        let read = rows(
            format!("\ncourier_id,event_ts,lat,lng,status\n{body}").replace('\n', newline),
            None,
        )
        .unwrap();
        assert_eq!(read.len(), 2 * cases.len());
        for (number, (pair, (_, cause))) in (0..).zip(read.chunks(2).zip(cases)) {
            assert_eq!([pair[0].0, pair[1].0], [3 + 3 * number, 5 + 3 * number]);
            assert!(
                pair[0].1.is_ok() && pair[1].1.as_ref().is_err_and(|error| error.contains(cause)),
                "{pair:?}"
            );
        }
    }
}

#[test]
fn a_bad_json_line_is_reported_too() {
    let text = "{\"courier_id\":\"a\",\"event_ts\":1\n\n[1]\n{\"courier_id\":true,\"event_ts\":1}\n{\"courier_id\":\"a\",\"event_ts\":1,\"at\":{\"lat\":1}}";
    let expected = [
        (1, "not one whole JSON object"),
        (3, "must be a JSON object"),
        (4, "must be text or a number"),
        (5, "not in \"at\""),
    ];
    let read = rows(text, None).unwrap();
    assert_eq!(read.len(), expected.len());
    for ((line, ping), (expected_line, cause)) in read.into_iter().zip(expected) {
        assert!(
            line == expected_line && ping.as_ref().is_err_and(|error| error.contains(cause)),
            "{line}: {ping:?}"
        );
    }
}

#[test]
fn a_position_under_another_name_is_not_passed_over() {
    let read = |fields: &str| {
        rows(format!("{{\"driver_id\":1,\"ts\":1,{fields}}}"), None).unwrap().remove(0).1
    };
    for fields in [r#""gps_lat":1,"gps_lng":2"#, r#""position":[1,2]"#, r#""lat":1e999,"lng":2"#] {
        assert!(read(fields).is_err(), "{fields}");
    }
    assert!(read(r#""status":"on_trip","dropoff":{"lat":1,"lng":2}"#).is_ok());
}

#[test]
fn local_times_need_a_zone_and_must_not_be_ambiguous() {
    let text = "courier_id,event_ts\na,2008-05-22 04:00:00\na,2008-11-02 01:30:00";
    let read = rows(text, Some("America/Los_Angeles")).unwrap();
    assert_eq!(read[0].1.as_ref().unwrap().event_ts.unix_ms(), 1_211_454_000_000);
    assert!(read[1].1.as_ref().is_err_and(|cause| cause.contains("the clocks changed")));
}

#[test]
fn an_unclear_header_stops_the_file() {
    for (text, cause) in [
        ("a,1,2,3\nb,1,2,3\n", "found no header"),
        (
            "courier_id,driver_id,event_ts\n",
            "line 1: both \"courier_id\" and \"driver_id\" could be courier_id",
        ),
        ("\ncourier_id,event_ts,lat,east\n", "line 2: the header needs both a lat"),
        ("courier_id,event_ts\ra,1\r", "bare CR"),
        ("[\n{}]", "one JSON array"),
    ] {
        assert!(rows(text, None).is_err_and(|message| message.contains(cause)), "{text}");
    }
}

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
        (square(json!({ "dwell_s": "soon" })), "feature 2: property dwell_s: invalid type"),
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

#[test]
fn a_script_is_sorted_by_time_and_a_bad_line_is_named() {
    let script = "\u{feff}{\"at\":9,\"get_expiry\":{}}\r\n\r\n{\"accept_offer\":{\"offer_id\":1},\"at\":\"8\"}";
    assert_eq!(
        read_script(script.as_bytes()).unwrap().iter().map(|step| step.line).collect::<Vec<_>>(),
        [3, 1]
    );
    for (line, cause) in [
        (r#"{"get_expiry":{}}"#, "it needs a time"),
        (r#"{"at":1}"#, "exactly one field"),
        (r#"{"at":1,"reserve":{}}"#, "no operation \"reserve\""),
        (r#"{"at":1,"reserve_next":{}}"#, "missing field `area_id`"),
        (r#"{"at":1,"get_place":{"courier":"a"}}"#, "unknown field `courier`"),
        ("[", "not one whole JSON object"),
    ] {
        let message = read_script(format!("\n{line}").as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with("line 2: ") && message.contains(cause), "{message}");
    }
}
