//! Derives a live queue again from recorded pings.

mod live;
mod route;
mod sequel;

use std::borrow::Cow;
use std::collections::HashSet;
use std::num::NonZero;

use hexrank_engine::{ListKind, Rules, Tick, ticks};
use hexrank_protocol::{
    AreaHistory, AreaStatus, Code, CourierHistory, Event, GetArea, GetCourier, GetPlace, Id,
    Member, Millis, PingResult, PlaceChange, PlaceChangeKind, PlaceState, QueueChanges, ReadQueue,
    Reason, Reinstate, SetQueue, Timestamp, UpdateCourier, WhyNot,
};

pub use live::{LiveServer, RebuildError};
pub(crate) use route::routes;

use super::{Arrival, Replay};
use crate::config::Config;
use crate::input::set_policy;
use crate::sphere::Point;
use live::{LiveQueue, Result};
use sequel::{End, Sequel, listed};

/// A queue that changes between reading it and setting it is read again, so many times at most.
const MAX_ATTEMPTS: usize = 500;

/// How to rebuild a queue.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RebuildOptions {
    /// The fleet that the caller's requests name, if they name one.
    pub fleet: Option<Id>,
    /// The properties of the area's policy that the replay has other values for, as text.
    pub policy: Vec<(String, String)>,
    /// Leaves out the operators' actions in a recording, earlier rebuilds among them.
    pub ignores_operators: bool,
    /// The rebuild is refused unless the queue has this version. Otherwise it follows a queue that changes.
    pub queue_version: Option<u64>,
    /// The author and the reason. Without them the queue is left as it is.
    pub applied_by: Option<(Id, String)>,
}

/// Replays pings under a server's own areas and settings, and gives one of its queues the result.
pub struct Rebuild<'a> {
    live: &'a mut dyn LiveServer,
    area_id: Id,
    options: RebuildOptions,
    replay: Replay,
    /// The area's rules in the replay, and on the server.
    rules: Rules,
    live_rules: Rules,
    /// The couriers whose tags have been asked for. It is `None` if no area requires any.
    tagged: Option<HashSet<Id>>,
    /// The server's time when the rebuild began.
    began_at: Timestamp,
    has_joins: bool,
    end: End,
}

impl<'a> Rebuild<'a> {
    /// Reads the server's areas and settings.
    pub fn new(live: &'a mut dyn LiveServer, area_id: Id, options: RebuildOptions) -> Result<Self> {
        let mut area = live.call(GetArea::builder().area_id(&area_id).build())?;
        let live_rules = Rules::DEFAULT.overridden_by(&area.policy);
        // A pause for the repair must not keep everybody out of the replay.
        area.policy.status = Some(AreaStatus::Active);
        options
            .policy
            .iter()
            .try_for_each(|(name, value)| set_policy(&mut area.policy, name, value))?;
        let rules = Rules::DEFAULT.overridden_by(&area.policy);
        let mut areas = live.areas()?;
        areas.retain(|other| other.area_id != area_id);
        for other in
            areas.iter_mut().filter(|other| other.policy.status == Some(AreaStatus::Paused))
        {
            // An operator's pause has not lasted all along, and a recording says when it began.
            let events = live.history(|limit| {
                AreaHistory::builder().area_id(&other.area_id).limit(limit).build()
            })?;
            other
                .policy
                .status
                .take_if(|_| events.iter().any(|event| event.reason == Reason::Paused));
        }
        areas.push(area);
        let requires_tags = areas
            .iter()
            .any(|area| area.policy.required_tags.as_ref().is_some_and(|tags| !tags.is_empty()));

        let (settings, mut config) = (live.settings(options.fleet.clone())?, Config::default());
        config.pings.max_ahead = settings.pings.max_ahead.unwrap_or(config.pings.max_ahead);
        config.pings.max_speed_mps = settings.pings.max_speed_mps;
        config.couriers.outage_over =
            settings.couriers.outage_over.unwrap_or(config.couriers.outage_over);
        config.limits.areas = settings
            .limits
            .areas
            .and_then(NonZero::new)
            .unwrap_or(config.limits.areas)
            .max(config.limits.areas);
        config.limits.couriers = settings
            .limits
            .couriers
            .and_then(NonZero::new)
            .unwrap_or(config.limits.couriers)
            .max(config.limits.couriers);
        let mut replay = Replay::new(config, areas)?;
        replay.facts.ignores_operators = options.ignores_operators;
        let began_at =
            live.call(ReadQueue::builder().area_id(&area_id).limit(0).build())?.generated_at;
        let (tagged, end) = (requires_tags.then(HashSet::new), End::default());
        Ok(Self {
            live,
            area_id,
            options,
            replay,
            rules,
            live_rules,
            tagged,
            began_at,
            has_joins: false,
            end,
        })
    }

    /// The config under which the pings are judged.
    pub fn config(&self) -> &Config {
        &self.replay.node.config
    }

    /// Takes the next line of a [`Timeline`](super::Timeline), and returns the result of its ping if it has a sound one.
    pub fn take(&mut self, arrival: &Arrival) -> Result<Option<PingResult>> {
        let mut arrival = Cow::Borrowed(arrival);
        if arrival.at > self.began_at && !arrival.is_recorded() {
            // The replay's clock must not pass the server's, or all would expire.
            let event_ts = arrival.ping().map(|ping| ping.event_ts);
            let is_near = |event_ts: &Timestamp| {
                event_ts.unix_ms() - self.began_at.unix_ms() <= ticks(self.config().pings.max_ahead)
            };
            arrival.to_mut().at = event_ts
                .filter(is_near)
                .map_or(self.replay.now.wall, |event_ts| event_ts.min(self.began_at));
        }
        if self.begins_files(&arrival) {
            self.replay.advance_to(arrival.at);
            self.seat_earlier_members()?;
        }
        if let Some(ping) =
            arrival.ping().filter(|ping| ping.tags.is_none() && !arrival.is_recorded())
        {
            self.copy_tags(&ping.courier_id)?;
        }
        let result = self.replay.take(&arrival);
        self.has_joins |=
            self.replay.take_events().iter().any(|event| event.reason == Reason::Dwelled);
        if let Some(ping) = arrival.ping().filter(|_| result.is_some_and(PingResult::is_applied)) {
            self.end.last_pings.insert(ping.courier_id.clone(), ping.event_ts);
        }
        self.end.at_ms = self.replay.now.wall.unix_ms();
        self.end.max_delay =
            if arrival.is_recorded() { ticks(self.live_rules.heartbeat) } else { 0 };
        Ok(result)
    }

    /// Sets the queue, or only asks the server what that would change.
    pub fn finish(mut self) -> Result<QueueChanges> {
        if self.end.last_pings.is_empty() {
            return Err(RebuildError::NoPings);
        }
        let mut sequel = Sequel::default();
        let first = self.live.queue(&self.area_id)?;
        for Member { courier_id, .. } in self.replayed().iter().chain(&first.members) {
            let events = self.live.history(|limit| {
                CourierHistory::builder().courier_id(courier_id).limit(limit).build()
            })?;
            self.note(&events, &mut sequel);
        }
        let mut attempts_left = if self.options.queue_version.is_some() { 1 } else { MAX_ATTEMPTS };
        loop {
            attempts_left -= 1;
            match self.attempt(&mut sequel) {
                Err(RebuildError::Refused(refusal))
                    if matches!(refusal.code, Code::VersionMismatch | Code::ExportEnded)
                        && attempts_left > 0 => {}
                outcome => return outcome,
            }
        }
    }

    /// It makes as few calls as it can, since the queue must not change between the first and the last.
    fn attempt(&mut self, sequel: &mut Sequel) -> Result<QueueChanges> {
        let LiveQueue { version, members } = self.live.queue(&self.area_id)?;
        let events = self
            .live
            .history(|limit| AreaHistory::builder().area_id(&self.area_id).limit(limit).build())?;
        self.note(&events, sequel);
        members.iter().try_for_each(|member| self.restore_if_back(&member.courier_id))?;

        let present = HashSet::<_>::from_iter(members.iter().map(|member| &member.courier_id));
        let would_have_expired = |courier_id: &Id| {
            self.rules.heartbeat <= self.live_rules.heartbeat
                && sequel.expired.contains(courier_id)
                && !present.contains(courier_id)
        };
        let (gone, replayed): (Vec<_>, Vec<_>) =
            (self.replayed().into_iter()).partition(|Member { courier_id, .. }| {
                sequel.departed.contains(courier_id) || would_have_expired(courier_id)
            });
        let (author, reason) =
            self.options.applied_by.clone().unwrap_or((super::author(), "a dry run".to_owned()));
        let request = SetQueue::builder()
            .area_id(&self.area_id)
            .queue_version(self.options.queue_version.unwrap_or(version))
            .couriers(sequel.merge(&replayed, &members, &self.end))
            .author(author)
            .reason(reason)
            .max_silence(Millis::new(self.rules.heartbeat.get() + self.rules.rejoin.get()))
            .dry_run(self.options.applied_by.is_none());
        let mut outcome = self.live.call(request.build())?;
        for Member { courier_id, .. } in
            gone.iter().filter(|member| !present.contains(&member.courier_id))
        {
            let left_out =
                PlaceChange::builder().courier_id(courier_id).change(PlaceChangeKind::LeftOut);
            outcome.changes.push(left_out.why_not(self.why_gone(courier_id)).build());
        }
        Ok(outcome)
    }

    fn note(&self, events: &[Event], sequel: &mut Sequel) {
        let areas = self.replay.scope.fleet.published.areas.load();
        let own = self
            .replay
            .rounds
            .engine()
            .find_area(&self.area_id)
            .ok()
            .and_then(|(key, _)| areas.get(key));
        // A departure by a fix that would cause none now came from a wrong outline.
        let is_mistaken = |event: &Event| {
            let fix = event.evidence.as_ref().and_then(|fix| Point::new(fix.lat?, fix.lng?).ok());
            own.zip(fix).is_some_and(|(own, point)| {
                let is_taken_over = event.reason == Reason::TakenOver
                    && areas.winner(point, |_| true).is_some_and(|winner| winner.outranks(own));
                !own.is_beyond_margin(point) && !is_taken_over
            })
        };
        events
            .iter()
            .filter(|event| !is_mistaken(event))
            .for_each(|event| sequel.note(event, &self.area_id, &self.end));
    }

    fn replayed(&self) -> Vec<Member> {
        let (_, area) =
            self.replay.rounds.engine().find_area(&self.area_id).expect("a replay deletes no area");
        let read = |list| {
            area.queue
                .read(self.area_id.clone(), list, 0, usize::MAX, self.replay.now.wall)
                .couriers
        };
        [ListKind::Members, ListKind::Waitlist].into_iter().flat_map(read).collect()
    }

    /// Stray rows with old times do not make the files begin any earlier.
    fn begins_files(&self, arrival: &Arrival) -> bool {
        const DAY_MS: Tick = 86_400_000;
        let max_gap = if self.has_joins {
            DAY_MS
        } else {
            ticks(self.rules.heartbeat) + ticks(self.rules.rejoin)
        };
        self.replay.clock().is_none()
            || (-self.replay.now.age_of(arrival.at) > max_gap && !arrival.is_recorded())
    }

    /// The files cannot show the order of those who joined before they begin, so the live one stands.
    fn seat_earlier_members(&mut self) -> Result<()> {
        let mut members = self.live.queue(&self.area_id)?.members;
        members.retain(|member| member.joined_at < self.replay.now.wall);
        members.iter().try_for_each(|member| self.copy_tags(&member.courier_id))?;
        self.replay.set_queue(&self.area_id, members.iter().map(listed).collect());
        Ok(())
    }

    /// Tags that a backend has set are in no ping.
    fn copy_tags(&mut self, courier_id: &Id) -> Result<()> {
        let is_new = self.tagged.as_mut().is_some_and(|tagged| tagged.insert(courier_id.clone()));
        if is_new
            && self.replay.rounds.engine().get_courier(courier_id).is_err()
            && let Some(courier) =
                self.live.find(GetCourier::builder().courier_id(courier_id).build())?
        {
            self.replay.call(
                UpdateCourier::builder().courier_id(courier_id).tags(courier.tags).build().into(),
            );
        }
        Ok(())
    }

    /// A live member whose place is only kept when the files end has it back, if it has pinged since.
    fn restore_if_back(&mut self, courier_id: &Id) -> Result<()> {
        let now = self.replay.scope.fleet.clock.at(self.replay.now);
        let place = self.replay.rounds.engine().get_place(courier_id, now);
        if place.is_ok_and(|place| {
            place.state == PlaceState::Kept && place.area_id.as_ref() == Some(&self.area_id)
        }) && let Some(courier) =
            self.live.find(GetCourier::builder().courier_id(courier_id).build())?
            && courier.last_ping_at.is_some_and(|at| self.end.is_before_ping(courier_id, at))
        {
            let member = Reinstate::builder().area_id(&self.area_id).courier_id(courier_id);
            self.replay
                .call(member.author(super::author()).reason("as on the server").build().into());
        }
        Ok(())
    }

    /// The queue has been set by now, so a failure to read the cause must not fail the rebuild.
    fn why_gone(&mut self, courier_id: &Id) -> WhyNot {
        match self.live.call(GetPlace::builder().courier_id(courier_id).build()) {
            Ok(place)
                if place.position.is_some() && place.area_id.as_ref() != Some(&self.area_id) =>
            {
                WhyNot::InOtherQueue
            }
            Ok(place) => place
                .why_not
                .filter(|why_not| *why_not != WhyNot::Dwelling)
                .unwrap_or(WhyNot::Departed),
            Err(_) => WhyNot::Departed,
        }
    }
}
