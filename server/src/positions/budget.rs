//! A bound on the work of a search, so that a thread which serves others can give up a long one.

/// How many more steps a search may take. A step is about the work of looking at one courier.
pub struct Budget(i64);

/// The search was given up, and says nothing of its answer.
#[derive(Debug, PartialEq)]
pub struct OverBudget;

impl Budget {
    pub const fn unlimited() -> Self {
        Self(i64::MAX)
    }

    pub const fn of(steps: u32) -> Self {
        Self(steps as i64)
    }

    pub fn left(&self) -> u32 {
        self.0.clamp(0, u32::MAX.into()) as u32
    }

    #[inline]
    pub fn covers(&self, steps: usize) -> bool {
        steps as i64 <= self.0
    }

    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<(), OverBudget> {
        self.0 -= steps as i64;
        if self.0 < 0 { Err(OverBudget) } else { Ok(()) }
    }
}
