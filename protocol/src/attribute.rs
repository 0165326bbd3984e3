use std::fmt;
use std::str::FromStr;

use macro_rules_attribute::apply;
use serde::{Deserialize, Serialize, Serializer};

use crate::Id;
use crate::codec::{Codec, DecodeError, Decoder};
use crate::derives::value;

/// The value of one of a courier's attributes.
#[apply(value!)]
#[repr(u8)]
#[serde(untagged, expecting = "an attribute must be a number or a text, or null to remove it")]
pub enum AttributeValue {
    /// A finite number.
    #[serde(serialize_with = "whole_if_possible")]
    Number(f64) = 0,
    /// A text of up to 128 bytes.
    Text(String) = 1,
    /// A later server has sent a kind of value that this release does not know.
    #[codec(unknown)]
    #[serde(skip_deserializing)]
    Unknown = 255,
}

/// A caller who sets 4 seats must not read back 4.0, which some languages refuse as an integer.
fn whole_if_possible<S: Serializer>(number: &f64, out: S) -> Result<S::Ok, S::Error> {
    match number.fract() == 0.0 && number.abs() < 1e18 {
        true => out.serialize_i64(*number as i64),
        false => out.serialize_f64(*number),
    }
}

impl From<f64> for AttributeValue {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<i32> for AttributeValue {
    fn from(number: i32) -> Self {
        Self::Number(number.into())
    }
}

impl From<&str> for AttributeValue {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

/// A condition on one attribute, written as its name, a comparison and a value.
///
/// A courier who lacks the attribute meets no condition on it, not even one with `!=`.
///
/// ```
/// use hexrank_protocol::Condition;
///
/// let roomy: Condition = "seats>=4".parse()?;
/// assert!(roomy.holds_for(&6.into()) && !roomy.holds_for(&"many".into()));
/// # Ok::<(), hexrank_protocol::InvalidCondition>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Condition {
    name: Id,
    comparison: Comparison,
    text: String,
    number: Option<f64>,
}

/// How a [`Condition`] compares. It is for the server, and may change in any release.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Comparison {
    Unequal,
    AtMost,
    AtLeast,
    Equal,
    Below,
    Above,
}

/// The signs are in the order of the variants, and the longer ones come first.
const SIGNS: [(&str, Comparison); 6] = [
    ("!=", Comparison::Unequal),
    ("<=", Comparison::AtMost),
    (">=", Comparison::AtLeast),
    ("=", Comparison::Equal),
    ("<", Comparison::Below),
    (">", Comparison::Above),
];
const SIGN_CHARACTERS: [char; 4] = ['!', '<', '=', '>'];

/// Text that is not a [`Condition`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidCondition(&'static str);

impl Condition {
    /// Whether an attribute with this value meets the condition. Numbers compare as numbers, and
    /// texts are only ever equal or unequal.
    pub fn holds_for(&self, value: &AttributeValue) -> bool {
        match (value, self.number, self.comparison) {
            (AttributeValue::Number(own), Some(given), comparison) => match comparison {
                Comparison::Unequal => *own != given,
                Comparison::AtMost => *own <= given,
                Comparison::AtLeast => *own >= given,
                Comparison::Equal => *own == given,
                Comparison::Below => *own < given,
                Comparison::Above => *own > given,
            },
            (AttributeValue::Text(own), _, Comparison::Equal) => *own == self.text,
            (AttributeValue::Text(own), _, Comparison::Unequal) => *own != self.text,
            (_, _, comparison) => comparison == Comparison::Unequal,
        }
    }

    /// The name of the attribute.
    pub fn name(&self) -> &Id {
        &self.name
    }

    /// The comparison, and the value as text and as a number. It is for the server.
    #[doc(hidden)]
    pub fn parts(&self) -> (Comparison, &str, Option<f64>) {
        (self.comparison, &self.text, self.number)
    }

    /// Whether an attribute may have this name. It is for the server.
    #[doc(hidden)]
    pub fn allows_name(name: &Id) -> bool {
        name.as_str().chars().all(|letter| letter.is_alphanumeric() || "-_.:".contains(letter))
    }
}

impl FromStr for Condition {
    type Err = InvalidCondition;

    fn from_str(whole: &str) -> Result<Self, InvalidCondition> {
        let malformed = InvalidCondition(
            "a condition is an attribute's name, one of = != < <= > >=, and a value, as in seats>=4",
        );
        let (name, rest) = whole.split_at(whole.find(SIGN_CHARACTERS).ok_or(malformed)?);
        let name = Id::new(name.trim()).ok().filter(Self::allows_name).ok_or(malformed)?;
        let signed = |(sign, comparison)| Some((comparison, rest.strip_prefix(sign)?));
        let (comparison, text) = SIGNS.into_iter().find_map(signed).ok_or(malformed)?;
        // Otherwise `==` or `=>` would quietly match nobody.
        let text = Some(text.trim()).filter(|text| !text.starts_with(SIGN_CHARACTERS));
        let text = text.ok_or(malformed)?.to_owned();
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        if number.is_none() && !matches!(comparison, Comparison::Equal | Comparison::Unequal) {
            return Err(InvalidCondition("<, <=, > and >= must be followed by a number"));
        }
        Ok(Self { name, comparison, text, number })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}{}", self.name, SIGNS[self.comparison as usize].0, self.text)
    }
}

impl TryFrom<String> for Condition {
    type Error = InvalidCondition;

    fn try_from(text: String) -> Result<Self, InvalidCondition> {
        text.parse()
    }
}

impl From<Condition> for String {
    fn from(condition: Condition) -> Self {
        condition.to_string()
    }
}

/// On the wire a condition is its text.
impl Codec for Condition {
    fn encode(&self, out: &mut Vec<u8>) {
        self.to_string().encode(out);
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        input
            .read::<String>()?
            .parse()
            .map_err(|InvalidCondition(cause)| DecodeError::Invalid(cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_compare_as_numbers_and_texts_as_they_are_written() {
        let values: [AttributeValue; 4] = [4.into(), 7.into(), "007".into(), "car".into()];
        for (condition, expected) in [
            ("a=4.0", [true, false, false, false]),
            ("a=007", [false, true, true, false]),
            (" a = car ", [false, false, false, true]),
            ("a!=car", [true, true, true, false]),
            ("a!=7", [true, false, true, true]),
            ("a>4", [false, true, false, false]),
            ("a>=4", [true, true, false, false]),
            ("a<7", [true, false, false, false]),
            ("a<=7", [true, true, false, false]),
        ] {
            let parsed: Condition = condition.parse().unwrap();
            assert_eq!(
                values.each_ref().map(|value| parsed.holds_for(value)),
                expected,
                "{condition}"
            );
            assert_eq!(parsed.to_string(), condition.replace(' ', ""));
        }
    }

    #[test]
    fn a_slip_is_no_condition() {
        for wrong in [
            "seats",
            "=4",
            "seats==4",
            "seats=>4",
            "seats<>4",
            "seats!4",
            "seats>four",
            "a b=1",
            "a>nan",
        ] {
            assert!(wrong.parse::<Condition>().is_err(), "{wrong}");
        }
    }
}
