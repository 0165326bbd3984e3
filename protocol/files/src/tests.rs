use serde_json::{Value, json};

use super::*;

#[test]
fn a_number_with_one_meaning_is_read_and_any_other_is_refused() {
    for (text, expected) in [
        ("500", 500.0),
        ("500.0", 500.0),
        ("12,5", 12.5),
        ("0,125", 0.125),
        ("1.234", 1.234),
        ("1234,567", 1234.567),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1,234,567", 1_234_567.0),
        ("1.234.567", 1_234_567.0),
        ("1\u{a0}234,5", 1234.5),
        ("1'234", 1234.0),
        ("−3", -3.0),
        ("-1 000", -1000.0),
        ("1e3", 1000.0),
    ] {
        assert_eq!(number(text), Ok(expected), "{text}");
    }
    for text in ["12 34", "1,23,4", "1.2.3", "5 kg", "$5", "5%", "1,2.3", ""] {
        assert_eq!(number(text), Err(NumberError::Malformed), "{text}");
    }
    assert_eq!(
        [number("1,234").err(), count("2.000").err(), count("2,000").err()],
        [Some(NumberError::Ambiguous); 3]
    );
    assert_eq!(
        ["500.0", "500,0", "1,500.00", "1e+05"].map(count),
        [Ok(500), Ok(500), Ok(1500), Ok(100_000)]
    );
    assert_eq!(
        ["2.5", "1.23457E+08"].map(count),
        [Err(NumberError::NotWhole), Err(NumberError::Rounded)]
    );
    assert_eq!(
        ["55,676", "55.676°", "55.676.098"].map(degrees),
        [Ok(55.676), Ok(55.676), Err(NumberError::Malformed)]
    );
    assert_eq!(["97%", "97,0 %", "0,97", "57.3%"].map(share), [0.97, 0.97, 0.97, 0.573].map(Ok));
}

fn moment(text: &str, format: Option<&str>) -> Result<String, String> {
    let zone = time_zone("Europe/Copenhagen").unwrap();
    Ok(time(text, format)?.in_zone(Some(&zone))?.to_string())
}

#[test]
fn a_time_with_one_meaning_is_read_and_any_other_needs_its_format() {
    for text in [
        "1774249200",
        "1774249200000,0",
        "2026-03-23T07:00:00Z",
        "2026-03-23 07:00:00 UTC",
        "2026-03-23 08:00",
        "23.03.2026 08:00:00",
        "23.3.2026, 8:00",
        "2026/03/23 08:00:00",
        "2026/03/23 07:00:00+00",
        "2026-03-23 02:00:00,000 -0500",
        "23/03/2026 08:00",
        "3/23/2026 8:00:00 AM",
        "23-Mar-2026 08:00:00",
        "Mar 23, 2026, 8:00\u{202f}am",
        "2026/3/23 12:30 PM GMT+05:30",
    ] {
        assert_eq!(moment(text, None).as_deref(), Ok("2026-03-23T07:00:00Z"), "{text}");
    }
    assert_eq!(
        moment("03.04.2026 08:00", None),
        moment("03/04/2026 08:00", Some("%d/%m/%Y %H:%M"))
    );
    assert_eq!(
        moment("20260403080000", Some("%Y%m%d%H%M%S")).as_deref(),
        Ok("2026-04-03T06:00:00Z")
    );
    for (text, cause) in [
        ("03/04/2026 08:00", "ambiguous"),
        ("03-04-2026 08:00", "ambiguous"),
        ("23.03.26 08:00", "four digits"),
        ("2026-03-23", "time of day"),
        ("00:00.0", "time of day"),
        ("2026-03-23 08:00 CST", "a time must be"),
        ("202603230800", "spell a date"),
        ("1,77425E+12", "rounded"),
        ("46104,3333", "count of days"),
        ("29.03.2026 02:30", "clocks changed"),
    ] {
        assert!(
            moment(text, None).is_err_and(|error| error.contains(cause)),
            "{text}: {:?}",
            moment(text, None)
        );
    }
    assert!(moment("03/04/2026", Some("%d/%m/%Y")).is_err());
}

#[test]
fn a_time_of_day_is_read_from_either_clock() {
    assert_eq!(
        ["15:00", "15:00:00", "3:00 PM", "3:00:00 pm", "3pm"].map(minute_of_day),
        [Ok(900); 5]
    );
    assert_eq!(
        ["0:00", "12:05 AM", "12:00 PM", "24:00"].map(minute_of_day),
        [0, 5, 720, 1440].map(Ok)
    );
    for text in ["12:00 AM", "0.625", "15", "15:00:30", "15:00 PM", "24:01", "15:00 CET"] {
        assert!(minute_of_day(text).is_err(), "{text}");
    }
}

#[test]
fn what_a_spreadsheet_has_damaged_is_not_a_name_or_a_price() {
    let read = |kind: Kind, value: Value| kind.read(&value);
    for damaged in [
        json!("3.52094E+14"),
        json!("3,52094E+14"),
        json!("#N/A"),
        json!("#####"),
        json!("2-Mar"),
        json!(3.52094e17),
    ] {
        assert!(read(Kind::Name, damaged.clone()).is_err(), "{damaged}");
    }
    for (given, expected) in [
        (json!("17.0"), "17"),
        (json!(17.0), "17"),
        (json!("NA"), "NA"),
        (json!("1e5"), "1e5"),
        (json!("007"), "007"),
    ] {
        assert_eq!(read(Kind::Name, given), Ok(Some(expected.into())));
    }
    assert!(
        read(Kind::MinorUnits, json!("6.00")).is_err() && read(Kind::Count, json!("#N/A")).is_err()
    );
    for empty in ["", "NULL", "n/a", "NaN", "None", "<NA>"] {
        assert_eq!(read(Kind::Count, empty.into()), Ok(None));
    }
}

#[test]
fn a_list_is_read_as_each_program_writes_it() {
    for text in
        [r#"["van","cold"]"#, "['van', 'cold']", "{van,cold}", "(2:van,cold)", "van | cold;"]
    {
        assert_eq!(list(text).unwrap(), ["van", "cold"], "{text}");
    }
    assert!(list(r#"{"van":1}"#).is_err() && list("[1]").is_err());
}

#[test]
fn only_a_bare_nan_is_replaced() {
    assert_eq!(
        replace_bare_nan(r#"[NaN,"NaN","\"NaN\\",NaN]"#, "null"),
        r#"[null,"NaN","\"NaN\\",null]"#
    );
}

fn records(text: &str) -> Result<Vec<(u64, Value)>, String> {
    let layout = Layout::new(&[
        Field::required("sku", Kind::Name),
        Field::required("weight_g", Kind::Count),
        Field::optional("max_length_m", Kind::Number),
    ]);
    let rows =
        Rows::open(std::io::Cursor::new(text.to_owned()), &layout, "Use CSV", &mut Vec::new())?;
    let Rows::Table(mut table) = rows else { panic!("it is no table") };
    let mut records = Vec::new();
    while let Some(line) = table.advance()? {
        records
            .push((line, layout.read(&table.members()?, |name| Err(format!("unknown {name}")))?));
    }
    Ok(records)
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for (text, line) in [
        ("sku,weight_g\n007,400", 2),
        (
            "\u{feff}sep=;\r\nProducts, March;;\r\n\r\nSKU;Weight (g);;\r\n=\"007\";400,0;;\r\n;;;\r\n",
            5,
        ),
        (",sku,weight_g,comment\r0,007,400.0,\r", 2),
        ("fid\tWEIGHT_G\tsku\tmax_length_m\n1\t400\t\"007\"\tNULL\n", 2),
    ] {
        assert_eq!(
            records(text),
            Ok(vec![(line, json!({ "sku": "007", "weight_g": 400 }))]),
            "{text}"
        );
    }
}

#[test]
fn what_is_wrong_with_a_table_is_named() {
    for (text, cause) in [
        (
            "Title\nsku;mass\na;1",
            "line 2: no column is known as weight_g, among \"sku, mass\". Use CSV",
        ),
        (
            "<gpx>\n<trk>",
            "none of its first lines is a header with the columns sku, weight_g. Use CSV",
        ),
        ("sku,SKU,weight_g", "line 1: both \"sku\" and \"SKU\" could be sku"),
        (
            "sku,weight_g,max_length_ft\na,1,2",
            "\"max_length_ft\" is no field; did you mean max_length_m?",
        ),
        ("sku,weight_g,unit\na,1,kg", "unknown unit"),
        ("sku,weight_g\na", "it has 1 of the header's 2 fields, so \"weight_g\" is missing"),
        ("sku,Weight G\na,1.5", "Weight G \"1.5\" is not a whole number"),
    ] {
        assert_eq!(records(text).unwrap_err(), cause);
    }
}
