//! The ways in which a simulated day can be less kind than the benchmark.

use std::f64::consts::TAU;

use rand::RngExt;
use rand::rngs::StdRng;

use crate::config::MAX_BUNDLE;

/// The conditions of a simulated day. The default is the benchmark's own, in which nothing is left
/// to chance.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DispatchConditions {
    /// How many orders a courier takes on one trip, from 1 to 3. The default is 3.
    pub max_jobs: u8,
    /// The same seed gives the same day.
    pub seed: u64,
    /// The share of offers that are declined.
    pub declines: f64,
    /// The mean time that a courier takes to answer an offer, in seconds.
    pub answer_s: f64,
    /// How far real travel times stray from the expected ones, as the standard deviation of the
    /// logarithm of their ratio: 0.2 is about 20%.
    pub travel_noise: f64,
    /// How far real preparation times stray from the expected ones, in the same terms.
    pub prep_noise: f64,
    /// If true, a courier is not known before their shift, and neither is its end. They decline a
    /// pickup that comes after it.
    pub has_unknown_shifts: bool,
}

impl Default for DispatchConditions {
    fn default() -> Self {
        Self {
            max_jobs: MAX_BUNDLE as u8,
            seed: 1,
            declines: 0.0,
            answer_s: 0.0,
            travel_noise: 0.0,
            prep_noise: 0.0,
            has_unknown_shifts: false,
        }
    }
}

impl DispatchConditions {
    pub(super) fn check(&self) -> Result<(), String> {
        let ranges = [
            ("the most jobs", self.max_jobs.into(), 1.0..=MAX_BUNDLE as f64),
            ("the share of declines", self.declines, 0.0..=1.0),
            ("the time to answer", self.answer_s, 0.0..=600.0),
            ("the noise in travel times", self.travel_noise, 0.0..=1.0),
            ("the noise in preparation times", self.prep_noise, 0.0..=1.0),
        ];
        match ranges.iter().find(|(_, amount, range)| !range.contains(amount)) {
            Some((name, _, range)) => {
                Err(format!("{name} must be from {} to {}", range.start(), range.end()))
            }
            None => Ok(()),
        }
    }

    /// Returns true if an offer can cost time, so that it must go out early as a live one does.
    pub(super) fn needs_lead(&self) -> bool {
        self.declines > 0.0 || self.answer_s > 0.0 || self.has_unknown_shifts
    }

    pub(super) fn draw_answer_minutes(&self, random: &mut StdRng) -> f64 {
        exponential(random) * self.answer_s / 60.0
    }
}

fn exponential(random: &mut StdRng) -> f64 {
    -(1.0 - random.random::<f64>()).ln()
}

/// Draws a log-normal factor whose mean is 1, by the method of Box and Muller.
pub fn draw_factor(noise: f64, random: &mut StdRng) -> f64 {
    let normal = (2.0 * exponential(random)).sqrt() * (TAU * random.random::<f64>()).cos();
    (noise * normal - noise * noise / 2.0).exp()
}
