//! A courier's heading and speed, in one word.

const MAX_HEADING_DEG: f64 = 360.0;
const MAX_SPEED_MPS: f64 = 600.0;

/// Each half holds its number in hundredths, plus one. It is 0 if that number is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Motion(pub u32);

impl Motion {
    pub const UNKNOWN: Self = Self(0);

    /// Devices report a number out of range, such as -1 or 511, for one that they do not know.
    #[inline]
    pub fn new(heading_deg: Option<f64>, speed_mps: Option<f64>) -> Self {
        let half = |number: Option<f64>, max| {
            let known = number.filter(|number| (0.0..=max).contains(number));
            known.map_or(0, |number| (number * 100.0 + 1.5) as u32)
        };
        Self(half(heading_deg, MAX_HEADING_DEG) << 16 | half(speed_mps, MAX_SPEED_MPS))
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
