//! Opening hours, by the restaurant's own clock.

#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use chrono::NaiveDateTime;
use hexrank_client::Timestamp;
use jiff::tz::TimeZone;
use opening_hours::OpeningHours;
use opening_hours_syntax::rules::day::WeekDayRange;
use opening_hours_syntax::rules::time::{Time, TimeSelector};
use opening_hours_syntax::rules::{RuleKind, RuleOperator, RuleSequence};

use crate::error::{Failure, Result, require_text};
use crate::support::time::offset_s;

const OPEN_END: &str = "an open end, as in 17:00+, counts as closing at midnight or at the time before the +; give a closing time";
const HOLIDAYS: &str = "no holidays are known, so PH and SH never apply; give their dates";
const SUN: &str =
    "dawn, sunrise, sunset and dusk count as 06:00, 07:00, 19:00 and 20:00; give times";
const COMMENT: &str = "a comment has no effect, and the hours that it stands by count as open";
const COMMA: &str = "a comma stands between two different kinds of day, and begins a new rule; what is before it is open all day";
const MONTHS: &str =
    "a weekday with [ ] after a list of months counts only for the last; give each month a rule";
const FALLBACK: &str = "a rule after || that closes has no effect";

pub struct Hours {
    /// The rules and their time zone, or `None` if the restaurant is always open.
    rules: Option<(Vec<Rule>, TimeZone)>,
    /// Where the hours are taken in a way that their author may not expect.
    pub warnings: Vec<&'static str>,
    /// Caches the last answer, since every search asks. It is the Unix minute times two, plus one
    /// if the restaurant was open.
    last_answer: AtomicI64,
}

/// One rule. The library says when each applies, and they are combined here, since the library loses
/// the hours after midnight of a rule that follows another.
struct Rule {
    /// The days on which it takes the place of all earlier rules, if it does.
    replaces_on: Option<OpeningHours>,
    times: OpeningHours,
    is_open: bool,
    is_fallback: bool,
}

impl Rule {
    fn new(rule: &RuleSequence, before: Option<&RuleSequence>) -> Option<Self> {
        let alone = |time_selector: TimeSelector| {
            let (kind, operator, comment) = (RuleKind::Open, RuleOperator::Normal, "".into());
            RuleSequence {
                day_selector: rule.day_selector.clone(),
                time_selector,
                kind,
                operator,
                comment,
            }
            .to_string()
            .parse()
            .ok()
        };
        let is_open = rule.kind != RuleKind::Closed;
        // A rule without days adds to one that has them.
        let has_days = !rule.day_selector.is_empty()
            || before.is_some_and(|before| before.day_selector.is_empty());
        let replaces = is_open && has_days && rule.operator == RuleOperator::Normal;
        Some(Self {
            replaces_on: if replaces { Some(alone(TimeSelector::default())?) } else { None },
            times: alone(rule.time_selector.clone())?,
            is_open,
            is_fallback: rule.operator == RuleOperator::Fallback,
        })
    }

    /// Returns whether the restaurant is open, given what the rules before this one say.
    fn apply(&self, was_open: bool, time: NaiveDateTime) -> bool {
        let was_open =
            was_open && !self.replaces_on.as_ref().is_some_and(|days| days.is_open(time));
        if !(self.is_fallback && was_open) && self.times.is_open(time) {
            self.is_open
        } else {
            was_open
        }
    }
}

/// Returns the hours with a space after each comma that ends a rule, and after no other. The library
/// tells the two apart by that space, and so would take `Fr, Sa 17:00-22:00` for open all Friday.
fn with_plain_commas(hours: &str) -> String {
    let mut plain = String::new();
    for (index, part) in hours.trim().trim_end_matches(';').split('"').enumerate() {
        plain += if index > 0 { "\"" } else { "" };
        if index % 2 == 1 {
            plain += part;
            continue;
        }
        for (index, item) in part.replace('–', "-").split(',').enumerate() {
            if index > 0 {
                plain.truncate(plain.trim_end().len());
                plain += if ends_a_rule(&plain) { ", " } else { "," };
            }
            plain += if index > 0 { item.trim_start() } else { item };
        }
    }
    plain
}

fn ends_a_rule(text: &str) -> bool {
    const ENDINGS: [&str; 11] = [
        "off", "closed", "open", "unknown", "24/7", "dawn", "sunrise", "sunset", "dusk", ")", "\"",
    ];
    let text = text.trim_end_matches('+').to_lowercase();
    matches!(text.as_bytes(), [.., b'0'..=b'9', b':', _, b'0'..=b'9'])
        || ENDINGS.iter().any(|ending| text.ends_with(ending))
}

fn warnings(rules: &[RuleSequence]) -> Vec<&'static str> {
    let mut spans = rules.iter().flat_map(|rule| &rule.time_selector.spans);
    let mut weekdays = rules.iter().flat_map(|rule| &rule.day_selector.weekday);
    let by_the_sun = |time: &Time| matches!(time, Time::Variable(_));
    let has_weekday_in_list = |rule: &RuleSequence| matches!(&rule.day_selector.monthday[..], [_, .., last] if last.to_string().contains('['));
    let found = [
        (MONTHS, rules.iter().any(has_weekday_in_list)),
        (
            FALLBACK,
            rules.iter().any(|rule| {
                rule.operator == RuleOperator::Fallback && rule.kind == RuleKind::Closed
            }),
        ),
        (OPEN_END, spans.clone().any(|span| span.open_end)),
        (HOLIDAYS, weekdays.any(|days| matches!(days, WeekDayRange::Holiday { .. }))),
        (SUN, spans.any(|span| by_the_sun(&span.range.start) || by_the_sun(&span.range.end))),
        (
            COMMENT,
            rules.iter().any(|rule| !rule.comment.is_empty() && rule.kind != RuleKind::Closed),
        ),
    ];
    found.into_iter().filter_map(|(warning, is_found)| is_found.then_some(warning)).collect()
}

impl Hours {
    pub fn parse(hours: Option<&str>, time_zone: Option<&str>) -> Result<Self> {
        let unknown = |_| Failure::invalid("time_zone must be a name such as Europe/Copenhagen");
        let (zone, last_answer) =
            (time_zone.map(TimeZone::get).transpose().map_err(unknown)?, AtomicI64::new(-2));
        let Some(hours) = hours else {
            return Ok(Self { rules: None, warnings: Vec::new(), last_answer });
        };
        require_text("hours", hours, 1000)?;
        let malformed = || {
            Failure::invalid(format!(
                "hours {hours:?} are not in OpenStreetMap's syntax, such as \"Mo-Sa 11:30-02:00; Su off\""
            ))
        };
        // Hours that were once stored must always be read.
        let (parsed, of_comma) = match opening_hours_syntax::parse(&with_plain_commas(hours)) {
            Ok(parsed) => (parsed.rules, None),
            Err(_) => {
                (opening_hours_syntax::parse(hours).map_err(|_| malformed())?.rules, Some(COMMA))
            }
        };
        let befores = [None].into_iter().chain(parsed.iter().map(Some));
        let rules = parsed.iter().zip(befores).map(|(rule, before)| Rule::new(rule, before));
        let rules = rules.collect::<Option<_>>().ok_or_else(malformed)?;
        let zone = zone.ok_or_else(|| Failure::invalid("hours need a time_zone"))?;
        let warnings = warnings(&parsed).into_iter().chain(of_comma).collect();
        Ok(Self { rules: Some((rules, zone)), warnings, last_answer })
    }

    pub fn is_open_at(&self, time: Timestamp) -> bool {
        let Some((rules, zone)) = &self.rules else { return true };
        let (minute, last) = (time.unix_ms() / 60_000, self.last_answer.load(Relaxed));
        if last >> 1 == minute {
            return last & 1 == 1;
        }
        let local = chrono::DateTime::from_timestamp(minute * 60 + offset_s(minute * 60, zone), 0);
        let is_open = local.is_some_and(|local| {
            rules.iter().fold(false, |is_open, rule| rule.apply(is_open, local.naive_utc()))
        });
        self.last_answer.store(minute << 1 | i64::from(is_open), Relaxed);
        is_open
    }
}
