//! Makes a replay follow what a recording says besides its pings.

use std::collections::HashMap;

use hexrank_engine::{CommandCall, Engine, Input};
use hexrank_protocol::{
    BaseStatus, Command, Id, ListedCourier, PingRefusal, SetQueue, Timestamp, UpdateCourier,
};

use super::Replay;
use crate::input::recorded::{Fact, Standing};
use crate::input::sign_of_life;

/// What a replay remembers from one line of a recording to the next.
#[derive(Default)]
pub struct FactsSoFar {
    /// The version of each courier's latest standing.
    versions: HashMap<Id, u64>,
    listed: Vec<ListedCourier>,
    pub ignores_operators: bool,
}

impl Replay {
    /// Gives the courier the status and the tags that it had on the server.
    pub(super) fn adopt(&mut self, courier_id: &Id, Standing { version, status, tags }: &Standing) {
        if self.facts.versions.get(courier_id).is_some_and(|latest| latest >= version) {
            return;
        }
        self.facts.versions.insert(courier_id.clone(), *version);
        let own =
            self.rounds.engine().get_courier(courier_id).map(|own| (own.base_status, own.tags));
        if own.unwrap_or((BaseStatus::Available, Vec::new())) != (*status, tags.clone()) {
            let update =
                UpdateCourier::builder().courier_id(courier_id).status(*status).tags(tags.clone());
            self.call(update.build().into());
        }
    }

    /// Moves the clock on to a line's time. No courier is blamed for a silence of the server's that it tells of.
    pub(super) fn advance_to_line(&mut self, at: Timestamp, fact: Option<&Fact>) {
        if let Some(Fact::Started { since } | Fact::Trouble { since }) =
            fact.filter(|_| self.clock().is_some())
        {
            self.advance_to(at.min(*since));
            if matches!(fact, Some(Fact::Started { .. })) {
                // Engine time stands still while a server is down. One that was restored uses versions again.
                self.now.wall = self.now.wall.max(at);
                self.facts.versions.clear();
            }
            self.scope
                .fleet
                .clock
                .note_trouble(self.now.tick, self.now.tick - self.now.age_of(at).min(0));
        }
        self.advance_to(at);
    }

    /// A command may be refused here that the server took, if the replay has other rules.
    pub(super) fn follow(&mut self, courier_id: Option<&Id>, fact: &Fact) {
        match (fact, courier_id) {
            (Fact::Heard, Some(courier_id)) => self.hear(courier_id),
            (Fact::Missed, Some(courier_id)) => self.amend(|engine| engine.count_miss(courier_id)),
            _ if self.facts.ignores_operators => {}
            (Fact::Action(action), _) => drop(self.call(Command::from((**action).clone()).into())),
            (Fact::Listed { joined_at }, Some(courier_id)) => {
                self.facts.listed.push(
                    ListedCourier::builder().courier_id(courier_id).joined_at(*joined_at).build(),
                );
            }
            (Fact::Rebuilt { area_id }, _) => {
                let couriers = std::mem::take(&mut self.facts.listed);
                self.set_queue(area_id, couriers);
            }
            _ => {}
        }
    }

    /// Gives a queue this order, whether or not its couriers have pinged so far.
    pub(super) fn set_queue(&mut self, area_id: &Id, couriers: Vec<ListedCourier>) {
        for ListedCourier { courier_id, .. } in &couriers {
            if self.rounds.engine().get_courier(courier_id).is_err() {
                self.call(UpdateCourier::builder().courier_id(courier_id).build().into());
                self.hear(courier_id);
            }
        }
        let Ok((_, area)) = self.rounds.engine().find_area(area_id) else { return };
        let queue = SetQueue::builder()
            .area_id(area_id)
            .queue_version(area.queue.version)
            .couriers(couriers);
        let command =
            Command::from(queue.author(super::author()).reason("as on the server").build()).into();
        // It goes past the writer's check of who is gone, since the server has made that already.
        let call = CommandCall { session_request: None, key: None, command, token: None };
        self.amend(|engine| drop(engine.apply(&Input::Call(Box::new(call)))));
    }

    fn amend(&mut self, change: impl FnOnce(&mut Engine)) {
        self.rounds.amend(self.now, change);
        self.collect_events();
    }

    fn hear(&mut self, courier_id: &Id) {
        self.call(sign_of_life(courier_id.clone(), self.now.wall, PingRefusal::Malformed).into());
    }
}
