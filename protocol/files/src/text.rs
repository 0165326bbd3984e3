//! Text: its encoding, and the values that are written as words.

use std::borrow::Cow;
use std::io::Read;

/// What databases, R and data frames write for no value.
const EMPTY_IN_ANY_CASE: [&str; 6] = ["", "null", "na", "n/a", "\\n", "<na>"];
const EMPTY_IN_PYTHON: [&str; 2] = ["None", "NaT"];
const FAILED_FORMULAS: [&str; 9] =
    ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"];
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// Reads bytes as UTF-8 without its byte-order mark, or as UTF-16 if the mark says so.
pub fn decode(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Shortens a value that may be long, so that a message can quote it.
pub fn excerpt(value: impl std::fmt::Display) -> String {
    const MAX_CHARS: usize = 120;
    let text = value.to_string();
    text.char_indices()
        .nth(MAX_CHARS)
        .map_or(text.clone(), |(end, _)| format!("{}...", &text[..end]))
}

/// Whether the text stands for no value. It is not asked of names, since a region may be called `NA`.
pub fn is_empty(text: &str) -> bool {
    let text = text.trim();
    EMPTY_IN_ANY_CASE.iter().any(|empty| text.eq_ignore_ascii_case(empty))
        || EMPTY_IN_PYTHON.contains(&text)
}

/// Reads a yes or a no.
pub fn flag(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" | "1.0" => Ok(true),
        "false" | "f" | "no" | "n" | "0" | "0.0" => Ok(false),
        _ => Err("is neither yes nor no"),
    }
}

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the text is a long number as a spreadsheet shows it, such as `3.52094E+14`.
pub(crate) fn is_rounded(text: &str) -> bool {
    let Some((digits, exponent)) = text.split_once("E+").or(text.split_once("e+")) else {
        return false;
    };
    let (first, rest) = digits.split_once(['.', ',']).unwrap_or((digits, "0"));
    first.len() == 1 && [first, rest, exponent].into_iter().all(is_digits)
}

pub(crate) fn check_formula(text: &str) -> Result<(), &'static str> {
    match FAILED_FORMULAS.contains(&text)
        || (text.len() > 2 && text.bytes().all(|byte| byte == b'#'))
    {
        true => Err("is what a spreadsheet shows in place of a value"),
        false => Ok(()),
    }
}

/// Reads an id or another name from a cell. A data frame writes the numbers of a column that has
/// a gap as `17.0`.
pub fn name(text: &str) -> Result<&str, &'static str> {
    check_formula(text)?;
    let is_date =
        |(day, month): (&str, &str)| day.len() <= 2 && is_digits(day) && MONTHS.contains(&month);
    if is_rounded(text) {
        Err("has been rounded by a spreadsheet; format the column as text, and fill it again")
    } else if text.split_once('-').is_some_and(is_date) {
        Err("has been made a date by a spreadsheet; format the column as text, and fill it again")
    } else {
        Ok(text.strip_suffix(".0").filter(|whole| is_digits(whole)).unwrap_or(text))
    }
}

/// Reads names from a list of JSON, Python, PostgreSQL or GDAL, or from between `|`, `;` or `,`.
pub fn list(text: &str) -> Result<Vec<String>, &'static str> {
    const NO_LIST: &str = "must be an array of text";
    check_formula(text)?;
    let within = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let of_gdal =
        within('(', ')').and_then(|inner| inner.split_once(':')).filter(|(len, _)| is_digits(len));
    let names = match text.chars().next() {
        Some('[') if text.contains('"') => return serde_json::from_str(text).map_err(|_| NO_LIST),
        Some('[') => return serde_json::from_str(&text.replace('\'', "\"")).map_err(|_| NO_LIST),
        Some('{') => within('{', '}')
            .filter(|inner| !inner.is_empty() && !inner.contains('"'))
            .ok_or(NO_LIST)?,
        _ => of_gdal.map_or(text, |(_, names)| names),
    };
    Ok(names
        .split(['|', ';', ','])
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect())
}

/// Python writes a gap in a column as a bare `NaN`, which is not JSON. This puts `value` in its place.
pub fn replace_bare_nan<'a>(json: &'a str, value: &str) -> Cow<'a, str> {
    let (mut replaced, mut copied, mut is_in_string, mut is_escaped) =
        (String::new(), 0, false, false);
    for (at, byte) in json.bytes().enumerate().take(json.rfind("NaN").map_or(0, |last| last + 1)) {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b'N' if !is_in_string && at >= copied && json[at..].starts_with("NaN") => {
                replaced.extend([&json[copied..at], value]);
                copied = at + "NaN".len();
            }
            _ => {}
        }
    }
    if copied == 0 { json.into() } else { (replaced + &json[copied..]).into() }
}
