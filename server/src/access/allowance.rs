//! A limit on the requests in a second, for a token or a fleet.

use std::num::NonZeroU32;

use governor::{DefaultDirectRateLimiter, Quota};

/// Up to a second's worth of requests may come at once. Taking one takes no lock.
pub struct Allowance {
    pub per_second: NonZeroU32,
    limiter: DefaultDirectRateLimiter,
}

impl Allowance {
    pub fn new(per_second: NonZeroU32) -> Self {
        // The limiter counts whole nanoseconds between requests.
        let rate = per_second.min(const { NonZeroU32::new(1_000_000_000).unwrap() });
        Self { per_second, limiter: DefaultDirectRateLimiter::direct(Quota::per_second(rate)) }
    }

    /// Takes one request, and returns false if there is none left just now.
    pub fn take(&self) -> bool {
        self.limiter.check().is_ok()
    }
}
