//! What the writer adds to the recording, so that a replay of it gives the live queues.

use hexrank_engine::{Change, Input, ListKind, LoggedCommand, Profile, Role, Slot, Tick};
use hexrank_protocol::{Id, Timestamp};

use super::FleetRounds;
use crate::input::recorded::{Action, Fact, Line, Standing};
use crate::positions::ping::CheckedPing;

/// The fleet's clock as it stood when its trouble was last looked at.
#[derive(Clone, Copy, Default)]
pub struct SeenTrouble {
    troubled_at: Tick,
    excused: Tick,
}

impl FleetRounds {
    /// Each line goes at once, since an I/O thread may record the courier's next ping at any moment.
    fn record(&self, lines: Vec<Line>) {
        self.node.recorder.get().inspect(|recorder| recorder.record(&self.fleet.name, lines));
    }

    fn record_fact(&self, courier_id: Option<Id>, fact: Fact) {
        self.record(vec![Line::of_fact(courier_id, self.now.wall, fact)]);
    }

    fn standing(&self, slot: Slot) -> Standing {
        Standing::new(
            self.engine.packed_status(slot),
            Profile::or_empty(self.engine.shared_profile(slot)),
        )
    }

    /// The ping must have been applied, or have been found to change nothing.
    pub(super) fn record_ping(&self, checked: CheckedPing, slot: Slot) {
        if self.is_recording {
            self.record(vec![Line::of_ping(
                checked.ping,
                checked.arrival.wall,
                self.standing(slot),
            )]);
        }
    }

    /// Records the engine's changes, which must not have been published yet.
    #[inline(never)]
    pub(super) fn record_changes(&self) {
        let positions = &self.fleet.positions;
        for change in self.engine.changes() {
            match *change {
                Change::Miss(slot) => self.record_fact(positions.roster().id(slot), Fact::Missed),
                Change::Courier(slot) if self.engine.packed_status(slot).is_known() => {
                    let (status, standing) =
                        (positions.record(slot).packed_status(), self.standing(slot));
                    if !positions
                        .with_profile(slot, status, |old| Standing::new(status, old))
                        .is_like(&standing)
                    {
                        self.record(vec![Line::of_standing(
                            positions.roster().id(slot),
                            self.now.wall,
                            standing,
                        )]);
                    }
                }
                _ => {}
            }
        }
    }

    /// Returns the input's command if an admin has sent it, and it is not the retry of an earlier one.
    pub(super) fn new_admin_command<'a>(&self, input: &'a Input) -> Option<&'a LoggedCommand> {
        let Input::Call(call) = input else { return None };
        (call.command.role() == Role::Admin && !self.engine.is_repeat(call))
            .then_some(&call.command)
    }

    /// The command must have succeeded.
    #[cold]
    pub(super) fn record_command(&self, command: &LoggedCommand) {
        match command {
            LoggedCommand::SetQueue(queue) if !queue.request.dry_run => {
                self.record_queue(&queue.request.area_id)
            }
            // These are large, and are no actions.
            LoggedCommand::SetQueue(_)
            | LoggedCommand::PutAreas(_)
            | LoggedCommand::RestoreFleet(_) => {}
            _ => {
                if let Some(action) = Action::of(command.to_request()) {
                    self.record_fact(
                        command.named_courier().cloned(),
                        Fact::Action(Box::new(action)),
                    );
                }
            }
        }
    }

    fn record_queue(&self, area_id: &Id) {
        let Ok((_, area)) = self.engine.find_area(area_id) else { return };
        let at = self.now.wall;
        let members = [ListKind::Members, ListKind::Waitlist]
            .into_iter()
            .flat_map(|list| area.queue.read(area_id.clone(), list, 0, usize::MAX, at).couriers);
        let listed = members.map(|member| {
            Line::of_fact(Some(member.courier_id), at, Fact::Listed { joined_at: member.joined_at })
        });
        self.record(
            listed
                .chain([Line::of_fact(None, at, Fact::Rebuilt { area_id: area_id.clone() })])
                .collect(),
        );
    }

    /// Records any trouble that is new. `down_since` is given in the first round after a start.
    pub(super) fn record_trouble(&mut self, down_since: Option<Timestamp>) {
        let clock = &self.fleet.clock;
        let seen = SeenTrouble { troubled_at: clock.troubled_at(), excused: clock.excused() };
        let before = std::mem::replace(&mut self.seen_trouble, seen);
        // A replay freezes expiry by itself.
        let is_new = seen.troubled_at > before.troubled_at && !self.engine.is_frozen();
        let since = self.now.wall_at(seen.troubled_at - (seen.excused - before.excused));
        let fact = down_since
            .map(|since| Fact::Started { since })
            .or(is_new.then_some(Fact::Trouble { since }));
        if let Some(fact) = fact.filter(|_| self.engine.counts().couriers > 0) {
            self.record_fact(None, fact);
        }
    }
}
