//! The rules as short scenarios, run through the real router, rounds and engine on a clock that the
//! test sets. Each also checks, as it ends, that its log and its snapshot give the same state.

mod attributes;
mod audit;
mod backlog;
mod capacity;
mod complaints;
mod couriers;
mod edits;
mod ended;
mod erasure;
mod fairness;
mod fence_model;
mod fences;
mod fleets;
mod freezes;
mod impossible_fixes;
mod model;
mod nearest;
mod offers;
mod ordering;
mod pings;
mod places;
mod queues;
mod random;
mod rebuild;
mod recording;
mod retries;
mod searches;
mod serving;
mod trouble;

use std::sync::Arc;

use hexrank_engine::storage::{Format, LogEntry, canonical_snapshot, read_entry, save_snapshot};
use hexrank_engine::{Engine, FleetKey, Now};
use hexrank_protocol::{
    BaseStatus, Code, Courier, DeclineOffer, Event, EventKind, GetCourier, GetPlace, Id, Operation,
    Ping, PingResult, Place, PutAreas, Queue, ReadQueue, Reason, Refusal, Reply, Request,
    ReserveNext, Timestamp,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::access::digest;
use crate::config::Config;
use crate::handoff::{ReplyTo, Work};
use crate::input::{AreaOptions, read_areas};
use crate::node::{Fleet, Node, Scope};
use crate::recorder::Recorder;
use crate::router::{Caller, Router};
use crate::storage::{Engines, SavedState, StateCopy, load_new_engines};
use crate::writer::RoundRunner;

type Spot = (f64, f64);

/// The middle of lot L, 9 m outside it, and far from it.
const IN: Spot = (37.616, -122.386);
const EDGE: Spot = (37.61708, -122.386);
const FAR: Spot = (37.620, -122.386);
/// South, west, north and east.
const LOT: [f64; 4] = [37.615, -122.387, 37.617, -122.385];
const EPOCH_MS: i64 = 1_700_000_000_000;

const APPLIED: PingResult = PingResult::Applied { late: false };

fn id(text: &str) -> Id {
    Id::new(text).unwrap()
}

fn time(seconds: f64) -> Timestamp {
    Timestamp::from_unix_ms(EPOCH_MS + (seconds * 1e3).round() as i64)
}

fn op<O: DeserializeOwned>(fields: Value) -> O {
    serde_json::from_value(fields).unwrap()
}

fn signed(mut fields: Value) -> Value {
    (fields["author"], fields["reason"]) = ("ops".into(), "because".into());
    fields
}

fn boxed(area_id: &str, [south, west, north, east]: [f64; 4], policy: Value) -> Value {
    let ring = [[west, south], [east, south], [east, north], [west, north], [west, south]];
    json!({ "type": "Feature", "id": area_id, "properties": policy, "geometry": { "type": "Polygon", "coordinates": [ring] } })
}

struct World {
    node: Arc<Node>,
    /// Who sends the next requests, and in which fleet.
    scope: Scope,
    rounds: RoundRunner,
    now: Now,
    log: Vec<Vec<u8>>,
    disk_is_full: bool,
    told_through: u64,
}

impl World {
    fn new() -> Self {
        Self::configured("")
    }

    fn configured(toml: &str) -> Self {
        let now = Now { tick: 0, wall: time(0.0), excused: 0 };
        Self::start(Config::from_toml(toml).unwrap(), Engines::default(), now, Vec::new())
    }

    fn start(config: Config, engines: Engines, now: Now, mut log: Vec<Vec<u8>>) -> Self {
        let node = Arc::new(Node::new(config, now));
        if let Some(folder) = node.config.record.folder.clone() {
            let (recorder, _) =
                Recorder::start(folder, node.config.record.clone(), Default::default()).unwrap();
            node.recorder.get_or_init(|| recorder);
        }
        let mut rounds = RoundRunner::new(node.clone(), engines);
        rounds.start(now, |entry| {
            log.push(entry.bytes().to_vec());
            true
        });
        let told_through = rounds.engine().last_event_seq();
        let scope = Scope::unrestricted(&node, None);
        Self { node, scope, rounds, now, log, disk_is_full: false, told_through }
    }

    /// Sends the next requests in this fleet, without a token.
    fn enter(&mut self, fleet: &str) -> &mut Self {
        self.switch_to(Scope::unrestricted(&self.node, Some(id(fleet))))
    }

    /// Sends the next requests with this token, and in this fleet if one is named.
    fn sign_in(&mut self, token: &str, fleet: Option<&str>) -> &mut Self {
        self.switch_to(Scope::open(&self.node, Some(digest(token)), fleet.map(id)).unwrap())
    }

    fn switch_to(&mut self, scope: Scope) -> &mut Self {
        self.scope = scope;
        self.told_through = self.engine().last_event_seq();
        self
    }

    fn fleet(&self) -> &Fleet {
        &self.scope.fleet
    }

    fn engine(&self) -> &Engine {
        self.rounds.fleets().find(|(fleet, _)| fleet.key == self.fleet().key).unwrap().1
    }

    /// Starts a world with lot L, under this policy.
    fn with_lot(policy: Value) -> Self {
        let mut world = Self::new();
        world.load(boxed("L", LOT, policy));
        world
    }

    /// Starts a world at 5 s with these couriers in L's queue, in this order.
    fn with_queue(couriers: &[&str]) -> Self {
        Self::with_policy(json!({}), couriers)
    }

    /// Starts a world at 5 s with these couriers in L's queue under this policy. Any who do not fit
    /// are on the waitlist.
    fn with_policy(policy: Value, couriers: &[&str]) -> Self {
        let mut world = Self::with_lot(policy);
        for seconds in [0.0, 5.0] {
            couriers.iter().for_each(|courier| world.at(seconds).fix(courier, IN));
        }
        assert_eq!(world.story().len(), couriers.len());
        world
    }

    /// Starts a world with these couriers available, outside any area.
    fn with_couriers(couriers: &[&str]) -> Self {
        let mut world = Self::new();
        couriers.iter().for_each(|courier| world.fix(courier, FAR));
        world
    }

    /// Stops, and starts again from a snapshot after `down_s` of wall time. Positions are lost.
    fn restart(&mut self, down_s: f64, toml: &str) {
        self.rounds.mark_time(self.now, |entry| {
            self.log.push(entry.bytes().to_vec());
            true
        });
        self.node.recorder.get().inspect(|recorder| recorder.flush());
        let engines = saved_and_loaded(&self.rounds.copy_state());
        let wall = Timestamp::from_unix_ms(self.now.wall.unix_ms() + (down_s * 1e3) as i64);
        *self = Self::start(
            Config::from_toml(toml).unwrap(),
            engines,
            Now { wall, ..self.now },
            self.log.clone(),
        );
    }

    /// Lets time pass until `seconds` on the wall clock.
    fn at(&mut self, seconds: f64) -> &mut Self {
        let wall = time(seconds);
        assert!(wall >= self.now.wall);
        let until = Now { tick: self.now.tick - self.now.age_of(wall), wall, ..self.now };
        while !self.disk_is_full
            && self.rounds.wake_before(until, |entry| {
                self.log.push(entry.bytes().to_vec());
                true
            })
        {}
        self.rounds.pass_time(until);
        self.now = until;
        self
    }

    fn round(&mut self, works: &mut Vec<Work>) {
        self.rounds.accept(std::mem::take(works));
        self.rounds.round(self.now, |entry| {
            self.log.extend((!self.disk_is_full).then(|| entry.bytes().to_vec()));
            !self.disk_is_full
        });
    }

    /// Sends requests down one connection without waiting between them.
    fn pipeline(&mut self, requests: impl IntoIterator<Item = (Request, Caller)>) -> Vec<Reply> {
        let (mut works, mut replies) = (Vec::new(), Vec::new());
        for (request_id, (request, caller)) in (0..).zip(requests) {
            let caller = Caller { is_waiting: !works.is_empty(), ..caller };
            let routed = Router::new(&self.node, self.now, &self.scope).route(Ok(request), caller);
            replies.push(routed.or_defer(&mut works, || ReplyTo::Socket {
                version: None,
                io_thread: 0,
                connection: mio::Token(0),
                request_id,
            }));
        }
        while !works.is_empty() || self.rounds.has_waiting() {
            self.round(&mut works);
            for (reply_to, answer) in self.rounds.answers().drain(..) {
                let ReplyTo::Socket { request_id, .. } = reply_to else { unreachable!() };
                replies[request_id as usize] = Some(answer.into());
            }
        }
        replies.into_iter().map(Option::unwrap).collect()
    }

    fn call<O: Operation>(&mut self, operation: O) -> Result<O::Output, Refusal> {
        let reply = self.pipeline([(operation.into(), Caller::default())]).remove(0);
        reply.try_into().map_err(|other: Reply| other.try_into().unwrap())
    }

    #[track_caller]
    fn ok<O: Operation + DeserializeOwned>(&mut self, fields: Value) -> O::Output {
        self.call(op::<O>(fields)).unwrap()
    }

    #[track_caller]
    fn refused<O: Operation<Output: std::fmt::Debug> + DeserializeOwned>(
        &mut self,
        fields: Value,
    ) -> Code {
        self.call(op::<O>(fields)).unwrap_err().code
    }

    fn load(&mut self, geojson: Value) -> (u32, u32, u32) {
        let file = read_areas(geojson.to_string().as_bytes(), &AreaOptions::default()).unwrap();
        assert_eq!(file.invalid, []);
        let loaded = self.call(PutAreas::builder().areas(file.areas).build()).unwrap();
        (loaded.created, loaded.replaced, loaded.unchanged)
    }

    /// A ping dated now, for the test to fill in.
    fn ping(&self, courier: &str) -> Ping {
        Ping::new(id(courier), self.now.wall)
    }

    fn send(&mut self, ping: Ping) -> PingResult {
        self.call(ping).unwrap()
    }

    #[track_caller]
    fn fix(&mut self, courier: &str, (lat, lng): Spot) {
        assert_eq!(self.send(self.ping(courier).at(lat, lng)), APPLIED);
    }

    /// Has these couriers ping from there every five seconds, from five seconds on until `seconds`.
    #[track_caller]
    fn stay(&mut self, couriers: &[&str], spot: Spot, seconds: f64) {
        while self.seconds() + 5.0 <= seconds {
            self.at(self.seconds() + 5.0);
            couriers.iter().for_each(|courier| self.fix(courier, spot));
        }
    }

    fn seconds(&self) -> f64 {
        (self.now.wall.unix_ms() - EPOCH_MS) as f64 / 1e3
    }

    #[track_caller]
    fn report(&mut self, courier: &str, status: BaseStatus) {
        assert_eq!(self.send(self.ping(courier).status(status)), APPLIED);
    }

    #[track_caller]
    fn courier(&mut self, courier: &str) -> Courier {
        self.ok::<GetCourier>(json!({ "courier_id": courier }))
    }

    fn read_queue(&mut self, area: &str) -> Queue {
        self.ok::<ReadQueue>(json!({ "area_id": area }))
    }

    fn waitlist(&mut self) -> String {
        let waiting = self.ok::<ReadQueue>(json!({ "area_id": "L", "waitlist": true })).couriers;
        waiting.iter().map(|member| member.courier_id.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// Performs an operator's command, with an author and a reason added.
    #[track_caller]
    fn operate<O: Operation + DeserializeOwned>(&mut self, fields: Value) -> O::Output {
        self.ok::<O>(signed(fields))
    }

    /// Reserves the next in L, who declines. Returns who that was.
    #[track_caller]
    fn miss(&mut self) -> Id {
        let reservation = self.ok::<ReserveNext>(json!({ "area_id": "L" }));
        self.ok::<DeclineOffer>(json!({ "offer_id": reservation.offer_id }));
        reservation.courier_id
    }

    #[track_caller]
    fn place(&mut self, courier: &str) -> Place {
        self.ok::<GetPlace>(json!({ "courier_id": courier }))
    }

    /// Members in order, each with its state unless that is `waiting`.
    fn queue(&mut self, area: &str) -> String {
        let members = self.read_queue(area).couriers.into_iter();
        let shown = members.map(|member| {
            format!("{}:{}", member.courier_id, member.state).replace(":waiting", "")
        });
        shown.collect::<Vec<_>>().join(" ")
    }

    /// The events since the last call.
    fn events(&mut self) -> Vec<Event> {
        let events = self.engine().recent_events().events_after(self.told_through).collect();
        self.told_through = self.engine().last_event_seq();
        events
    }

    /// The joins and departures since the last call, as in `a left L: expired at 35`.
    fn story(&mut self) -> Vec<String> {
        let moves = self
            .events()
            .into_iter()
            .filter(|event| event.position.is_some() && event.kind != EventKind::Member);
        let tell = |event: Event| {
            let seconds = (event.at.unix_ms() - EPOCH_MS) as f64 / 1e3;
            format!(
                "{} {} {}: {} at {seconds}",
                event.courier_id.unwrap(),
                event.kind,
                event.area_id.unwrap(),
                event.reason
            )
        };
        moves.map(tell).collect()
    }
}

const NOTHING: [&str; 0] = [];

fn saved_and_loaded(copy: &StateCopy) -> Engines {
    let SavedState { format, bytes } = copy.save();
    load_new_engines(format, &bytes).unwrap()
}

type Canonical = Vec<(FleetKey, Vec<u8>)>;

fn canonical(engines: &Engines) -> Canonical {
    let bytes =
        |own: &crate::node::FleetEngine| canonical_snapshot(own.engine.state(), &*own.roster);
    engines.0.iter().map(|(key, own)| (*key, bytes(own))).collect()
}

impl World {
    /// The state that the log gives once it is written in `format`. `None` if the format cannot hold it.
    /// Format 1 is given only the default fleet's part, and no tokens.
    fn replayed_in(&self, format: Format) -> Option<Engines> {
        let (mut engines, mut entry) = (Engines::default(), LogEntry::default());
        for payload in &self.log {
            let mut sections = read_entry(Format::NEWEST, payload).unwrap();
            if format == Format::V1 {
                sections.truncate(1);
                sections[0].inputs.iter_mut().for_each(|input| input.forget_explanations());
            }
            entry.begin(format);
            for section in sections {
                entry.begin_section(section.fleet, section.now);
                section.inputs.iter().try_for_each(|input| entry.push(input)).ok()?;
            }
            engines.replay(format, entry.bytes()).unwrap();
        }
        Some(engines)
    }

    fn assert_rebuilt_by_snapshot_and_log(&self) {
        let live = Canonical::from_iter(self.rounds.fleets().map(|(fleet, engine)| {
            (fleet.key, canonical_snapshot(engine.state(), &**fleet.positions.roster()))
        }));
        let loaded = saved_and_loaded(&self.rounds.copy_state());
        assert!(canonical(&loaded) == live, "the snapshot gives another state");
        assert!(
            canonical(&self.replayed_in(Format::NEWEST).unwrap()) == live,
            "the log gives another state"
        );
    }

    /// What format 1 can hold of the default fleet.
    fn in_format_1(&self) -> Canonical {
        let (mut bytes, (fleet, engine)) = (Vec::new(), self.rounds.fleets().next().unwrap());
        save_snapshot(Format::V1, engine.state(), &**fleet.positions.roster(), &mut bytes);
        canonical(&load_new_engines(Format::V1, &bytes).unwrap())
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.assert_rebuilt_by_snapshot_and_log();
        // In format 1 the engine tells of a takeover in other words, and not of a kept place that runs out.
        let is_told_otherwise = |event: Event| {
            event.reason == Reason::TakenOver
                || (event.kind, event.reason) == (EventKind::Forfeited, Reason::Expired)
        };
        let has_same_events =
            !self.rounds.engine().recent_events().events_after(0).any(is_told_otherwise);
        if let Some(old) = self.replayed_in(Format::V1).filter(|_| has_same_events) {
            assert!(canonical(&old) == self.in_format_1(), "a log of format 1 gives another state");
            assert!(
                canonical(&saved_and_loaded(&old.copy_state())) == canonical(&old),
                "a snapshot of format 1 gives another state"
            );
        }

        assert_eq!(self.node.admission.backlog.used.get(), 0);
        for (Fleet { positions, backlog, .. }, _) in self.rounds.fleets() {
            assert_eq!(backlog.get(), 0);
            assert!(positions.slots().all(|slot| !positions.lock(slot).is_pending()));
        }
    }
}
