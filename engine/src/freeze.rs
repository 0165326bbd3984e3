//! Freezing expiry, for when pings stop arriving through no fault of the couriers.
//!
//! The engine only records a freeze. The server counts the frozen time as excused, which is what
//! makes silence start afresh afterwards and kept places last.

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{Actor, EventKind, Expiry, FreezeExpiry, Reason, ThawExpiry, Timestamp};

use crate::commands::{Definition, Target};
use crate::engine::Timer;
use crate::events::Subject;
use crate::{Engine, Result, Role, Tick, checks, ticks};

pub(crate) const FREEZE_EXPIRY: Definition<FreezeExpiry, Expiry> = Definition {
    role: Role::Admin,
    check: |command, _| checks::reason(&command.reason).and(checks::ttl(command.ttl)),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::freeze_expiry,
};

pub(crate) const THAW_EXPIRY: Definition<ThawExpiry, Expiry> = Definition {
    role: Role::Admin,
    check: |command, _| checks::reason(&command.reason),
    target: |_| Target::Nobody,
    growth: |_, _| None,
    effect: Engine::thaw_expiry,
};

#[derive(Debug, Clone, PartialEq, Codec)]
pub(crate) struct Freeze {
    pub by: Actor,
    pub since: Tick,
    pub frozen_at: Timestamp,
    pub deadline: Option<Tick>,
}

impl Freeze {
    pub fn timer(&self) -> Option<(Tick, Timer)> {
        Some((self.deadline?, Timer::Freeze))
    }
}

impl Engine {
    /// Whether expiry is frozen, by an operator or by the server.
    #[inline]
    pub fn is_frozen(&self) -> bool {
        self.state.freeze.is_some()
    }

    /// When the server froze expiry by itself, if that freeze is still on.
    pub fn outage_since(&self) -> Option<Tick> {
        let freeze = self.state.freeze.as_ref()?;
        (freeze.by == Actor::Server).then_some(freeze.since)
    }

    /// Reads whether expiry is frozen, and by whom.
    pub fn get_expiry(&self) -> Expiry {
        let (freeze, now) = (self.state.freeze.as_ref(), self.state.now);
        Expiry::builder()
            .frozen(freeze.is_some())
            .maybe_by(freeze.map(|freeze| freeze.by.clone()))
            .maybe_frozen_at(freeze.map(|freeze| freeze.frozen_at))
            .maybe_thaws_at(freeze.and_then(|freeze| Some(now.wall_at(freeze.deadline?))))
            .build()
    }

    /// Whether the server may have failed to hear a courier at any time since `tick`.
    pub(crate) fn has_had_trouble_since(&self, tick: Tick) -> bool {
        self.is_frozen() || self.state.troubled_at >= tick
    }

    fn freeze_expiry(&mut self, command: &FreezeExpiry) -> Result<Expiry> {
        self.attribute_to(&command.author, &command.reason);
        self.freeze(command.ttl.map(|ttl| self.state.now.tick + ticks(ttl)));
        Ok(self.get_expiry())
    }

    fn thaw_expiry(&mut self, command: &ThawExpiry) -> Result<Expiry> {
        self.attribute_to(&command.author, &command.reason);
        self.thaw();
        Ok(self.get_expiry())
    }

    /// Starts or ends the server's own freeze, which neither replaces nor ends an operator's.
    pub(crate) fn set_outage(&mut self, is_on: bool) {
        if is_on && !self.is_frozen() {
            self.freeze(None);
        } else if !is_on && self.outage_since().is_some() {
            self.thaw();
        }
    }

    pub(crate) fn thaw(&mut self) {
        if self.remove_freeze() {
            self.emit(EventKind::Expiry, Reason::Thawed, Subject::Server);
        }
    }

    fn freeze(&mut self, deadline: Option<Tick>) {
        self.remove_freeze();
        let (by, now) = (self.actor.clone(), self.state.now);
        let freeze = Freeze { by, since: now.tick, frozen_at: now.wall, deadline };
        self.timers.extend(freeze.timer());
        self.state.freeze = Some(freeze);
        self.emit(EventKind::Expiry, Reason::Frozen, Subject::Server);
    }

    /// Returns whether there was a freeze.
    fn remove_freeze(&mut self) -> bool {
        let Some(freeze) = self.state.freeze.take() else { return false };
        if let Some(timer) = freeze.timer() {
            self.timers.remove(&timer);
        }
        true
    }
}
