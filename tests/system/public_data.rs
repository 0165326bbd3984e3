//! Checks on public data, which the project does not ship. `docs/internals/development.md` says what the
//! folder in `HEXRANK_TEST_DATA` holds.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::run;

fn replay(data: &str, pings: &str) -> Vec<Value> {
    run(&["replay", "--json", "--areas", &format!("{data}/traces/sfo_lot.geojson"), "-"], pings)
        .lines()
}

#[test]
#[ignore = "it needs the public data in HEXRANK_TEST_DATA"]
fn a_day_of_san_francisco_cabs_matches_an_independent_model() {
    let data = std::env::var("HEXRANK_TEST_DATA").unwrap();
    let day = std::fs::read_to_string(format!("{data}/traces/sf_cabs.csv")).unwrap();
    let (header, rows) = day.split_once('\n').unwrap();
    for copies in [1, 2] {
        let until = |end: u64| {
            let rows = rows
                .lines()
                .filter(|row| row.split(',').nth(1).unwrap().parse::<u64>().unwrap() <= end);
            format!(
                "{header}\n{}",
                rows.map(|row| format!("{row}\n").repeat(copies)).collect::<String>()
            )
        };
        let mut counts = BTreeMap::new();
        for line in
            replay(&data, &until(u64::MAX)).iter().filter(|line| line.get("courier_id").is_some())
        {
            *counts.entry(line["reason"].as_str().unwrap().to_owned()).or_insert(0) += 1;
        }
        assert_eq!(
            json!(counts),
            json!({ "dwelled": 544, "restored": 44, "expired": 549, "left_area": 25, "matched": 14 })
        );
        let evening = replay(&data, &until(1_211_515_200)).pop().unwrap();
        assert_eq!(
            evening["couriers"],
            json!(["etalrab", "ickphiwa", "ijhigof", "ejkipub", "erjtail"])
        );
    }
}
