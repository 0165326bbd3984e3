//! The fuzz targets on seeded changes to sound inputs. `guided/` has the same targets under libFuzzer.

mod samples;
mod targets;

use std::fs;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use hexrank_testkit::effort;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use samples::samples;
use targets::TARGETS;

fn folder(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz").join(path)
}

fn mutate(bytes: &mut Vec<u8>, random: &mut StdRng) {
    let extremes = [
        u64::MAX,
        i64::MAX as u64,
        i64::MIN as u64,
        f64::INFINITY.to_bits(),
        f64::MAX.to_bits(),
        0,
    ];
    let words = ["1e999", "-", "null", "[", "{", "\"", ",", "\n", "é", "99999999999999999999", "0"];
    let at = random.random_range(0..=bytes.len());
    let (replaced_len, new) = match random.random_range(0..5) {
        0 => (1, vec![random.random()]),
        1 => (8, extremes.choose(random).unwrap().to_le_bytes().to_vec()),
        2 => (random.random_range(0..4), words.choose(random).unwrap().as_bytes().to_vec()),
        3 => (random.random_range(1..30), Vec::new()),
        _ => (0, bytes.iter().skip(random.random_range(0..=at)).take(20).copied().collect()),
    };
    bytes.splice(at..bytes.len().min(at + replaced_len), new);
}

#[test]
fn no_change_to_a_sound_input_breaks_a_reader() {
    let mut random = StdRng::seed_from_u64(effort("HEXRANK_SEED", 0));
    for (name, target) in TARGETS {
        let samples = samples(name);
        for _ in 0..effort("HEXRANK_MUTATIONS", 1000) {
            let mut bytes = samples.choose(&mut random).unwrap().clone();
            (0..random.random_range(0..4)).for_each(|_| mutate(&mut bytes, &mut random));
            assert!(
                catch_unwind(|| target(&bytes)).is_ok(),
                "{name} fails on {}",
                hex::encode(&bytes)
            );
        }
    }
}

#[test]
#[ignore = "it writes the corpus from which libFuzzer starts"]
fn write_the_corpus() {
    for (name, _) in TARGETS {
        let corpus = folder("guided/corpus").join(name);
        fs::create_dir_all(&corpus).unwrap();
        (0..)
            .zip(samples(name))
            .for_each(|(n, bytes)| fs::write(corpus.join(format!("sample-{n}")), bytes).unwrap());
    }
}
