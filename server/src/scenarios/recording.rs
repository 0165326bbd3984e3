//! A rebuild from the server's own recording, under unchanged rules, changes nothing.

use std::fs;
use std::io::Cursor;

use hexrank_protocol::{
    self as protocol, BaseStatus, Id, PlaceChange, QueueChanges, Reply, Request, Timestamp,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::random::{COURIERS, load_areas, request};
use super::{EPOCH_MS, IN, NOTHING, World, id, op};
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

/// Sends the cabs' pings until `end_s`, and calls `between` with the time before each.
fn drive_cabs(
    world: &mut World,
    policy: Value,
    end_s: i64,
    mut between: impl FnMut(&mut World),
) -> String {
    let data = std::env::var("HEXRANK_TEST_DATA").unwrap();
    let mut lot: Value =
        serde_json::from_slice(&fs::read(format!("{data}/traces/sfo_lot.geojson")).unwrap())
            .unwrap();
    lot["features"][0]["id"] = "L".into();
    lot["features"][0]["properties"]
        .as_object_mut()
        .unwrap()
        .extend(policy.as_object().unwrap().clone());
    world.load(lot);
    let rows = PingReader::new(fs::File::open(format!("{data}/traces/sf_cabs.csv")).unwrap(), None)
        .unwrap();
    let mut sent = Vec::new();
    for mut ping in rows
        .map(|row| row.unwrap().ping.unwrap())
        .take_while(|ping| ping.event_ts.unix_ms() <= end_s * 1000)
    {
        ping.event_ts =
            Timestamp::from_unix_ms(ping.event_ts.unix_ms() - CABS_BEGIN_S * 1000 + EPOCH_MS);
        between(world.at((ping.event_ts.unix_ms() - EPOCH_MS) as f64 / 1e3));
        world.send(ping.clone());
        sent.push(ping);
    }
    super::impossible_fixes::csv(&sent)
}

const CABS_BEGIN_S: i64 = 1_211_454_000;
const EVENING_S: i64 = 1_211_515_200;

#[test]
#[ignore = "it needs the public data in HEXRANK_TEST_DATA"]
fn rebuilding_the_cab_day_amid_reservations_changes_nothing_until_the_rule_does() {
    let (mut recorded, mut random) = (Recorded::start(""), StdRng::seed_from_u64(1));
    let (mut next_s, mut jobs, mut answers) = (0.0, Vec::new(), [0; 3]);
    let dispatch = |world: &mut World| {
        let seconds = world.seconds();
        if seconds < next_s {
            return;
        }
        next_s = seconds + 300.0;
        jobs.drain(..).for_each(|job_id: u64| {
            drop(world.ok::<protocol::CompleteJob>(json!({ "job_id": job_id })))
        });
        let Ok(offer) = world
            .call(op::<protocol::ReserveNext>(json!({ "area_id": "L", "jobs": [seconds as u64] })))
        else {
            return;
        };
        let (answer, offer) = (random.random_range(0..3), json!({ "offer_id": offer.offer_id }));
        match answer {
            0 => jobs.push((world.ok::<protocol::AcceptOffer>(offer), seconds as u64).1),
            1 => drop(world.ok::<protocol::DeclineOffer>(offer)),
            _ => {}
        }
        answers[answer] += 1;
    };
    let policy =
        json!({ "heartbeat_s": 1800, "on_miss": "back", "back_places": 2, "max_misses": 3 });
    drive_cabs(&mut recorded.world, policy, EVENING_S, dispatch);
    assert!(answers.iter().all(|count| *count > 30), "{answers:?}");
    let (files, world) = (recorded.files(), &mut recorded.world);
    let live = world.read_queue("L");
    assert!(
        live.queue_length > 5 && !live.couriers.is_sorted_by_key(|member| member.joined_at),
        "{live:?}"
    );
    assert_eq!(world.rebuild(&files, |_| {}), NOTHING);
    assert_ne!(
        world.rebuild(&files, |options| options.policy = vec![("on_miss".into(), "keep".into())]),
        NOTHING
    );
}

#[test]
#[ignore = "it needs the public data in HEXRANK_TEST_DATA"]
fn the_cab_day_with_a_speed_limit_gets_a_longer_queue_from_a_longer_heartbeat() {
    let mut world = World::configured("pings.max_speed_mps = 55");
    let file = drive_cabs(&mut world, json!({}), EVENING_S, |_| {});
    assert_eq!(world.queue("L"), "etalrab ickphiwa ijhigof ejkipub erjtail");
    let metrics = world.node.render_metrics(&world.scope);
    println!(
        "rows {} {:?}",
        file.lines().count() - 1,
        metrics.lines().find(|line| line.starts_with("hexrank_held_back"))
    );
    let changes = world.rebuild(&[file], |options| {
        options.policy = vec![("heartbeat_s".into(), "1800".into())];
        options.applied_by = Some((id("ops"), "cabs ping seldom while parked".into()));
    });
    println!("{changes:?} {}", world.queue("L"));
    assert_eq!(world.read_queue("L").queue_length, 14);
    assert!(world.read_queue("L").couriers.iter().all(|member| {
        world.courier(member.courier_id.as_str()).base_status == BaseStatus::Available
    }));
}
