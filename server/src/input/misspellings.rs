//! Warns of properties that are ignored, though they were most likely meant to set something.

use std::collections::BTreeSet;

use hexrank_files::{is_nearly, spelling};

use super::properties::{MAX_IGNORED, Properties, is_given};
use crate::error::excerpt;

/// The spellings of properties that would change what another one means.
const QUALIFIERS: [&str; 9] =
    ["unit", "units", "radiusunit", "radiusunits", "timeunit", "crs", "srid", "epsg", "datum"];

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
            let meant = self.known.iter().find(|known| is_nearly(name, known));
            if let Some(meant) =
                meant.filter(|meant| !properties.values.get(**meant).is_some_and(is_given))
            {
                self.warnings.push(format!(
                    "{feature}: the property {:?} is ignored; did you mean {meant}?",
                    excerpt(name)
                ));
            } else if QUALIFIERS.contains(&&*spelling(name)) {
                self.warnings.push(format!(
                    "{feature}: the property {:?} is ignored; all is read as metres, seconds and WGS 84",
                    excerpt(name)
                ));
            }
        }
    }
}
