//! A courier's heading and speed, in one word.

use hexrank_protocol::PingRefusal;

const MAX_HEADING_DEG: f64 = 360.0;
const MAX_SPEED_MPS: f64 = 600.0;

/// Each half holds its number in hundredths, plus one. It is 0 if that number is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Motion(pub u32);

impl Motion {
    pub const UNKNOWN: Self = Self(0);

    /// Phones report a negative number for one that they do not know.
    #[inline]
    pub fn new(heading_deg: Option<f64>, speed_mps: Option<f64>) -> Result<Self, PingRefusal> {
        let half = |number: Option<f64>, max| match number {
            Some(number) if !number.is_finite() => Err(PingRefusal::NotFinite),
            Some(number) if number > max => Err(PingRefusal::Malformed),
            Some(number) if number >= 0.0 => Ok((number * 100.0 + 1.5) as u32),
            _ => Ok(0),
        };
        Ok(Self(half(heading_deg, MAX_HEADING_DEG)? << 16 | half(speed_mps, MAX_SPEED_MPS)?))
    }

    #[inline]
    pub fn heading_deg(self) -> Option<f64> {
        number(self.0 >> 16)
    }

    #[inline]
    pub fn speed_mps(self) -> Option<f64> {
        number(self.0 & 0xffff)
    }
}

#[inline]
fn number(half: u32) -> Option<f64> {
    half.checked_sub(1).map(|hundredths| f64::from(hundredths) / 100.0)
}
