//! A rebuild from the server's own recording, under unchanged rules, changes nothing.

use std::fs;
use std::io::Cursor;

use hexrank_protocol::{
    self as protocol, Id, Ping, PlaceChange, QueueChanges, Reply, Request, Timestamp,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::impossible_fixes::csv;
use super::random::{COURIERS, load_areas, request};
use super::{EPOCH_MS, IN, NOTHING, World, id, op, time};
use crate::config::Config;
use crate::input::{AreaOptions, PingReader, read_areas};
use crate::replay::{LiveServer, Rebuild, RebuildError, RebuildOptions, Replay, Timeline};
use crate::router::Caller;

/// A world that records.
pub struct Recorded {
    pub world: World,
    pub toml: String,
    folder: TempDir,
}

impl Recorded {
    pub fn start(toml: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let toml = format!("{toml}record.folder = {:?}\nrecord.files = 1000\n", folder.path());
        Self { world: World::configured(&toml), toml, folder }
    }

    /// The text of each file so far, in order.
    pub fn files(&self) -> Vec<String> {
        self.world.node.recorder.get().unwrap().flush();
        let mut paths = Vec::from_iter(
            fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap().path()),
        );
        paths.sort();
        paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
    }
}

pub fn timeline(files: &[String], config: &Config) -> Timeline {
    let open =
        |text: &String| (String::new(), PingReader::new(Cursor::new(text.clone()), None).unwrap());
    Timeline::new(files.iter().map(open).collect(), config).unwrap()
}

/// Returns the area's members at the end, each with its `joined_at`.
pub fn replay(config: &Config, area: &Value, timeline: Timeline) -> Vec<(String, Timestamp)> {
    let areas = read_areas(area.to_string().as_bytes(), &AreaOptions::default()).unwrap().areas;
    let mut replay = Replay::new(config.clone(), areas).unwrap();
    timeline.for_each(|arrival| _ = replay.take(&arrival.unwrap()));
    let members = replay.queues().into_iter().flat_map(|queue| queue.couriers);
    members.map(|member| (member.courier_id.to_string(), member.joined_at)).collect()
}

pub fn rebuild(
    live: &mut dyn LiveServer,
    area_id: Id,
    files: &[String],
    options: RebuildOptions,
) -> Result<QueueChanges, RebuildError> {
    let mut rebuild = Rebuild::new(live, area_id, options)?;
    for arrival in timeline(files, rebuild.config()) {
        rebuild.take(&arrival.unwrap())?;
    }
    rebuild.finish()
}

/// Each change as in `a moves to 2` or `b left_out: blocked`.
pub fn told(changes: &QueueChanges) -> Vec<String> {
    let tell = |PlaceChange { courier_id, change, to, why_not, .. }: &PlaceChange| {
        let detail =
            to.map(|to| format!(" to {to}")).or(why_not.map(|why_not| format!(": {why_not}")));
        format!("{courier_id} {change}{}", detail.unwrap_or_default())
    };
    changes.changes.iter().map(tell).collect()
}

impl LiveServer for World {
    fn perform(&mut self, request: Request) -> std::io::Result<Reply> {
        Ok(self.pipeline([(request, Caller::default())]).remove(0))
    }
}

impl World {
    /// Rebuilds L under the options that `choose` leaves, and tells of the changes.
    #[track_caller]
    pub fn rebuild(
        &mut self,
        files: &[String],
        choose: impl FnOnce(&mut RebuildOptions),
    ) -> Vec<String> {
        let mut options = RebuildOptions::default();
        choose(&mut options);
        told(&rebuild(self, id("L"), files, options).unwrap())
    }
}

#[test]
fn after_random_traffic_a_rebuild_changes_nothing() {
    let mut compared = 0;
    for seed in 0..16 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut recorded = Recorded::start("record.file_kb = 16\n");
        // A restart here loses all positions, and with them the dwell that a real one keeps.
        let restarts = seed % 4 >= 2;
        load_areas(&mut recorded.world, seed, if restarts { 0 } else { 2 });
        let mut last_offer = 0;
        for step in 1..=300 {
            let world = &mut recorded.world;
            world.at(world.seconds() + f64::from(random.random_range(1..2000)) / 1e3);
            let burst = Vec::from_iter(
                (0..4).map(|_| (request(world, &mut random, last_offer), Caller::default())),
            );
            world.pipeline(burst);
            last_offer =
                world.events().iter().filter_map(|event| event.offer_id).fold(last_offer, u64::max);
            if restarts && random.random_bool(0.02) {
                world.restart(100.0, &recorded.toml);
            }
            if step % 50 == 0 {
                recorded.world.send(recorded.world.ping("clock"));
                let files = recorded.files();
                for area_id in ["L", "M"] {
                    let outcome = rebuild(
                        &mut recorded.world,
                        id(area_id),
                        &files,
                        RebuildOptions::default(),
                    )
                    .unwrap();
                    assert_eq!(told(&outcome), NOTHING, "seed {seed}, step {step}, area {area_id}");
                    compared += outcome.length as usize;
                }
            }
        }
    }
    assert!(compared > 16 * COURIERS.len(), "{compared}");
}

#[test]
fn a_recording_whose_first_files_are_gone_still_knows_who_is_on_a_job_and_who_came_before() {
    let mut recorded = Recorded::start("record.file_kb = 1\n");
    let world = &mut recorded.world;
    world.load(super::boxed("L", super::LOT, json!({ "required_tags": "taxi" })));
    for courier in ["busy", "b", "a", "newcomer"] {
        world.ok::<protocol::UpdateCourier>(json!({ "courier_id": courier, "tags": ["taxi"] }));
    }
    world.stay(&["busy", "b", "a"], IN, 10.0);
    let offer = world.ok::<protocol::ReserveNext>(json!({ "area_id": "L", "jobs": ["ride"] }));
    world.ok::<protocol::AcceptOffer>(json!({ "offer_id": offer.offer_id }));
    world.stay(&["busy", "a", "b"], IN, 100.0);
    world.stay(&["busy", "a", "b", "newcomer"], IN, 120.0);
    world.ok::<protocol::CompleteJob>(json!({ "job_id": "ride" }));
    world.stay(&["busy", "a", "b", "newcomer"], IN, 140.0);
    assert_eq!(world.queue("L"), "b a newcomer busy");
    let files = recorded.files();
    assert_eq!(recorded.world.rebuild(&files[4..], |_| {}), NOTHING);
}

/// The lot of the public data as the area L, with these properties added.
fn cabs_lot(policy: Value) -> Value {
    let data = std::env::var("HEXRANK_TEST_DATA").unwrap();
    let file: Value =
        serde_json::from_slice(&fs::read(format!("{data}/traces/sfo_lot.geojson")).unwrap())
            .unwrap();
    let mut lot = file["features"][0].clone();
    lot["id"] = "L".into();
    lot["properties"].as_object_mut().unwrap().extend(policy.as_object().unwrap().clone());
    lot
}

/// The cabs' pings, shifted to a world's time, and cut where the day is so many hours old.
fn cab_day<const N: usize>(hours: [f64; N]) -> [Vec<Ping>; N] {
    const BEGIN_MS: i64 = 1_211_454_000_000;
    let data = std::env::var("HEXRANK_TEST_DATA").unwrap();
    let rows = PingReader::new(fs::File::open(format!("{data}/traces/sf_cabs.csv")).unwrap(), None)
        .unwrap();
    let shifted = |mut ping: Ping| {
        ping.event_ts = Timestamp::from_unix_ms(ping.event_ts.unix_ms() - BEGIN_MS + EPOCH_MS);
        ping
    };
    let mut pings = rows.map(|row| shifted(row.unwrap().ping.unwrap())).peekable();
    hours.map(|hours| {
        std::iter::from_fn(|| pings.next_if(|ping| ping.event_ts <= time(hours * 3600.0))).collect()
    })
}

impl World {
    fn send_on_time(&mut self, ping: &Ping) {
        self.at((ping.event_ts.unix_ms() - EPOCH_MS) as f64 / 1e3).send(ping.clone());
    }

    /// Reserves the next in L, who accepts, declines or lets it lapse. Returns the job, if it was taken.
    fn dispatch(&mut self, random: &mut StdRng) -> Option<u64> {
        let job = self.seconds() as u64;
        let offer =
            self.call(op::<protocol::ReserveNext>(json!({ "area_id": "L", "jobs": [job] })));
        let offer = json!({ "offer_id": offer.ok()?.offer_id });
        match random.random_range(0..3) {
            0 => return Some((self.ok::<protocol::AcceptOffer>(offer), job).1),
            1 => drop(self.ok::<protocol::DeclineOffer>(offer)),
            _ => {}
        }
        None
    }
}

#[test]
#[ignore = "it needs the public data in HEXRANK_TEST_DATA"]
fn rebuilding_the_cab_day_amid_reservations_changes_nothing_until_the_rule_does() {
    let (mut recorded, mut random) = (Recorded::start(""), StdRng::seed_from_u64(1));
    recorded.world.load(cabs_lot(
        json!({ "heartbeat_s": 1800, "on_miss": "back", "back_places": 5, "max_misses": 3 }),
    ));
    let (mut next_s, mut job, mut matches) = (0.0, None, 0);
    for pings in cab_day([4.0, 7.0, 17.0]) {
        let world = &mut recorded.world;
        for ping in &pings {
            world.send_on_time(ping);
            if world.seconds() >= next_s {
                job.inspect(|job_id| {
                    drop(world.ok::<protocol::CompleteJob>(json!({ "job_id": job_id })))
                });
                (next_s, job) = (world.seconds() + 120.0, world.dispatch(&mut random));
                matches += usize::from(job.is_some());
            }
        }
        let files = recorded.files();
        assert_eq!(recorded.world.rebuild(&files, |_| {}), NOTHING);
    }
    let (files, world) = (recorded.files(), &mut recorded.world);
    assert!(matches > 100 && world.read_queue("L").queue_length > 5, "{matches}");
    assert_ne!(
        world.rebuild(&files, |options| options.policy = vec![("on_miss".into(), "keep".into())]),
        NOTHING
    );
}

#[test]
#[ignore = "it needs the public data in HEXRANK_TEST_DATA"]
fn the_cab_day_with_a_speed_limit_gets_a_longer_queue_from_a_longer_heartbeat() {
    const MAX_SPEED: &str = "pings.max_speed_mps = 55";
    let (mut world, [until_evening, night]) = (World::configured(MAX_SPEED), cab_day([17.0, 24.0]));
    world.load(cabs_lot(json!({})));
    until_evening.iter().for_each(|ping| world.send_on_time(ping));
    assert_eq!(world.queue("L"), "etalrab ickphiwa ijhigof ejkipub erjtail");

    let (files, config) = ([csv(&until_evening)], Config::from_toml(MAX_SPEED).unwrap());
    let replayed =
        replay(&config, &cabs_lot(json!({ "heartbeat_s": 900 })), timeline(&files, &config));
    world.rebuild(&files, |options| {
        options.policy = vec![("heartbeat_s".into(), "900".into())];
        options.applied_by = Some((id("ops"), "cabs ping seldom while they are parked".into()));
    });
    let members = world.read_queue("L").couriers.into_iter();
    assert_eq!(
        Vec::from_iter(members.map(|member| (member.courier_id.to_string(), member.joined_at))),
        replayed
    );
    assert_eq!(replayed.len(), 15);

    night.iter().for_each(|ping| world.send_on_time(ping));
    let metrics = world.node.render_metrics(&world.scope);
    assert_eq!(
        metrics.lines().find_map(|line| line.strip_prefix("hexrank_held_back_fixes_total ")),
        Some("2286")
    );
}
