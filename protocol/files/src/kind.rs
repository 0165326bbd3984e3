//! The kinds of value that a field can have, and how each becomes the JSON that a clean file would hold.

use serde_json::Value;

use crate::layout::{Field, Layout};
use crate::number::{self, NumberError};
use crate::text::{self, excerpt};

/// A JSON number from here on has lost its last digits.
const LARGEST_EXACT: f64 = 9e15;

/// What a field holds.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Any text.
    Text,
    /// An id or another name.
    Name,
    /// Text that this function checks, and puts in its usual form.
    Tidied(fn(&str) -> Result<String, String>),
    /// A latitude or a longitude.
    Degrees,
    /// Any number.
    Number,
    /// A whole number.
    Count,
    /// A whole number of a currency's minor unit.
    MinorUnits,
    /// A fraction of one.
    Share,
    /// A yes or a no.
    Flag,
    /// A list of names.
    Names,
    /// A list of objects with these fields. A table's cell holds it as JSON.
    Records(&'static [Field]),
}

impl Kind {
    /// Reads a value of this kind, or `None` if it is empty. The error begins with the value.
    pub fn read(self, value: &Value) -> Result<Option<Value>, String> {
        let wrong = |cause: String| format!("{} {cause}", excerpt(value));
        match (self, value) {
            (_, Value::Null) => Ok(None),
            (_, Value::String(text)) => self.read_text(text).map_err(wrong),
            (Self::Records(fields), Value::Array(items)) => records(fields, items).map(Some),
            (Self::Names, Value::Array(_)) | (Self::Flag, Value::Bool(_)) => {
                Ok(Some(value.clone()))
            }
            (Self::Name, Value::Number(number))
                if number.is_f64() && number.as_f64() > Some(LARGEST_EXACT) =>
            {
                Err(wrong("has lost its last digits; export the column as text".to_owned()))
            }
            (
                Self::Text | Self::Name | Self::Tidied(_) | Self::Flag | Self::Names,
                Value::Number(_),
            ) => self.read_text(&without_zero_fraction(value).to_string()).map_err(wrong),
            (Self::Count | Self::MinorUnits, Value::Number(_))
                if without_zero_fraction(value).is_f64() =>
            {
                Err(wrong(NumberError::NotWhole.to_string()))
            }
            (
                Self::Degrees | Self::Number | Self::Count | Self::MinorUnits | Self::Share,
                Value::Number(_),
            ) => Ok(Some(without_zero_fraction(value))),
            _ => Err(wrong(format!("is not {}", self.description()))),
        }
    }

    fn read_text(self, text: &str) -> Result<Option<Value>, String> {
        let is_text = matches!(self, Self::Text | Self::Name | Self::Tidied(_));
        if text.is_empty()
            || (!is_text && (text::is_empty(text) || text.eq_ignore_ascii_case("nan")))
        {
            return Ok(None);
        }
        text::check_formula(text)?;
        let real = |number: Result<f64, NumberError>| {
            number
                .map(|number| without_zero_fraction(&number.into()))
                .map_err(|error| error.to_string())
        };
        let has_cents =
            text.rsplit_once(['.', ',']).is_some_and(|(_, decimals)| decimals.len() == 2);
        Ok(Some(match self {
            Self::Text => text.into(),
            Self::Name => text::name(text)?.into(),
            Self::Tidied(tidy) => tidy(text)?.into(),
            Self::Degrees => real(number::degrees(text))?,
            Self::Number => real(number::number(text))?,
            Self::Share => real(number::share(text))?,
            Self::MinorUnits if has_cents => {
                return Err(
                    "looks like a price with decimals; give it in the minor unit, such as cents"
                        .to_owned(),
                );
            }
            Self::Count | Self::MinorUnits => {
                number::count(text).map_err(|error| error.to_string())?.into()
            }
            Self::Flag => text::flag(text)?.into(),
            Self::Names => text::list(text.trim())?.into(),
            Self::Records(fields) => records(
                fields,
                &serde_json::from_str::<Vec<Value>>(text).map_err(|_| "is not a JSON array")?,
            )?,
        }))
    }

    fn description(self) -> &'static str {
        match self {
            Self::Text | Self::Name | Self::Tidied(_) => "text",
            Self::Flag => "a yes or a no",
            Self::Names | Self::Records(_) => "a list",
            _ => "a number",
        }
    }
}

fn without_zero_fraction(value: &Value) -> Value {
    match value.as_f64() {
        Some(number) if value.is_f64() && number.fract() == 0.0 && number.abs() < LARGEST_EXACT => {
            (number as i64).into()
        }
        _ => value.clone(),
    }
}

fn records(fields: &'static [Field], items: &[Value]) -> Result<Value, String> {
    let layout = Layout::new(fields);
    let record = |(index, item): (usize, &Value)| {
        let members = item.as_object().ok_or_else(|| format!("[{index}] is not an object"))?;
        let members =
            Vec::from_iter(members.iter().map(|(name, value)| (name.as_str(), value.clone())));
        let refuse = |name: &str| Err(format!("there is no field {:?}", excerpt(name)));
        layout.read(&members, refuse).map_err(|cause| format!("[{index}]: {cause}"))
    };
    items.iter().enumerate().map(record).collect()
}
