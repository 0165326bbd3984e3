//! Checks that several sections of the settings share.

use hexrank_client::Millis;

pub const MAX_AMOUNT: f64 = 1e7;

pub fn seconds(duration: Millis) -> f64 {
    duration.get() as f64 / 1e3
}

pub fn above_zero(amounts: &[(&str, f64)]) -> Result<(), String> {
    match amounts.iter().find(|(_, amount)| !(*amount > 0.0 && *amount <= MAX_AMOUNT)) {
        Some((name, _)) => Err(format!("{name} must be above 0, and at most {MAX_AMOUNT}")),
        None => Ok(()),
    }
}

/// Checks that each amount is within its range. An entry is a name, the amount, its minimum and its
/// maximum.
pub fn within(section: &str, amounts: &[(&str, f64, f64, f64)]) -> Result<(), String> {
    match amounts.iter().find(|(_, amount, least, most)| !(least..=most).contains(&amount)) {
        Some((name, _, least, most)) => {
            Err(format!("{section}.{name} must be from {least} to {most}"))
        }
        None => Ok(()),
    }
}

pub fn is_http_url(url: &str) -> bool {
    reqwest::Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme()))
}
