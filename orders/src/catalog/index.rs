//! An inverted index from words and neighbourhoods to restaurants, which it knows by their slots.
//! It knows nothing of what is open or sold out.

use std::collections::{BTreeMap, BTreeSet, HashMap, btree_map};
use std::ops::Bound;

use h3o::{CellIndex, Resolution};
use parking_lot::RwLock;

use super::words::{inner_words, joined_runs, words};
use crate::model::Restaurant;
use crate::support::geo::Place;

const NEIGHBOURHOOD: Resolution = Resolution::Five;
/// Each ring of such cells reaches at least this much farther, anywhere on the globe.
const RING_M: f64 = 10_000.0;
/// A shorter word with one letter changed is another word.
const MIN_FUZZY_CHARS: usize = 4;
const MAX_WORDS: usize = 8;

/// A word of a search scores the weight of the field in which it is found, times the weight of
/// the way in which it matches.
type Weight = u8;
const IN_NAME: Weight = 8;
const IN_CUISINE: Weight = 6;
const IN_DISH: Weight = 5;
const WHOLE_WORD: Weight = 4;
const START_OF_WORD: Weight = 2;
const ONE_TYPO: Weight = 1;

/// The slots of the restaurants that have a word, each with the weight of its best field.
type Postings = BTreeMap<u32, Weight>;

/// A search as the index sees it, which many customers share.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SearchKey {
    words: Vec<String>,
    cell: CellIndex,
}

impl SearchKey {
    pub fn new(text: &str, place: Place) -> Self {
        Self {
            words: words(text).into_iter().take(MAX_WORDS).collect(),
            cell: place.cell(NEIGHBOURHOOD),
        }
    }
}

#[derive(Default)]
pub struct Index(RwLock<Tables>);

#[derive(Default)]
struct Tables {
    by_word: Dictionary,
    /// Neighbouring words written as one. They are kept apart, or a search for a word would pass over
    /// all the runs that begin with it.
    by_run: Dictionary,
    by_cell: HashMap<CellIndex, BTreeSet<u32>>,
    /// What each slot is filed under, so that it can be taken out when its restaurant changes.
    by_slot: Vec<Keys>,
}

/// It is sorted, so that the words with a common start lie together.
#[derive(Default)]
struct Dictionary(BTreeMap<String, Postings>);

/// Words, each with the weight of the best field that has it.
type Weighted = BTreeMap<String, Weight>;

#[derive(Default)]
struct Keys {
    /// The words are joined by spaces, which takes far less memory than a string for each.
    words: String,
    runs: String,
    cells: Vec<CellIndex>,
}

impl Index {
    /// Adds each restaurant, or replaces the one in its slot. The lock is taken for one
    /// restaurant at a time, so that searches go on during a large import.
    pub fn put(&self, restaurants: &[(u32, Restaurant)]) {
        for (slot, restaurant) in restaurants {
            let rings = (restaurant.delivery_radius_m / RING_M).ceil() as u32 + 1;
            let cells = restaurant.place().cell(NEIGHBOURHOOD).grid_disk(rings);
            let (words, runs) = weighted_words(restaurant);
            let mut tables = self.0.write();
            tables.remove(*slot);
            tables.insert(*slot, words, runs, cells);
        }
    }

    /// The score and the slot of each restaurant that has every word and may reach the
    /// neighbourhood. The score is the sum of each word's best match.
    pub fn find(&self, key: &SearchKey) -> Vec<(u32, u32)> {
        let tables = self.0.read();
        let nearby = tables.by_cell.get(&key.cell).into_iter().flatten();
        let mut found = Vec::from_iter(nearby.map(|slot| (0, *slot)));
        let runs = Vec::from_iter(joined_runs(&key.words));
        for (index, word) in key.words.iter().enumerate() {
            if found.is_empty() {
                break;
            }
            let with_neighbours = runs.iter().filter(|(run, _)| run.contains(&index));
            let scores = tables.scores(word, with_neighbours.map(|(_, joined)| joined.as_str()));
            found.retain_mut(|(total, slot)| {
                let score = scores[*slot as usize];
                *total += u32::from(score);
                score > 0
            });
        }
        found
    }
}

/// Returns the restaurant's words, and its runs. Those of a name may cross spaces. Those of a
/// cuisine or a dish cross only punctuation, since a menu would have very many.
fn weighted_words(restaurant: &Restaurant) -> (Weighted, Weighted) {
    let dishes = restaurant.menu.iter().map(|dish| (&dish.name, IN_DISH));
    let cuisine = restaurant.cuisine.iter().map(|cuisine| (cuisine, IN_CUISINE));
    let parts = dishes
        .chain(cuisine)
        .flat_map(|(text, weight)| text.split([' ', ';', ',']).map(move |part| (part, weight)));
    let (mut all_words, mut runs) = (Weighted::new(), Weighted::new());
    for (text, weight) in parts.chain([(&*restaurant.name, IN_NAME)]) {
        let add = |all: &mut Weighted, word: &str| {
            let best = all.entry(word.to_owned()).or_insert(weight);
            *best = weight.max(*best);
        };
        let words = words(text);
        words
            .iter()
            .flat_map(|word| inner_words(word).chain([&**word]))
            .for_each(|word| add(&mut all_words, word));
        joined_runs(&words).for_each(|(_, run)| add(&mut runs, &run));
    }
    (all_words, runs)
}

impl Tables {
    fn insert(&mut self, slot: u32, words: Weighted, runs: Weighted, cells: Vec<CellIndex>) {
        let (words, runs) = (self.by_word.insert(slot, words), self.by_run.insert(slot, runs));
        for cell in &cells {
            self.by_cell.entry(*cell).or_default().insert(slot);
        }
        self.by_slot.resize_with(self.by_slot.len().max(slot as usize + 1), Keys::default);
        self.by_slot[slot as usize] = Keys { words, runs, cells };
    }

    fn remove(&mut self, slot: u32) {
        let Some(keys) = self.by_slot.get_mut(slot as usize).map(std::mem::take) else { return };
        self.by_word.remove(slot, &keys.words);
        self.by_run.remove(slot, &keys.runs);
        for cell in &keys.cells {
            let slots = self.by_cell.get_mut(cell).expect("the slot is filed under it");
            slots.remove(&slot);
            if slots.is_empty() {
                self.by_cell.remove(cell);
            }
        }
    }

    /// Returns the score of the best match of `word` for each slot, which is zero if there is none. It
    /// also matches as part of one of its `runs`, which join it with its neighbours in the search.
    fn scores<'a>(&self, word: &str, runs: impl Iterator<Item = &'a str>) -> Vec<Weight> {
        let mut scores = vec![0; self.by_slot.len()];
        let mut credit = |(postings, way): (&Postings, Weight)| {
            for (slot, field) in postings {
                let score = &mut scores[*slot as usize];
                *score = (field * way).max(*score);
            }
        };
        self.by_word.matches(word).for_each(&mut credit);
        // The start of a run counts only where that of no word does, since most runs begin with a word.
        let is_start_of_word = self.by_word.matches(word).next().is_some();
        self.by_run
            .matches(word)
            .take_while(|(_, way)| *way == WHOLE_WORD || !is_start_of_word)
            .for_each(&mut credit);
        runs.flat_map(|run| {
            self.by_word
                .matches(run)
                .chain(self.by_run.matches(run).take_while(|(_, way)| *way == WHOLE_WORD))
        })
        .for_each(&mut credit);
        if word.chars().count() >= MIN_FUZZY_CHARS {
            for postings in
                self.by_word.corrections(word).iter().filter_map(|known| self.by_word.0.get(known))
            {
                credit((postings, ONE_TYPO));
            }
        }
        scores
    }
}

impl Dictionary {
    /// Files the slot under the words, and returns them with spaces between.
    fn insert(&mut self, slot: u32, words: Weighted) -> String {
        let joined = Vec::from_iter(words.keys().map(String::as_str)).join(" ");
        for (word, weight) in words {
            self.0.entry(word).or_default().insert(slot, weight);
        }
        joined
    }

    fn remove(&mut self, slot: u32, words: &str) {
        for word in words.split_terminator(' ') {
            let postings = self.0.get_mut(word).expect("the slot is filed under it");
            postings.remove(&slot);
            if postings.is_empty() {
                self.0.remove(word);
            }
        }
    }

    /// Returns the postings of `word`, and then of each word that starts with it, each with the way in which it matches.
    fn matches<'a>(&'a self, word: &'a str) -> impl Iterator<Item = (&'a Postings, Weight)> {
        self.words_from(word).map_while(move |(known, postings)| {
            Some((
                postings,
                if known.strip_prefix(word)?.is_empty() { WHOLE_WORD } else { START_OF_WORD },
            ))
        })
    }

    /// What `word` becomes when one letter is dropped, added, replaced, or swapped with the next.
    /// Only the letters with which some known word goes on are tried, which keeps the list short.
    fn corrections(&self, word: &str) -> Vec<String> {
        let mut corrections = Vec::new();
        for at in word.char_indices().map(|(at, _)| at).chain([word.len()]) {
            let (head, tail) = word.split_at(at);
            let mut after = tail.chars();
            let typed = after.next();
            let rest = after.as_str();
            if typed.is_some() {
                corrections.push([head, rest].concat());
            }
            if let (Some(first), Some(second)) = (typed, after.next()) {
                corrections.push(format!("{head}{second}{first}{}", after.as_str()));
            }
            let mut has_longer_head = false;
            for letter in self.letters_after(head) {
                corrections.push(format!("{head}{letter}{tail}"));
                if Some(letter) == typed {
                    has_longer_head = true;
                } else if typed.is_some() {
                    corrections.push(format!("{head}{letter}{rest}"));
                }
            }
            // No known word starts as this one does so far, so the typo cannot come later.
            if !has_longer_head {
                break;
            }
        }
        corrections
    }

    /// Each letter that follows `head` at the start of a known word, once.
    fn letters_after(&self, head: &str) -> impl Iterator<Item = char> {
        let first_letter_from = move |start: String| {
            let (known, _) = self.words_from(&start).next()?;
            known.strip_prefix(head)?.chars().next()
        };
        // No word has the lowest or the highest character, so these seek past all that is seen.
        std::iter::successors(first_letter_from(format!("{head}\0")), move |letter| {
            first_letter_from(format!("{head}{letter}{}", char::MAX))
        })
    }

    /// The known words in order, from the first that does not sort before `start`.
    fn words_from(&self, start: &str) -> btree_map::Range<'_, String, Postings> {
        self.0.range::<str, _>((Bound::Included(start), Bound::Unbounded))
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use serde_json::json;

    use super::*;

    const COPENHAGEN: Place = Place { lat: 55.68, lng: 12.57 };
    const AARHUS: Place = Place { lat: 56.16, lng: 10.2 };

    fn restaurant(name: &str, cuisine: &str, dish: &str, place: Place) -> Restaurant {
        let restaurant = json!({
            "name": name, "cuisine": cuisine, "lat": place.lat, "lng": place.lng,
            "delivery_radius_m": 5000, "currency": "DKK",
            "menu": [{ "item_id": "dish", "name": dish, "price_minor": 100 }],
        });
        serde_json::from_value(restaurant).unwrap()
    }

    /// An index of restaurants in Copenhagen, given as their name, cuisine and dish.
    fn index_of(texts: &[[&str; 3]]) -> Index {
        let restaurants =
            texts.iter().map(|[name, cuisine, dish]| restaurant(name, cuisine, dish, COPENHAGEN));
        let index = Index::default();
        index.put(&Vec::from_iter((0..).zip(restaurants)));
        index
    }

    /// The slots that are found, best first.
    fn ranking(index: &Index, text: &str, place: Place) -> Vec<u32> {
        let mut found = index.find(&SearchKey::new(text, place));
        found.sort_by_key(|&(score, slot)| (std::cmp::Reverse(score), slot));
        found.into_iter().map(|(_, slot)| slot).collect()
    }

    #[test]
    fn a_whole_word_beats_a_start_and_a_typo_and_then_a_name_beats_a_cuisine_and_a_dish() {
        let worst_first = ["pitza", "pizzas", "pizza"]
            .map(|word| [["", "", word], ["", word, ""], [word, "", ""]]);
        let index = index_of(worst_first.as_flattened());
        assert_eq!(ranking(&index, "pizza", COPENHAGEN), [8, 7, 6, 5, 4, 3, 2, 1, 0]);
    }

    #[test]
    fn every_word_must_match_and_counts_once_at_its_best() {
        let index = index_of(&[
            ["Sushi Bar", "", ""],
            ["Sushi Sushi Bar", "sushi", "sushis"],
            ["Sushi", "", ""],
            ["Bar", "sushi", ""],
        ]);
        let found = index.find(&SearchKey::new("sushi bar", COPENHAGEN));
        assert_eq!(found, [(64, 0), (64, 1), (56, 3)]);
        assert_eq!(ranking(&index, "", COPENHAGEN), [0, 1, 2, 3]);
        let ninth_is_ignored = format!("{}unknown", "bar ".repeat(8));
        assert_eq!(ranking(&index, &ninth_is_ignored, COPENHAGEN), [0, 1, 3]);
    }

    #[test]
    fn a_word_of_four_letters_or_more_may_have_one_typo() {
        let index = index_of(&[["Burger Wok Суши", "", ""]]);
        for text in ["urger", "burgr", "burgerr", "xburger", "birger", "ubrger", "burgre", "сушы"]
        {
            assert_eq!(ranking(&index, text, COPENHAGEN), [0], "{text}");
        }
        for text in ["birgir", "ubrgre", "birg", "wak", "сши"] {
            assert!(ranking(&index, text, COPENHAGEN).is_empty(), "{text}");
        }
    }

    #[test]
    fn a_name_is_found_however_its_words_are_joined_and_inside_a_script_without_spaces() {
        let searches: [(&str, &[&str]); 12] = [
            ("Rosies Diner", &["rosie's diner", "rosie’s"]),
            ("McAllister's", &["mc allisters", "mcallisters", "mc allister's", "mc alli"]),
            ("B.B.Q. Barn", &["bbq barn", "b b q", "bbqbarn"]),
            ("Noodle King", &["noodleking", "noodlek"]),
            ("WokExpress", &["wok express", "wok-express"]),
            ("老北京炸酱面馆", &["炸酱面", "北京 面馆"]),
            ("東京ラーメン横丁Tokyo", &["ラーメン", "らーめん", "ﾗｰﾒﾝ", "tokyo"]),
            ("명동김밥천국", &["김밥", "김밥 천국"]),
            ("ร้านก๋วยเตี๋ยวต้มยำ", &["ก๋วยเตี๋ยว", "ต้มยำ"]),
            ("مَطْعَم الشَّاوَرْمَا", &["مطعم", "شاورما"]),
            ("أسماك اسكندرية", &["اسماك إسكندريه"]),
            ("פָלָאפֶל", &["פלאפל"]),
        ];
        let index = index_of(&searches.map(|(name, _)| [name, "", ""]));
        for (slot, (_, texts)) in (0..).zip(searches) {
            texts
                .iter()
                .for_each(|text| assert_eq!(ranking(&index, text, COPENHAGEN), [slot], "{text}"));
        }
        let index = index_of(&[["", "", "Shepherd's pie with b.b.q. sauce"]]);
        assert_eq!(ranking(&index, "shepherds bbq", COPENHAGEN), [0]);
        assert!(ranking(&index, "piewith", COPENHAGEN).is_empty());
    }

    #[test]
    fn a_replaced_restaurant_is_found_only_by_its_new_words_and_place() {
        let index = index_of(&[["Noodle King", "", ""], ["Noodle Bar", "", ""]]);
        assert!(ranking(&index, "noodle", AARHUS).is_empty());
        index.put(&[(0, restaurant("Taco King", "", "", AARHUS))]);
        assert_eq!(ranking(&index, "", COPENHAGEN), [1]);
        assert_eq!(ranking(&index, "taco king", AARHUS), [0]);
        assert!(ranking(&index, "noodle", AARHUS).is_empty());

        index.put(&[(1, restaurant("-", "", "", AARHUS))]);
        let tables = index.0.read();
        assert_eq!(Vec::from_iter(tables.by_word.0.keys()), ["king", "taco"]);
        assert_eq!(Vec::from_iter(tables.by_run.0.keys()), ["tacoking"]);
        assert!(!tables.by_cell.contains_key(&COPENHAGEN.cell(NEIGHBOURHOOD)));
    }

    #[test]
    fn the_matches_are_those_that_a_scan_with_the_edit_distance_finds() {
        let mut random = StdRng::seed_from_u64(1);
        // With so few letters, many words are one typo apart.
        let mut word = || -> String {
            let len = random.random_range(1..7);
            (0..len).map(|_| ['a', 'b', 'я', 'ა'][random.random_range(0..4)]).collect()
        };
        let names = Vec::from_iter((0..400).map(|_| word()));
        let index = index_of(&Vec::from_iter(names.iter().map(|name| [name, "", ""])));
        for text in (0..400).map(|_| word()) {
            let expected = (0..).zip(&names).filter_map(|(slot, name)| {
                let score = match strsim::osa_distance(name, &text) {
                    0 => 32,
                    _ if name.starts_with(&text) => 16,
                    1 if text.chars().count() >= 4 => 8,
                    _ => return None,
                };
                Some((score, slot))
            });
            let found = index.find(&SearchKey::new(&text, COPENHAGEN));
            assert_eq!(found, Vec::from_iter(expected), "{text}");
        }
    }
}
