use std::io::Write;
use std::process::{Command, Stdio};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::*;

#[test]
fn hours_run_past_midnight_and_follow_daylight_saving() {
    let hours = Hours::parse(Some("Fr-Sa 17:00-02:30"), Some("Europe/Copenhagen")).unwrap();
    for (time, is_open) in [
        ("2026-01-09T15:59:00Z", false),
        ("2026-01-09T16:00:00Z", true),
        ("2026-07-10T14:59:00Z", false),
        ("2026-07-10T15:00:00Z", true),
        // Sunday's small hours belong to Saturday, and Friday's to a Thursday that is closed.
        ("2026-01-11T01:29:00Z", true),
        ("2026-01-11T01:30:00Z", false),
        ("2026-01-09T00:30:00Z", false),
        // The clocks go from 02:00 to 03:00, which is past closing time.
        ("2026-03-29T00:59:00Z", true),
        ("2026-03-29T01:00:00Z", false),
    ] {
        for _ in 0..2 {
            assert_eq!(hours.is_open_at(time.parse().unwrap()), is_open, "{time}");
        }
    }
}

/// Two weeks, each from a Monday: an ordinary one, and that of Christmas.
const WEEKS: [&str; 2] = ["2026-06-08T00:00:00Z", "2026-12-21T00:00:00Z"];
const STEP_MS: i64 = 15 * 60_000;

fn moments() -> impl Iterator<Item = i64> {
    let week = |start: &str| {
        let start = start.parse::<Timestamp>().unwrap().unix_ms();
        (0..7 * 96).map(move |step| start + step * STEP_MS)
    };
    WEEKS.into_iter().flat_map(week)
}

fn weeks(hours: &Hours) -> String {
    moments()
        .map(|ms| if hours.is_open_at(Timestamp::from_unix_ms(ms)) { '1' } else { '0' })
        .collect()
}

fn in_utc(hours: &str) -> Result<Hours> {
    Hours::parse(Some(hours), Some("UTC"))
}

#[test]
fn a_space_after_a_comma_changes_nothing() {
    for (given, meant) in [
        ("Fr, Sa 17:00-22:00", "Fr-Sa 17:00-22:00"),
        ("Mo-Su 11:00-22:00; Mo, Tu off;", "We-Su 11:00-22:00"),
        ("11:00-22:00; Dec 24, Dec 25 off", "11:00-22:00; Dec 24-25 off"),
        ("Mo-Sa 11:30–15:00 , 17:00-22:00,Su 17:00-22:00", "17:00-22:00, Mo-Sa 11:30-15:00"),
    ] {
        assert_eq!(weeks(&in_utc(given).unwrap()), weeks(&in_utc(meant).unwrap()), "{given}");
    }
}

#[test]
fn what_cannot_be_known_is_warned_of() {
    for (hours, warning) in [
        ("17:00+", OPEN_END),
        ("24/7; PH off", HOLIDAYS),
        ("10:00-sunset", SUN),
        ("\"by appointment\"", COMMENT),
        ("Mo-Fr, Dec 24 off", COMMA),
    ] {
        assert_eq!(in_utc(hours).unwrap().warnings, [warning]);
    }
}

/// Checks that all hours which are taken without a warning agree with the reference evaluator, and
/// returns how many those are.
fn compare_with_the_reference(all: &[String]) -> usize {
    let mut node = Command::new("node");
    node.arg("opening_hours.js")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/counterparts"));
    let mut node =
        node.env("TZ", "UTC").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let question = json!({ "hours": all, "moments": Vec::from_iter(moments()) });
    node.stdin.take().unwrap().write_all(question.to_string().as_bytes()).unwrap();
    let answers: Vec<Option<String>> =
        serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap();
    let (mut agreed, mut differing) = (0, Vec::new());
    for (hours, expected) in all.iter().zip(answers) {
        match in_utc(hours).ok().filter(|ours| ours.warnings.is_empty()).map(|ours| weeks(&ours)) {
            Some(ours) if Some(&ours) == expected.as_ref() => agreed += 1,
            Some(_) => differing.push((hours, expected.is_some())),
            None => {}
        }
    }
    println!("{agreed} of {} agree, and the rest are refused or warned of", all.len());
    assert!(
        differing.is_empty(),
        "{} differ: {:#?}",
        differing.len(),
        &differing[..differing.len().min(12)]
    );
    agreed
}

fn random_hours(random: &mut StdRng) -> String {
    let mut pick = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let mut hours = String::new();
    for separator in ["", pick(&["; ", ";", ", ", ",", " || "]), pick(&["; ", ", "]), "; "] {
        let comma = pick(&[",", ", ", " , "]);
        let dates = pick(&[
            "",
            "",
            "",
            "",
            "Jun ",
            "Dec 24,Dec 26 ",
            "Jun,Dec ",
            "Nov-Feb ",
            "week 24,52 ",
        ]);
        let days =
            pick(&["", "Mo-Fr ", "Fr,Sa ", "Sa-Tu ", "Su ", "Mo,We-Th,Su ", "Mo-Su ", "Th[2] "]);
        let times = pick(&[
            "11:00-22:00",
            "17:00-02:00",
            "12:00-15:00,17:30-24:00",
            "00:00-24:00",
            "18:00-27:00",
            "09:00-09:00",
            "22:00-00:00",
            "9:00-14:30",
            "off",
            "14:00-16:00 off",
            "23:00-01:00 closed",
            "10:00-12:00 unknown",
        ]);
        hours += &format!("{separator}{}", format!("{dates}{days}{times}").replace(',', comma));
        if pick(&["more", "more", "enough"]) == "enough" {
            break;
        }
    }
    hours
}

#[test]
#[ignore = "it needs the reference evaluator, opening_hours.js"]
fn seeded_hours_agree_with_the_reference_evaluator() {
    let mut random = StdRng::seed_from_u64(1);
    let all = Vec::from_iter((0..200).map(|_| random_hours(&mut random)));
    assert!(compare_with_the_reference(&all) > 170);
}

#[test]
#[ignore = "it needs the reference evaluator, and the public data in HEXRANK_TEST_DATA"]
fn copenhagens_hours_agree_with_the_reference_evaluator() {
    let file =
        format!("{}/restaurants/copenhagen.jsonl", std::env::var("HEXRANK_TEST_DATA").unwrap());
    let hours_of = |line: &str| {
        Some(serde_json::from_str::<Value>(line).unwrap()["opening_hours"].as_str()?.to_owned())
    };
    let all = std::collections::BTreeSet::from_iter(
        std::fs::read_to_string(file).unwrap().lines().filter_map(hours_of),
    );
    assert!(compare_with_the_reference(&Vec::from_iter(all)) > 400);
}
