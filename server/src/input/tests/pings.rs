use std::io::Cursor;

use hexrank_protocol::{BaseStatus, Id, Ping, Timestamp};

use crate::input::{PingOptions, PingParser, PingReader};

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
        &plain.replace('\n', "\r"),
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
            ("a,1,37", "it has 3 of the header's 5 fields"),
            (",1,1,2,", "courier_id: an id must be"),
            ("a,,1,2,", "event_ts is missing"),
            ("a,01/02/2024 10:00,1,2,", "the day or the month could come first"),
            ("3.52094E+14,1,1,2,", "courier_id \"3.52094E+14\" has been rounded"),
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
    for fields in [r#""raw_lat":1,"raw_lng":2"#, r#""position":[1,2]"#] {
        assert!(read(fields).is_err(), "{fields}");
    }
    for fields in [r#""lat":1e999,"lng":2"#, r#""lat":NaN,"lng":2"#] {
        assert_eq!(read(fields).unwrap_err(), "lat is not finite");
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
        ("a,1,2,3\nb,1,2,3\n", "none of its first lines is a header"),
        (
            "courier_id,driver_id,event_ts\n",
            "line 1: both \"courier_id\" and \"driver_id\" could be courier_id",
        ),
        ("\ncourier_id,event_ts,lat,east\n", "line 2: the header needs both a lat"),
        ("<?xml version=\"1.0\"?>\n<gpx>", "how to convert GPX"),
        (
            "$GPRMC,123519,A,4807.038,N,01131.000,E",
            "Pings must be CSV with a header, or JSON Lines",
        ),
        (
            "time,lat,lon\n1,2,3",
            "line 1: no column is known as courier_id, among \"time, lat, lon\"",
        ),
        ("[\n{}]", "one JSON array"),
    ] {
        assert!(rows(text, None).is_err_and(|message| message.contains(cause)), "{text}");
    }
}

fn only_ping(text: &str) -> Result<Ping, String> {
    rows(text, Some("Europe/Copenhagen"))?.remove(0).1
}

fn ana() -> Ping {
    Ping::new(Id::new("ana").unwrap(), "2026-03-23T07:00:00Z".parse().unwrap())
}

#[test]
fn a_position_under_one_name_is_taken_and_any_other_shape_there_is_refused() {
    let read = |fields: &str| {
        only_ping(&format!(
            r#"{{"driver_id":"ana","timestamp":1774249200,"status":"available",{fields}}}"#
        ))
    };
    let expected = ana().at(37.6, -122.3).status(BaseStatus::Available);
    for fields in [
        r#""location":{"lat":37.6,"lng":-122.3}"#,
        r#""geometry":{"type":"Point","coordinates":[-122.3,37.6,5]}"#,
        r#""position":3,"Location":{"coords":{"latitude":"37.6","longitude":-122.3}}"#,
        r#""location":"{\"lat\":37.6,\"lon\":-122.3}","position":null"#,
        r#""location":"Terminal 2","lat":37.6,"lng":-122.3"#,
        r#""location.lat":37.6,"location.lng":-122.3"#,
    ] {
        assert_eq!(read(fields), Ok(expected.clone()), "{fields}");
    }
    assert_eq!(
        read(r#""coords":{"lat":37.6,"lng":-122.3,"accuracy":900}"#),
        Ok(expected.accuracy_m(900.0))
    );
    assert_eq!(read(r#""location":null"#), Ok(ana().status(BaseStatus::Available)));
    for shape in [
        "[37.6,-122.3]",
        r#""37.6,-122.3""#,
        r#"{"n":37.6,"e":-122.3}"#,
        r#"{"type":"LineString","coordinates":[[1,2],[3,4]]}"#,
    ] {
        let message = read(&format!(r#""location":{shape}"#)).unwrap_err();
        assert!(message.contains("must be an object with lat and lng"), "{shape}: {message}");
    }
    assert!(
        read(r#""location":{"lat":37.6}"#).is_err()
            && read(r#""location":{"type":"Point","coordinates":[]}"#).is_err()
    );
}

#[test]
fn a_vehicle_or_a_device_is_the_courier_and_not_the_number_of_the_row() {
    let traccar = "id,deviceId,protocol,serverTime,deviceTime,fixTime,valid,latitude,longitude,accuracy\n\
        901,ana,osmand,2026-03-23T07:00:09Z,2026-03-23T07:00:05Z,2026-03-23T07:00:00.000+00:00,true,55.5,12.5,8.0";
    assert_eq!(only_ping(traccar), Ok(ana().at(55.5, 12.5).accuracy_m(8.0)));
    let reader = PingReader::new(traccar.as_bytes(), None).unwrap();
    assert_eq!(
        reader.notes(),
        [
            "line 1: no column is named courier_id, so deviceId is taken for the courier",
            "line 1: these columns are ignored: \"id, protocol, serverTime, deviceTime\"",
        ]
    );
    let lines = rows(
        "{\"id\":1,\"deviceId\":\"ana\",\"ts\":1774249200}\n{\"id\":2,\"ts\":1774249200}",
        None,
    )
    .unwrap();
    assert_eq!(lines, [(1, Ok(ana())), (2, Err("courier_id is missing".to_owned()))]);

    // A program may always have named its couriers in `id`.
    let parser = PingParser::new(None).unwrap();
    for message in [
        r#"{"id":"ana","device_id":"pixel","ts":1774249200}"#,
        r#"{"id":7,"device_id":"ana","ts":1774249200}"#,
    ] {
        assert_eq!(parser.parse(message.as_bytes()), Ok(ana()));
    }
}

#[test]
fn a_column_that_changes_what_another_means_is_heeded() {
    let at = ana().at(-33.5, -70.5);
    for (text, expected) in [
        ("ts,lat,lng,valid\n1774249200,0,0,false", Ok(ana())),
        ("ts,lat,lng,valid\n1774249200,-33.5,-70.5,A", Ok(at.clone())),
        ("ts,lat,N/S,lon,E/W\n1774249200,33.5,S,70.5,W", Ok(at.clone())),
        (
            "ts,lat,lng,accuracy,accuracy_unit\n1774249200,-33.5,-70.5,100,ft",
            Ok(at.accuracy_m(30.48)),
        ),
        ("time,timezone\n2026-03-23 03:00,America/New_York", Ok(ana())),
        ("time,utc_offset\n2026-03-23 12:30,+05:30", Ok(ana())),
        ("Time (UTC)\n2026-03-23 07:00", Ok(ana())),
        ("date,time\n23.03.2026,08:00:00", Ok(ana())),
        ("date,time\n2026-03-23,2026-03-23T07:00:00Z", Ok(ana())),
        (
            "ts,lat,lng,accuracy\n1774249200,\"31,5\",121,1.500",
            Err("accuracy_m \"1.500\" is ambiguous"),
        ),
        ("date,time\n2026-03-23,80000", Err("event_ts \"2026-03-23 80000\"")),
        ("time,tz\n2026-03-23 08:00,60", Err("time_zone \"60\" is neither")),
        ("ts,lat,lng,coord_type\n1774249200,31,121,GCJ02", Err("crs \"GCJ02\" is not WGS 84")),
        ("ts,lat,lng,lat_dir\n1774249200,-31,121,N", Err("does not fit the lat -31")),
        ("ts,lat,lng,valid\n1774249200,31,121,2", Err("valid \"2\" is neither yes nor no")),
    ] {
        let read = only_ping(&format!("driver,{}", text.replace('\n', "\nana,")));
        match expected {
            Ok(ping) => assert_eq!(read, Ok(ping), "{text}"),
            Err(cause) => {
                assert!(read.as_ref().is_err_and(|error| error.contains(cause)), "{text}: {read:?}")
            }
        }
    }
}

#[test]
fn options_name_the_columns_and_the_format_of_the_times() {
    let read = |column: &str| {
        let options = PingOptions {
            time_zone: Some("Europe/Copenhagen".into()),
            time_format: Some("%m/%d/%y %H:%M".into()),
            columns: vec![("courier_id".into(), "Badge".into()), (column.into(), "Seen at".into())],
        };
        let reader = PingReader::with_options(
            &b"driver,badge,Seen At\nAna Lopez,ana,03/23/26 08:00"[..],
            &options,
        );
        reader
            .and_then(|mut reader| reader.next().unwrap()?.ping)
            .map_err(|error| error.to_string())
    };
    assert_eq!(read("event_ts"), Ok(ana()));
    assert!(
        read("when")
            .unwrap_err()
            .starts_with("there is no field \"when\"; the fields are courier_id, event_ts")
    );
    assert!(read("lat").unwrap_err().starts_with("line 1: no column is known as event_ts"));
}
