//! Numbers, with a decimal point or comma, and with or without marks between the thousands.

use std::fmt;

use crate::text::is_digits;

/// These can only stand between thousands.
const THOUSANDS_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Why text is not the number that was wanted. It reads as the end of a sentence about the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NumberError {
    /// It is no number at all.
    Malformed,
    /// It is infinite, or `NaN`.
    NotFinite,
    /// Its mark could stand before decimals or between thousands.
    Ambiguous,
    /// It has a fraction.
    NotWhole,
    /// A spreadsheet has cut it to a few digits and an exponent.
    Rounded,
}

impl fmt::Display for NumberError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Malformed => "is not a number",
            Self::NotFinite => "is not finite",
            Self::Ambiguous => "is ambiguous, since its mark could stand before decimals or between thousands; write it without a mark for thousands",
            Self::NotWhole => "is not a whole number",
            Self::Rounded => "has been rounded by a spreadsheet; format the column as a whole number",
        })
    }
}

/// Reads a number that is too small to have thousands, so that any comma is a decimal one.
pub fn degrees(text: &str) -> Result<f64, NumberError> {
    let text = text.trim().trim_end_matches('°');
    match text.parse().or_else(|_| text.replace(',', ".").replace('−', "-").parse::<f64>()) {
        Ok(number) if number.is_finite() => Ok(number),
        Ok(_) => Err(NumberError::NotFinite),
        Err(_) => Err(NumberError::Malformed),
    }
}

/// Reads a number that may have thousands and decimals. A lone point is a decimal one, as in JSON.
pub fn number(text: &str) -> Result<f64, NumberError> {
    let text = text.trim();
    let Some(mark) =
        text.chars().find(|mark| THOUSANDS_MARKS.contains(mark) || ".,".contains(*mark))
    else {
        return degrees(text);
    };
    let decimal_mark = |other| other != mark && ".,".contains(other);
    let (whole, decimals) = text.split_at(text.find(decimal_mark).unwrap_or(text.len()));
    let is_lone = text.matches(mark).count() == 1 && decimals.is_empty();
    match mark {
        _ if !is_in_thousands(whole, mark) => degrees(text),
        '.' if is_lone => degrees(text),
        ',' if is_lone => Err(NumberError::Ambiguous),
        _ => degrees(&(whole.replace(mark, "") + decimals)),
    }
}

/// Fails if a lone point could stand between thousands. That is in doubt in a whole number, and beside decimal commas.
pub fn check_lone_point(text: &str) -> Result<(), NumberError> {
    let text = text.trim();
    if text.matches('.').count() == 1 && is_in_thousands(text, '.') {
        Err(NumberError::Ambiguous)
    } else {
        Ok(())
    }
}

fn is_in_thousands(text: &str, mark: char) -> bool {
    let Some((first, rest)) = text.trim_start_matches('-').split_once(mark) else { return false };
    is_digits(first)
        && first.len() <= 3
        && !first.starts_with('0')
        && rest.split(mark).all(|group| group.len() == 3 && is_digits(group))
}

/// Reads a whole number, which may be written as `500.0`.
pub fn count(text: &str) -> Result<i64, NumberError> {
    let text = text.trim();
    check_lone_point(text)?;
    match number(text)? {
        _ if crate::text::is_rounded(text) && text.contains('E') => Err(NumberError::Rounded),
        number if number.fract() == 0.0 && number.abs() < 1e15 => Ok(number as i64),
        _ => Err(NumberError::NotWhole),
    }
}

/// Reads a fraction of one, which may be written as a percentage.
pub fn share(text: &str) -> Result<f64, NumberError> {
    match text.trim().strip_suffix('%') {
        // Dividing by 100 would not always give the number that `0.97` gives.
        Some(percent) => degrees(&format!("{}e-2", degrees(percent)?)),
        None => degrees(text),
    }
}
