//! Warns of properties that are ignored, though they were most likely meant to set something.

use std::collections::BTreeSet;

use super::fields::spelling;
use super::properties::{MAX_IGNORED, Properties, property};
use crate::error::excerpt;

const UNITS: [&str; 11] =
    ["", "s", "sec", "secs", "seconds", "ms", "min", "minutes", "m", "metres", "meters"];

pub struct Misspellings<'a> {
    known: &'a [&'a str],
    seen: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl<'a> Misspellings<'a> {
    pub fn new(known: &'a [&'a str]) -> Self {
        Self { known, seen: BTreeSet::new(), warnings: Vec::new() }
    }

    /// Warns of each name once, at the first feature that has it.
    pub fn look_at(&mut self, feature: &str, properties: &Properties<'_>) {
        for name in &properties.ignored {
            if self.seen.len() >= MAX_IGNORED || self.seen.contains(name) {
                continue;
            }
            self.seen.insert(name.clone());
            let spelt = spelling(name);
            let meant = self.known.iter().find(|known| is_nearly(&spelt, known));
            if let Some(meant) = meant.filter(|meant| property(&properties.values, meant).is_none())
            {
                self.warnings.push(format!(
                    "{feature}: the property {:?} is ignored; did you mean {meant}?",
                    excerpt(name)
                ));
            }
        }
    }
}

/// Whether `spelt` is `known` with a slip of the keys, or with another unit or none.
fn is_nearly(spelt: &str, known: &str) -> bool {
    let stem = known.strip_suffix("_s").or(known.strip_suffix("_m")).map(spelling);
    let has_other_unit =
        stem.and_then(|stem| spelt.strip_prefix(&stem)).is_some_and(|unit| UNITS.contains(&unit));
    let known = spelling(known);
    let slips = match known.len() {
        ..5 => 0,
        5..10 => 1,
        _ => 2,
    };
    has_other_unit
        || (spelt.len().abs_diff(known.len()) <= slips
            && strsim::osa_distance(spelt, &known) <= slips)
}
