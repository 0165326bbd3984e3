//! How long a connection may keep the server waiting.

use hexrank_engine::{Tick, ticks};
use hexrank_protocol::{Code, Refusal};

use crate::config::Limits;

/// What a connection has done since its time limits were last checked. The check runs about once a
/// second, so that serving a request need not read a clock.
pub struct Timeouts {
    /// A request or the handshake was completed since the last check.
    pub has_served: bool,
    /// The client has taken some bytes since the last check.
    pub has_sent: bool,
    active_at: Tick,
    incomplete_since: Option<Tick>,
    unread_since: Option<Tick>,
}

/// What a connection is waiting for.
pub struct Wait {
    pub is_incomplete: bool,
    pub has_unread: bool,
    pub is_owed: bool,
}

pub enum Overdue {
    Request(Refusal),
    /// The client is idle, or not reading, and so there is nothing to tell it.
    Client,
}

impl Timeouts {
    pub fn new(now: Tick) -> Self {
        let (has_served, has_sent, incomplete_since, unread_since) =
            (false, false, Some(now), None);
        Self { has_served, has_sent, active_at: now, incomplete_since, unread_since }
    }

    pub fn is_quiet(&self) -> bool {
        !self.has_served && !self.has_sent
    }

    pub fn check(&mut self, wait: Wait, limits: &Limits, now: Tick) -> Option<Overdue> {
        if !self.is_quiet() || wait.is_owed {
            self.active_at = now;
        }
        let has_lasted = |since: &mut Option<Tick>, is_waiting: bool, has_moved: &mut bool| {
            let earlier = since.filter(|_| !*has_moved);
            (*since, *has_moved) = (is_waiting.then(|| earlier.unwrap_or(now)), false);
            since.is_some_and(|since| now - since >= ticks(limits.request))
        };
        let is_slow =
            has_lasted(&mut self.incomplete_since, wait.is_incomplete, &mut self.has_served);
        let is_not_reading =
            has_lasted(&mut self.unread_since, wait.has_unread, &mut self.has_sent);
        if is_not_reading || now - self.active_at >= ticks(limits.idle) {
            return Some(Overdue::Client);
        }
        let message = "a request took longer than limits.request_s to arrive";
        is_slow.then(|| Overdue::Request(Refusal::new(Code::Invalid, message)))
    }
}
