//! A command's arguments, and what its keys stand for.

use hexrank_engine::check_fleet_name;
use hexrank_protocol::{Id, Position};

use super::error::{Error, Result, error};
use crate::error::excerpt;

/// Redis stores no place beyond this latitude.
pub const MAX_LAT: f64 = 85.051_128_78;

/// The arguments that are yet to be read.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [&'a [u8]]);

/// Without a fleet, a key is in the token's only one, or else in the default one.
pub enum Key {
    Positions { fleet: Id },
    Queue { fleet: Option<Id>, area_id: Id },
    Events { fleet: Option<Id> },
}

pub fn quoted(word: &[u8]) -> String {
    format!("'{}'", excerpt(String::from_utf8_lossy(word)))
}

/// Returns `None` for a word that nothing can have as its id.
#[inline]
pub fn id(word: &[u8]) -> Option<Id> {
    Id::new(str::from_utf8(word).ok()?).ok()
}

pub fn fleet_name(word: &[u8]) -> Result<Id> {
    let name = id(word).ok_or_else(|| error("a fleet's name is 1 to 64 bytes long"))?;
    check_fleet_name(&name)
        .map_err(|refusal| error(format_args!("the key {}: {}", quoted(word), refusal.message)))?;
    Ok(name)
}

impl Key {
    pub fn new(word: &[u8]) -> Result<Self> {
        let text = str::from_utf8(word).unwrap_or_default();
        let queue =
            |fleet, area_id| Ok(Self::Queue { fleet, area_id: Id::new(area_id).map_err(error)? });
        if let Some(area_id) = text.strip_prefix("queue:") {
            queue(None, area_id)
        } else if let Some((fleet, area_id)) = text.split_once(":queue:") {
            queue(Some(fleet_name(fleet.as_bytes())?), area_id)
        } else if text == "events" {
            Ok(Self::Events { fleet: None })
        } else if let Some(fleet) = text.strip_suffix(":events") {
            Ok(Self::Events { fleet: Some(fleet_name(fleet.as_bytes())?) })
        } else {
            Ok(Self::Positions { fleet: fleet_name(word)? })
        }
    }

    /// The error for a command that does not take this kind of key.
    pub fn wrong_type(&self) -> Error {
        let advice = match self {
            Self::Positions { .. } => {
                "a fleet's positions; read them with GEOSEARCH, GEOPOS, ZSCAN or ZCARD"
            }
            Self::Queue { .. } => {
                "a queue; read it with ZRANGE, ZRANK, ZSCORE or ZCARD, and change it with HX"
            }
            Self::Events { .. } => "a stream of events; read it with XREAD",
        };
        Error::new(
            "WRONGTYPE",
            format_args!("Operation against a key holding the wrong kind of value: it is {advice}"),
        )
    }
}

impl<'a> Words<'a> {
    #[inline]
    pub fn word(&mut self) -> Result<&'a [u8]> {
        self.0.split_off_first().copied().ok_or_else(Error::syntax)
    }

    /// Takes the next word if it is this one, in any case.
    #[inline]
    pub fn flag(&mut self, name: &str) -> bool {
        let is_next = self.0.first().is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes()));
        self.0 = &self.0[usize::from(is_next)..];
        is_next
    }

    pub fn end(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Error::syntax()) }
    }

    pub fn key(&mut self) -> Result<Key> {
        Key::new(self.word()?)
    }

    /// Reads a geo key.
    pub fn fleet(&mut self) -> Result<Id> {
        match self.key()? {
            Key::Positions { fleet } => Ok(fleet),
            other => Err(other.wrong_type()),
        }
    }

    pub fn integer(&mut self) -> Result<i64> {
        parse(self.word()?).ok_or_else(|| error("value is not an integer or out of range"))
    }

    #[inline]
    pub fn float(&mut self) -> Result<f64> {
        parse(self.word()?)
            .filter(|number: &f64| !number.is_nan())
            .ok_or_else(|| error("value is not a valid float"))
    }

    /// Reads a longitude and a latitude, in that order.
    #[inline]
    pub fn position(&mut self) -> Result<Position> {
        let (lng, lat) = (self.float()?, self.float()?);
        match lng.abs() <= 180.0 && lat.abs() <= MAX_LAT {
            true => Ok(Position::new(lat, lng)),
            false => Err(error(format_args!("invalid longitude,latitude pair {lng:.6},{lat:.6}"))),
        }
    }

    /// Reads a unit of length, and returns how many metres it is.
    pub fn unit(&mut self) -> Result<f64> {
        let units = [("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)];
        let unit = units.into_iter().find(|(name, _)| self.flag(name));
        unit.map(|(_, metres)| metres)
            .ok_or_else(|| error("unsupported unit provided. please use M, KM, FT, MI"))
    }
}

#[inline]
pub fn parse<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}
