//! Freezing expiry, for when the pings stop coming through no fault of the couriers.
//!
//! The engine only records a freeze. The writer counts its time as the server's own trouble, which
//! is what makes silence start afresh and kept places last.

use hexrank_protocol::{Actor, EventKind, Expiry, FreezeExpiry, Reason, ThawExpiry, Timestamp};

use super::{Engine, Timer};
use crate::clock::{Tick, ticks};

#[derive(Debug, Clone, PartialEq)]
pub struct Freeze {
    pub by: Actor,
    pub since: Tick,
    pub frozen_at: Timestamp,
    pub deadline: Option<Tick>,
}

impl Freeze {
    pub(super) fn timer(&self) -> Option<(Tick, Timer)> {
        Some((self.deadline?, Timer::Freeze))
    }
}

impl Engine {
    pub fn is_frozen(&self) -> bool {
        self.state.freeze.is_some()
    }

    /// When the server froze expiry by itself, if that freeze is on.
    pub fn outage_since(&self) -> Option<Tick> {
        self.state.freeze.as_ref().filter(|it| it.by == Actor::Server).map(|it| it.since)
    }

    pub(super) fn has_had_trouble_since(&self, tick: Tick) -> bool {
        self.is_frozen() || self.state.troubled_at >= tick
    }

    pub(super) fn freeze_expiry(&mut self, command: &FreezeExpiry) -> Expiry {
        self.sign(&command.author, &command.reason);
        self.freeze(command.ttl.map(|ttl| self.state.now.tick + ticks(ttl)));
        self.describe_expiry()
    }

    pub(super) fn thaw_expiry(&mut self, command: &ThawExpiry) -> Expiry {
        self.sign(&command.author, &command.reason);
        self.thaw();
        self.describe_expiry()
    }

    /// An operator's freeze is neither replaced nor ended by the server's.
    pub(super) fn set_outage(&mut self, is_on: bool) {
        if is_on && !self.is_frozen() {
            self.freeze(None);
        } else if !is_on && self.outage_since().is_some() {
            self.thaw();
        }
    }

    pub(super) fn thaw(&mut self) {
        if self.take_freeze() {
            self.emit(EventKind::Expiry, Reason::Thawed, |_| {});
        }
    }

    pub(super) fn describe_expiry(&self) -> Expiry {
        let (freeze, now) = (self.state.freeze.as_ref(), self.state.now);
        Expiry::builder()
            .frozen(freeze.is_some())
            .maybe_by(freeze.map(|it| it.by.clone()))
            .maybe_frozen_at(freeze.map(|it| it.frozen_at))
            .maybe_thaws_at(freeze.and_then(|it| Some(now.wall_at(it.deadline?))))
            .build()
    }

    fn freeze(&mut self, deadline: Option<Tick>) {
        self.take_freeze();
        let (by, now) = (self.cause.1.clone(), self.state.now);
        let freeze = Freeze { by, since: now.tick, frozen_at: now.wall, deadline };
        self.timers.extend(freeze.timer());
        self.state.freeze = Some(freeze);
        self.emit(EventKind::Expiry, Reason::Frozen, |_| {});
    }

    fn take_freeze(&mut self) -> bool {
        let Some(freeze) = self.state.freeze.take() else { return false };
        if let Some(timer) = freeze.timer() {
            self.timers.remove(&timer);
        }
        true
    }
}
