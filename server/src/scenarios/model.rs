//! One queue under seeded random policies and commands, against a model that is a plain list.

use std::collections::{BTreeMap, BTreeSet};

use hexrank_protocol::{self as protocol, OnMiss, Reason};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::{FAR, IN, World, id, op, signed};

const COURIERS: [&str; 8] = ["a", "b", "c", "d", "van1", "van2", "van3", "van4"];
// All times are in steps of a quarter of a second.
const HEARTBEAT: u32 = 40;
const REJOIN: u32 = 20;
const RESERVATION: u32 = 8;
const COOLDOWN: u32 = 4;
const PASS: u32 = 30;

#[derive(Clone, Copy, PartialEq)]
enum Rank {
    Member,
    Waitlisted,
    KeptUntil(u32),
}

struct Entry {
    courier: &'static str,
    rank: Rank,
    is_among_pass_holders: bool,
    came_with_pass: bool,
    was_moved_on_waitlist: bool,
    heard_at: u32,
    /// It is beyond the margin, and has its place only because a pause keeps it.
    is_leaving: bool,
    misses: u32,
    cooling_until: u32,
    /// The offer, and when it was made.
    reservation: Option<(u64, u32)>,
}

impl Entry {
    fn new(courier: &'static str, rank: Rank, heard_at: u32) -> Self {
        let (is_among_pass_holders, came_with_pass, was_moved_on_waitlist, is_leaving) =
            Default::default();
        let (misses, cooling_until, reservation) = Default::default();
        Self {
            courier,
            rank,
            is_among_pass_holders,
            came_with_pass,
            was_moved_on_waitlist,
            heard_at,
            is_leaving,
            misses,
            cooling_until,
            reservation,
        }
    }
}

#[derive(Default)]
struct Model {
    now: u32,
    back_places: usize,
    max_misses: Option<u32>,
    max_length: Option<usize>,
    /// Members, the waitlist and kept places, all in one order.
    line: Vec<Entry>,
    barred: BTreeSet<&'static str>,
    passes: BTreeMap<&'static str, u32>,
    is_paused: bool,
    keeps_places_until: u32,
    /// Whether each courier's last fix was inside, and when it was last heard.
    seen: BTreeMap<&'static str, (bool, u32)>,
    resumed_at: u32,
    started_at: u32,
    last_offer: u64,
}

impl Model {
    fn find(&self, courier: &str) -> Option<usize> {
        self.line.iter().position(|entry| entry.courier == courier)
    }

    fn of(&self, rank: Rank) -> Vec<usize> {
        (0..self.line.len()).filter(|at| self.line[*at].rank == rank).collect()
    }

    fn shown(&self, rank: Rank) -> String {
        let show = |entry: &Entry| {
            let leaving = if entry.is_leaving { ":leaving" } else { "" };
            format!("{}{}", entry.courier, entry.reservation.map_or(leaving, |_| ":reserved"))
        };
        let show = |entry: &Entry| {
            if rank == Rank::Member { show(entry) } else { entry.courier.to_owned() }
        };
        self.of(rank).into_iter().map(|at| show(&self.line[at])).collect::<Vec<_>>().join(" ")
    }

    fn vacancy(&self) -> Rank {
        let is_full = self.max_length.is_some_and(|max| self.of(Rank::Member).len() >= max);
        if is_full { Rank::Waitlisted } else { Rank::Member }
    }

    fn admit(&mut self) {
        while let Some(&at) = self.of(Rank::Waitlisted).first()
            && self.vacancy() == Rank::Member
            && !self.is_paused
        {
            let would_overtake = self.of(Rank::Member).last() > Some(&at);
            let entry = &mut self.line[at];
            entry.rank = Rank::Member;
            if std::mem::take(&mut entry.was_moved_on_waitlist)
                && !entry.came_with_pass
                && would_overtake
            {
                self.move_behind(at, usize::MAX);
            }
        }
    }

    fn remove(&mut self, courier: &str) {
        self.line.retain(|entry| entry.courier != courier);
        self.admit();
    }

    fn step(&mut self) {
        self.now += 1;
        let (now, afresh) = (self.now, self.started_at.max(self.resumed_at));
        self.line.retain(|entry| !matches!(entry.rank, Rank::KeptUntil(until) if until < now));
        for entry in self.line.iter_mut().filter(|entry| !matches!(entry.rank, Rank::KeptUntil(_)))
        {
            let deadline = entry.heard_at.max(afresh) + HEARTBEAT;
            if deadline < now && !self.is_paused {
                (entry.rank, entry.reservation, entry.is_leaving) =
                    (Rank::KeptUntil(deadline + REJOIN), None, false);
            }
        }
        self.admit();
        let lapses =
            |entry: &Entry| entry.reservation.is_some_and(|(_, made)| made + RESERVATION == now);
        if let Some(at) = self.line.iter().position(lapses) {
            self.miss(at, self.started_at + RESERVATION >= now);
        }
    }

    fn fix_inside(&mut self, courier: &'static str) {
        let (rank, now) = (self.vacancy(), self.now);
        self.seen.insert(courier, (true, now));
        if let Some(at) = self.find(courier) {
            let entry = &mut self.line[at];
            (entry.heard_at, entry.is_leaving) = (now, false);
            if matches!(entry.rank, Rank::KeptUntil(_)) {
                entry.rank = rank;
            }
        } else if !self.is_paused && !self.barred.contains(courier) {
            let has_pass = self.passes.remove(courier).is_some_and(|until| now < until);
            let at = self
                .line
                .iter()
                .take_while(|entry| entry.is_among_pass_holders || !has_pass)
                .count();
            let entry = Entry {
                is_among_pass_holders: has_pass,
                came_with_pass: has_pass,
                ..Entry::new(courier, rank, now)
            };
            self.line.insert(at, entry);
        }
    }

    fn fix_outside(&mut self, courier: &'static str) {
        self.barred.remove(courier);
        self.hear(courier);
        self.seen.insert(courier, (false, self.now));
        match self.find(courier).filter(|at| !matches!(self.line[*at].rank, Rank::KeptUntil(_))) {
            Some(at) if self.now < self.keeps_places_until => self.line[at].is_leaving = true,
            Some(_) => self.remove(courier),
            None => {}
        }
    }

    /// Takes a ping without a position that could be true.
    fn hear(&mut self, courier: &'static str) {
        self.seen.entry(courier).or_insert((true, 0)).1 = self.now;
        self.find(courier).into_iter().for_each(|at| self.line[at].heard_at = self.now);
    }

    /// Takes a courier out of the line, or makes a new entry for one who is not in it.
    fn take_or_make(&mut self, courier: &'static str) -> Entry {
        self.barred.remove(courier);
        let entry = self.find(courier).map(|at| self.line.remove(at));
        entry.filter(|entry| !matches!(entry.rank, Rank::KeptUntil(_))).unwrap_or(Entry::new(
            courier,
            self.vacancy(),
            self.now,
        ))
    }

    fn set_queue(&mut self, listed: &[&'static str]) {
        let is_in_line = |courier: &str| {
            self.find(courier).is_some_and(|at| !matches!(self.line[at].rank, Rank::KeptUntil(_)))
        };
        let is_there = |courier: &&str| {
            let (is_inside, heard_at) = self.seen.get(courier).copied().unwrap_or((true, 0));
            is_in_line(courier)
                || (is_inside
                    && self.now - heard_at <= HEARTBEAT + REJOIN
                    && !self.barred.contains(courier))
        };
        let reserved = self
            .line
            .iter()
            .filter(|entry| entry.reservation.is_some() && !listed.contains(&entry.courier));
        let order = Vec::from_iter(
            reserved.map(|entry| entry.courier).chain(listed.iter().copied().filter(is_there)),
        );
        let members = self.of(Rank::Member).len();
        let admits = !self.is_paused || self.of(Rank::Waitlisted).is_empty();
        let room = if admits {
            self.max_length.map_or(usize::MAX, |max| max.max(members))
        } else {
            members
        };
        let mut line = Vec::from_iter(order.into_iter().map(|courier| self.take_or_make(courier)));
        for (at, entry) in line.iter_mut().enumerate() {
            entry.rank = if at < room || entry.reservation.is_some() {
                Rank::Member
            } else {
                Rank::Waitlisted
            };
        }
        line.sort_by_key(|entry| entry.rank == Rank::Waitlisted);
        self.line = line;
    }

    fn reserve(&mut self, prefix: &str) -> Option<&'static str> {
        let now = self.now;
        let entry = self.line.iter_mut().filter(|_| !self.is_paused).find(|entry| {
            entry.rank == Rank::Member
                && entry.reservation.is_none()
                && !entry.is_leaving
                && entry.cooling_until <= now
                && entry.courier.starts_with(prefix)
        })?;
        self.last_offer += 1;
        entry.reservation = Some((self.last_offer, now));
        Some(entry.courier)
    }

    fn miss(&mut self, at: usize, is_excused: bool) {
        let entry = &mut self.line[at];
        (entry.reservation, entry.cooling_until) = (None, self.now + COOLDOWN);
        entry.misses += u32::from(!is_excused);
        let courier = entry.courier;
        if !is_excused && self.max_misses == Some(entry.misses) {
            self.barred.insert(courier);
            self.remove(courier);
        } else if !is_excused && self.back_places > 0 {
            let ahead = self.of(Rank::Member).iter().filter(|other| **other < at).count();
            self.move_behind(at, ahead + self.back_places);
        }
    }

    fn move_behind(&mut self, from: usize, ahead: usize) {
        let mut entry = self.line.remove(from);
        entry.was_moved_on_waitlist = entry.rank == Rank::Waitlisted;
        let peers = self.of(entry.rank);
        let next_admitted =
            self.of(Rank::Waitlisted).into_iter().find(|at| Some(at) > peers.last());
        let next = peers.get(ahead).copied().or(next_admitted);
        entry.is_among_pass_holders = next.is_some_and(|at| self.line[at].is_among_pass_holders);
        self.line.insert(next.unwrap_or(self.line.len()), entry);
    }
}

fn act(world: &mut World, model: &mut Model, random: &mut StdRng) {
    let courier = *COURIERS.choose(random).unwrap();
    let mut member = json!({ "area_id": "L", "courier_id": courier });
    let reserved =
        model.line.iter().enumerate().find_map(|(at, entry)| Some((at, entry.reservation?.0)));
    match (random.random_range(0..100), reserved) {
        (0..12, _) => {
            let tags: &[&str] = if random.random() { &["van"] } else { &[] };
            let reservation = world.call(op::<protocol::ReserveNext>(
                json!({ "area_id": "L", "tags": tags, "jobs": [model.now] }),
            ));
            assert_eq!(
                reservation.ok().map(|offer| offer.courier_id),
                model.reserve(&tags.concat()).map(id)
            );
        }
        (12..22, Some((at, offer_id))) => {
            world.ok::<protocol::DeclineOffer>(json!({ "offer_id": offer_id }));
            model.miss(at, false);
        }
        (22..26, Some((at, offer_id))) => {
            let offer = world.ok::<protocol::AcceptOffer>(json!({ "offer_id": offer_id }));
            world.ok::<protocol::CompleteJob>(json!({ "job_id": offer.jobs[0] }));
            model.remove(model.line[at].courier);
        }
        (26..30, _) => {
            member["ttl_s"] = (f64::from(PASS) / 4.0).into();
            world.operate::<protocol::GrantPass>(member);
            model.passes.insert(courier, model.now + PASS);
        }
        (30..36, _) => {
            let ahead = random.random_range(0..6);
            member["position"] = (ahead + 1).into();
            let at = model
                .find(courier)
                .filter(|at| !matches!(model.line[*at].rank, Rank::KeptUntil(_)));
            assert_eq!(
                world.call(op::<protocol::MoveMember>(signed(member))).is_ok(),
                at.is_some()
            );
            at.into_iter().for_each(|at| model.move_behind(at, ahead));
        }
        (36, _) if model.find(courier).is_some() => {
            world.operate::<protocol::RemoveMember>(member);
            model.barred.insert(courier);
            model.remove(courier);
        }
        (37..45, _) if model.is_paused => {
            world.operate::<protocol::ResumeArea>(json!({ "area_id": "L" }));
            (model.is_paused, model.resumed_at) = (false, model.now);
            model.keeps_places_until = model.keeps_places_until.min(model.now + REJOIN);
            model.admit();
        }
        (37, _) => {
            let keep_places = random.random();
            world.operate::<protocol::PauseArea>(
                json!({ "area_id": "L", "keep_places": keep_places }),
            );
            (model.is_paused, model.keeps_places_until) =
                (true, if keep_places { u32::MAX } else { 0 });
        }
        (38, _) => {
            world.restart(0.0, "");
            model.started_at = model.now;
            model.seen = COURIERS.map(|courier| (courier, (true, 0))).into();
        }
        (45..52, _) => {
            world.fix(courier, FAR);
            model.fix_outside(courier);
        }
        (52..56, _) => {
            world.send(world.ping(courier).at(*[0.0, 99.0].choose(random).unwrap(), 0.0));
            model.hear(courier);
        }
        _ => {
            world.fix(courier, IN);
            model.fix_inside(courier);
        }
    }
}

/// Sets the queue several times, and gives places back. The model does not know where kept places
/// and pass holders stand after that, so nothing else may follow.
fn repair(world: &mut World, model: &mut Model, random: &mut StdRng) {
    for _ in 0..10 {
        let len = random.random_range(0..=COURIERS.len());
        let listed = Vec::from_iter(COURIERS.sample(random, len).copied());
        let command = super::rebuild::order(world, &listed);
        world.ok::<protocol::SetQueue>(command);
        model.set_queue(&listed);

        let (courier, ahead) = (*COURIERS.choose(random).unwrap(), random.random_range(0..6));
        world.operate::<protocol::Reinstate>(
            json!({ "area_id": "L", "courier_id": courier, "position": ahead + 1 }),
        );
        let entry = model.take_or_make(courier);
        model.line.insert(ahead.min(model.line.len()), entry);
        let expected = [Rank::Member, Rank::Waitlisted].map(|rank| model.shown(rank));
        assert_eq!(
            [world.queue("L"), world.waitlist()],
            expected,
            "after {listed:?} and {courier} at {ahead}"
        );
    }
}

#[test]
fn the_queue_does_what_a_plain_list_does() {
    let mut reasons = BTreeSet::new();
    for seed in 0..60 {
        println!("seed {seed}");
        let mut random = StdRng::seed_from_u64(seed);
        let (on_miss, back_places) = *[(OnMiss::Keep, 0), (OnMiss::Back, 2), (OnMiss::Tail, 99)]
            .choose(&mut random)
            .unwrap();
        let max_misses = *[None, Some(2), Some(3)].choose(&mut random).unwrap();
        let max_length = *[None, Some(1), Some(3), Some(5)].choose(&mut random).unwrap();
        let mut world = World::with_lot(json!({
            "dwell_s": 0, "exit_grace_s": 0, "heartbeat_s": HEARTBEAT / 4, "rejoin_s": REJOIN / 4,
            "reservation_s": RESERVATION / 4, "cooldown_s": COOLDOWN / 4, "on_miss": on_miss,
            "back_places": 2, "max_misses": max_misses, "max_length": max_length,
        }));
        for courier in COURIERS {
            world.send(world.ping(courier).tags(courier.starts_with("van").then(|| id("van"))));
        }
        let mut model = Model { back_places, max_misses, max_length, ..Model::default() };
        for _ in 0..1000 {
            model.step();
            act(world.at(f64::from(model.now) / 4.0), &mut model, &mut random);
            let expected = [Rank::Member, Rank::Waitlisted].map(|rank| model.shown(rank));
            assert_eq!([world.queue("L"), world.waitlist()], expected, "at step {}", model.now);
            reasons.extend(world.events().iter().map(|event| event.reason as u8));
        }
        repair(&mut world, &mut model, &mut random);
    }
    for reason in [Reason::Restored, Reason::WithPass, Reason::Admitted, Reason::Missed] {
        assert!(reasons.contains(&(reason as u8)), "the commands never led to {reason}");
    }
}
