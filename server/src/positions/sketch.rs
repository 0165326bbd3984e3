//! A courier's attributes in one cache line, so that a search with conditions can rule out most
//! couriers without following the pointers of their profiles.
//!
//! A sketch never rules out a courier who meets the conditions, and the profile has the last word.
//!
//! ```text
//! bit  63..33            32       31..0
//!      hash of the name  is text  hash of the text, or the number's rank
//! ```

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Release};

use hexrank_protocol::{AttributeValue, Comparison, Condition, Id};
use xxhash_rust::xxh3::xxh3_64;

use crate::sync::{AtomicBool, AtomicU64};

const NAME_SHIFT: u32 = 33;
const IS_TEXT: u64 = 1 << 32;

#[derive(Default)]
#[repr(align(64))]
pub struct Sketch {
    /// A word for each attribute, or 0. An attribute keeps its place for as long as it is set, so a
    /// reader cannot miss one that moves.
    words: [AtomicU64; 7],
    /// Some attribute may have no word, or two have names with the same hash.
    is_partial: AtomicBool,
}

/// The words that an attribute may have if it meets one condition.
pub struct SketchTest {
    /// A number passes if its word is at most `span` above this.
    least: u64,
    span: u64,
    /// The word of the text that passes, or else 0.
    as_text: u64,
}

fn name_bits(name: &Id) -> u64 {
    (xxh3_64(name.as_bytes()) | 1) << NAME_SHIFT
}

fn text_bits(text: &str) -> u64 {
    IS_TEXT | xxh3_64(text.as_bytes()) >> 32
}

/// Ranks rise with the numbers. An even rank stands for just one number, such as a small whole one,
/// and an odd rank for all those between two even ones.
fn rank(number: f64) -> u64 {
    // Adding zero turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    let ordered = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
    ordered >> 32 | u64::from(ordered as u32 != 0)
}

impl Sketch {
    /// Only the holder of the courier's lock may call this.
    pub fn set(&self, attributes: &[(Id, AttributeValue)]) {
        let word = |(name, value): &(Id, AttributeValue)| match value {
            AttributeValue::Number(number) => name_bits(name) | rank(*number),
            AttributeValue::Text(text) => name_bits(name) | text_bits(text),
            _ => name_bits(name),
        };
        let mut unplaced = Vec::from_iter(attributes.iter().map(word));
        let names = BTreeSet::from_iter(unplaced.iter().map(|word| word >> NAME_SHIFT));
        self.is_partial.store(true, Release);
        for place in &self.words {
            let name = place.load(Acquire) >> NAME_SHIFT;
            let same = unplaced.iter().position(|word| word >> NAME_SHIFT == name);
            place.store(same.map_or(0, |at| unplaced.swap_remove(at)), Release);
        }
        for place in self.words.iter().filter(|place| place.load(Acquire) == 0) {
            place.store(unplaced.pop().unwrap_or(0), Release);
        }
        self.is_partial.store(!unplaced.is_empty() || names.len() < attributes.len(), Release);
    }

    /// Returns false if the courier certainly fails the test. `place` is where to look first, and is
    /// left at the attribute's word, since most couriers have the same attributes in the same places.
    #[inline(always)]
    pub fn may_pass(&self, test: &SketchTest, place: &mut usize) -> bool {
        let is_partial = self.is_partial.load(Acquire);
        let mut word = self.words[*place].load(Acquire);
        if !test.is_about(word) {
            let mut words = self.words.iter().map(|word| word.load(Acquire)).enumerate();
            let Some(found) = words.find(|(_, word)| test.is_about(*word)) else {
                return is_partial;
            };
            (*place, word) = found;
        }
        is_partial | (word.wrapping_sub(test.least) <= test.span) | (word == test.as_text)
    }
}

impl SketchTest {
    pub fn new(condition: &Condition) -> Self {
        const LAST_RANK: u64 = u32::MAX as u64;
        let (name, (comparison, text, number)) = (name_bits(condition.name()), condition.parts());
        // A condition without a number gets a rank that no finite number has.
        let given = number.map_or(LAST_RANK, rank);
        let is_exact = u64::from(given.is_multiple_of(2));
        let (least, most) = match comparison {
            Comparison::Equal => (given, given),
            Comparison::Unequal => (0, IS_TEXT | LAST_RANK),
            Comparison::Below => (0, given - is_exact),
            Comparison::AtMost => (0, given),
            Comparison::Above => (given + is_exact, LAST_RANK),
            Comparison::AtLeast => (given, LAST_RANK),
        };
        let as_text = if comparison == Comparison::Equal { name | text_bits(text) } else { 0 };
        Self { least: name | least, span: most - least, as_text }
    }

    #[inline(always)]
    fn is_about(&self, word: u64) -> bool {
        (word ^ self.least) >> NAME_SHIFT == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::explore;

    fn attributes(names: &str, value: AttributeValue) -> Vec<(Id, AttributeValue)> {
        names.split(' ').map(|name| (Id::new(name).unwrap(), value.clone())).collect()
    }

    fn may_pass(sketch: &Sketch, condition: &str) -> bool {
        sketch.may_pass(&SketchTest::new(&condition.parse().unwrap()), &mut 0)
    }

    #[test]
    fn it_rules_out_only_those_who_fail_and_is_exact_for_whole_numbers() {
        let whole = [0.0, -0.0, 1.0, 4.0, 5.0, 100_000.0];
        let others = [
            f64::MIN,
            -4.5,
            -4.0,
            -1e-300,
            1e-300,
            4.8,
            4.8f64.next_up(),
            4f64.next_down(),
            f64::MAX,
        ];
        let (numbers, sketch) = ([&whole[..], &others].concat(), Sketch::default());
        for &own in &numbers {
            sketch.set(&attributes("a", own.into()));
            for (sign, given) in ["=", "!=", "<", "<=", ">", ">="]
                .iter()
                .flat_map(|sign| numbers.iter().map(move |given| (sign, given)))
            {
                let text = format!("a{sign}{given:e}");
                let holds = text.parse::<Condition>().unwrap().holds_for(&own.into());
                let may_be_wrong = !holds && (*sign == "!=" || !whole.contains(given));
                assert!(may_pass(&sketch, &text) == holds || may_be_wrong, "{own} {text}");
            }
        }
        sketch.set(&attributes("a", "4".into()));
        let passed =
            ["a=4", "a=5", "a>1", "a!=5", "b=4", "b!=4"].map(|text| may_pass(&sketch, text));
        assert_eq!(passed, [true, false, false, true, false, false]);
    }

    #[test]
    fn an_attribute_that_stays_is_never_missed_while_others_come_and_go() {
        explore(
            || {
                let sketch = Sketch::default();
                sketch.set(&attributes("z a b c d e f g h", 1.into()));
                sketch
            },
            &[
                |sketch: &Sketch| {
                    sketch.set(&attributes("z", 2.into()));
                    sketch.set(&attributes("a b c d e f g h z", 3.into()));
                },
                |sketch| assert!(may_pass(sketch, "z>=1")),
            ],
            |_| {},
        );
    }
}
