//! `hexrank simulate dispatch`, whose plans are scored here by the benchmark's rules.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use crate::{Ran, example, run, text};

type Row = HashMap<String, String>;

fn simulate(folder: &Path, flags: &[&str]) -> Ran {
    run(&[&["simulate", "dispatch", text(folder)], flags].concat(), "")
}

/// Reads a file's rows, keyed by their first column.
fn table(folder: &Path, name: &str) -> HashMap<String, Row> {
    let text = fs::read_to_string(folder.join(format!("{name}.txt"))).unwrap();
    let mut lines = text.lines().map(|line| Vec::from_iter(line.split('\t').map(str::to_owned)));
    let header = lines.next().unwrap();
    lines.map(|fields| (fields[0].clone(), header.iter().cloned().zip(fields).collect())).collect()
}

fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

/// Returns the mean click-to-door and the share undelivered, worked out from the instructions
/// alone.
fn score(folder: &Path, flags: &[&str]) -> (f64, f64) {
    let [mut orders, restaurants, couriers, parameters] =
        ["orders", "restaurants", "couriers", "instance_parameters"]
            .map(|name| table(folder, name));
    let (parameters, count) = (parameters.values().next().unwrap(), orders.len() as f64);
    let [loading, unloading] = ["pickup", "dropoff"]
        .map(|stop| number(parameters, &format!("{stop} service minutes")) / 2.0);
    let travel = |a: &Row, b: &Row| {
        let [x, y] = ["x", "y"].map(|axis| number(a, axis) - number(b, axis));
        (x.hypot(y) / number(parameters, "meters_per_minute")).ceil()
    };
    let mut free: HashMap<_, _> = couriers
        .iter()
        .map(|(name, row)| (&**name, (number(row, "on_time"), row.clone())))
        .collect();
    let (ran, mut waits) = (simulate(folder, flags), Vec::new());
    for line in ran.out.lines() {
        let [given, courier, restaurant, bundle @ ..] = &Vec::from_iter(line.split(' '))[..] else {
            panic!("{line}")
        };
        let (given, (clock, place)) =
            (given.parse::<f64>().unwrap(), free.get_mut(courier).unwrap());
        let is_open = |order: &Row| {
            order["restaurant"] == *restaurant && number(order, "placement_time") <= given
        };
        assert!(orders.values().any(is_open), "{line}");
        *clock = clock.max(given) + travel(place, &restaurants[*restaurant]);
        *place = restaurants[*restaurant].clone();
        if !bundle.is_empty() {
            let bundle = Vec::from_iter(bundle.iter().map(|name| orders.remove(*name).unwrap()));
            let pickup = bundle
                .iter()
                .map(|order| number(order, "ready_time"))
                .fold(*clock + loading, f64::max);
            assert!(
                bundle.iter().all(is_open) && pickup <= number(&couriers[*courier], "off_time"),
                "{line}"
            );
            *clock = pickup + loading;
            for order in bundle {
                *clock += travel(place, &order) + 2.0 * unloading;
                waits.push(*clock - unloading - number(&order, "placement_time"));
                *place = order;
            }
        }
    }
    let mean = waits.iter().sum::<f64>() / waits.len() as f64;
    assert_eq!(
        ran.err.trim(),
        format!(
            "{count} orders, {} undelivered, {mean:.2} minutes from click to door",
            orders.len()
        )
    );
    (mean, orders.len() as f64 / count)
}

fn copy_of_example() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    crate::copy_folder(Path::new(&example("dinner")), folder.path());
    folder
}

fn edit(folder: &Path, name: &str, change: impl Fn(String) -> String) {
    fs::write(folder.join(name), change(fs::read_to_string(folder.join(name)).unwrap())).unwrap();
}

#[test]
fn the_example_is_delivered_sooner_in_batches_and_whatever_the_service_times() {
    let folder = copy_of_example();
    let (folder, single) = (folder.path(), folder.path().join("single.toml"));
    fs::write(&single, "dispatch.mode = 'single'").unwrap();
    let (batch, single) = (score(folder, &[]), score(folder, &["--config", text(&single)]));
    assert!(batch.1 == 0.0 && batch.0 < single.0, "{batch:?} {single:?}");
    assert_eq!(simulate(folder, &["--json"]).lines()[0]["click_to_door"], batch.0);
    edit(folder, "instance_parameters.txt", |text| text.replace("\t4\t4\t", "\t3\t1\t"));
    assert!(score(folder, &[]).0 < batch.0);
}

const UNKIND: [&str; 9] = [
    "--declines",
    "0.2",
    "--answer-s",
    "10",
    "--travel-noise",
    "0.2",
    "--prep-noise",
    "0.2",
    "--unknown-shifts",
];

fn report(folder: &Path, flags: &[&str]) -> serde_json::Value {
    simulate(folder, &[flags, &["--json"]].concat()).lines().remove(0)
}

#[test]
fn the_mode_follows_the_settings_and_each_condition_changes_the_day_by_its_seed() {
    let folder = copy_of_example();
    let (folder, by_density) = (folder.path(), folder.path().join("density.toml"));
    fs::write(&by_density, "dispatch.min_orders_per_km2 = 5").unwrap();
    assert_eq!(report(folder, &["--config", text(&by_density)])["batch_share"], 0.0);
    let kind = report(folder, &[]);
    assert_eq!(kind["batch_share"], 1.0);
    for flags in UNKIND[..8].chunks(2).chain([&["--max-jobs", "1"][..]]) {
        assert_ne!(report(folder, flags)["click_to_door"], kind["click_to_door"], "{flags:?}");
    }
    let seeded = |seed| report(folder, &[&UNKIND[..], &["--seed", seed]].concat());
    assert!(seeded("2") == seeded("2") && seeded("2") != seeded("3"));
    assert_eq!(report(folder, &["--declines", "1"])["undelivered"], kind["orders"]);
    simulate(folder, &["--declines", "20"]).assert_failed_with("declines must be from 0 to 1");
}

#[test]
fn no_order_is_known_before_it_is_placed() {
    let folder = copy_of_example();
    let early = |plan: String| {
        Vec::from_iter(
            plan.lines()
                .map(str::to_owned)
                .take_while(|line| line.split(' ').next().unwrap().parse::<u32>().unwrap() < 40),
        )
    };
    let before = early(simulate(folder.path(), &[]).out);
    edit(folder.path(), "orders.txt", |text| {
        let is_later = |line: &&str| {
            line.split('\t').nth(3).unwrap().parse::<u32>().is_ok_and(|minute| minute >= 40)
        };
        text.lines().filter(|line| !is_later(line)).map(|line| format!("{line}\n")).collect()
    });
    assert!(before.len() > 5);
    assert_eq!(early(simulate(folder.path(), &[]).out), before);
}

#[test]
fn a_day_saved_on_windows_is_the_same_and_a_wrong_one_is_refused_by_line() {
    let folder = copy_of_example();
    let (folder, clean) = (folder.path(), simulate(folder.path(), &[]).out);
    edit(folder, "couriers.txt", |text| {
        format!("\u{feff}{}\t\t\t\t\r\n", text.replace('\n', " \r\n"))
    });
    assert_eq!(simulate(folder, &[]).out, clean);
    let orders = fs::read_to_string(folder.join("orders.txt")).unwrap();
    for (row, cause) in [
        ("o1\t0\t0\t1\tr1\t2", "order \"o1\" must be one word, and stand once"),
        ("new\t0\t0\t1\tr99\t2", "there is no restaurant \"r99\""),
        ("new\teast\t0\t1\tr1\t2", "x \"east\" is not a number"),
        ("new\t0\t0\tNaN\tr1\t2", "placement_time must be a number"),
        ("new,0,0,1,r1,2", "it has 1 of the header's 6 fields"),
    ] {
        edit(folder, "orders.txt", |_| format!("{orders}{row}\n"));
        simulate(folder, &[]).assert_failed_with(&format!(
            "orders.txt: line {}: {cause}",
            orders.lines().count() + 1
        ));
    }
}

#[test]
#[ignore = "it needs the public data in HEXRANK_TEST_DATA"]
fn grubhubs_days_are_dispatched_as_well_as_the_manual_says() {
    let data = std::env::var("HEXRANK_TEST_DATA").unwrap();
    let days = Vec::from_iter(
        fs::read_dir(format!("{data}/dispatch")).unwrap().map(|entry| entry.unwrap().path()),
    );
    for (name, count, minutes, undelivered) in [
        ("/0o50", 8, 30.35, 0.0),
        ("/1o50t100s1p100", 1, 35.0, 0.015),
        ("/4o100t100s1p100", 1, 32.55, 0.0),
        ("/7o100t100s1p100", 1, 30.5, 0.0),
    ] {
        let scores = Vec::from_iter(
            days.iter().filter(|day| text(day).contains(name)).map(|day| score(day, &[])),
        );
        let mean = scores.iter().map(|score| score.0).sum::<f64>() / scores.len() as f64;
        assert!(
            scores.len() == count
                && mean <= minutes
                && scores.iter().all(|score| score.1 <= undelivered),
            "{name}: {scores:?}"
        );
    }
    let unkind = report(
        Path::new(&format!("{data}/dispatch/4o100t100s1p100")),
        &[&UNKIND[..], &["--compare"]].concat(),
    );
    for figure in ["click_to_door", "undelivered"] {
        assert!(unkind[figure].as_f64() <= unkind["nearest_first"][figure].as_f64(), "{figure}");
    }
}
