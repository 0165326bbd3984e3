//! Setting a whole queue, and how a rebuild gives way to what has happened on the server.

use hexrank_protocol::{
    self as protocol, AreaHistory, BaseStatus, BlockCourier, Code, Command, MoveMember, Reason,
    RemoveMember, Reply, Request, ReserveNext, SetQueue, UpdateCourier,
};
use serde_json::{Value, json};

use super::recording::{Recorded, rebuild, told};
use super::{FAR, IN, LOT, NOTHING, World, boxed, id, op, signed, time};
use crate::replay::{LiveServer, RebuildError, RebuildOptions};

/// The command that gives L this order, with times of joining a second apart.
pub fn order(world: &mut World, couriers: &[&str]) -> Value {
    let listed = (0..).zip(couriers).map(|(seconds, courier)| json!({ "courier_id": courier, "joined_at": time(f64::from(seconds)) }));
    signed(
        json!({ "area_id": "L", "queue_version": world.read_queue("L").queue_version, "couriers": Vec::from_iter(listed) }),
    )
}

fn applied(options: &mut RebuildOptions) {
    options.applied_by = Some((id("ops"), "because".into()));
}

#[test]
fn a_queue_is_set_in_one_entry_on_its_version_with_author_and_reason_in_the_history() {
    let mut world = World::with_queue(&["a", "b", "c"]);
    world.fix("d", IN);
    let mut command = order(&mut world, &["c", "d", "a"]);
    command["dry_run"] = true.into();
    let tried = world.ok::<SetQueue>(command.clone());
    assert_eq!(told(&tried), ["c moves to 1", "d comes to 2", "a moves to 3", "b goes"]);
    assert_eq!(world.queue("L"), "a b c");

    command["dry_run"] = false.into();
    let entries = world.log.len();
    assert_eq!(world.ok::<SetQueue>(command.clone()).changes, tried.changes);
    assert_eq!((world.log.len(), world.queue("L")), (entries + 1, "c d a".to_owned()));
    assert_eq!(world.place("d").joined_at, Some(time(1.0)));
    let history = world.ok::<AreaHistory>(json!({ "area_id": "L" })).items;
    let rebuilt = Vec::from_iter(
        history.iter().filter(|event| event.reason == Reason::Rebuilt).map(|event| json!(event.by)),
    );
    assert_eq!(
        rebuilt,
        vec![json!({ "actor": "operator", "author": "ops", "note": "because" }); 4]
    );
    assert_eq!(world.refused::<SetQueue>(command), Code::VersionMismatch);

    let twice = order(&mut world, &["a", "a"]);
    assert_eq!(world.refused::<SetQueue>(twice), Code::Invalid);
}

#[test]
fn live_facts_win_over_the_list() {
    let mut world = World::with_lot(json!({ "dwell_s": 0, "rejoin_s": 10 }));
    world.load(boxed("M", [37.619, -122.387, 37.621, -122.385], json!({ "dwell_s": 0 })));
    world.fix("silent", IN);
    world.at(100.0);
    ["reserved", "busy", "blocked", "removed", "free"]
        .iter()
        .for_each(|courier| world.fix(courier, IN));
    world.fix("elsewhere", FAR);
    world.fix("gone", (37.7, -122.4));
    let offer = world.ok::<ReserveNext>(json!({ "area_id": "L", "jobs": ["ride"] }));
    world.at(101.0).report("busy", BaseStatus::OnTrip);
    world.operate::<BlockCourier>(json!({ "courier_id": "blocked" }));
    world.operate::<RemoveMember>(json!({ "area_id": "L", "courier_id": "removed" }));

    let command = order(
        &mut world,
        &["silent", "busy", "blocked", "removed", "elsewhere", "gone", "nobody", "free"],
    );
    let left_out = [
        "free moves to 2",
        "silent left_out: silent",
        "busy left_out: not_available",
        "blocked left_out: blocked",
        "removed left_out: barred",
        "elsewhere left_out: in_other_queue",
        "gone left_out: outside",
        "nobody left_out: not_found",
    ];
    assert_eq!(told(&world.ok::<SetQueue>(command)), left_out);
    assert_eq!(world.queue("L"), "reserved:reserved free");
    world.ok::<protocol::AcceptOffer>(json!({ "offer_id": offer.offer_id }));
}

/// A mistyped tag has emptied the queue `a b c d`, and they have joined again the other way round.
fn after_a_typo() -> Recorded {
    let mut recorded = Recorded::start("");
    let world = &mut recorded.world;
    world.load(boxed("L", LOT, json!({})));
    world.fix("passer-by", FAR);
    world.stay(&["a", "b", "c", "d"], IN, 20.0);
    world.load(boxed("L", LOT, json!({ "required_tags": "taxii" })));
    world.load(boxed("L", LOT, json!({})));
    world.stay(&["d", "c", "b", "a"], IN, 40.0);
    assert_eq!(world.queue("L"), "d c b a");
    recorded
}

#[test]
fn a_rebuild_undoes_a_typo_and_a_second_changes_nothing_unless_it_ignores_the_first() {
    let mut recorded = after_a_typo();
    let files = recorded.files();
    assert_eq!(
        recorded.world.rebuild(&files, applied),
        ["a moves to 1", "b moves to 2", "c moves to 3", "d moves to 4"]
    );
    assert_eq!(recorded.world.place("a").joined_at, Some(time(10.0)));

    let wrong = order(recorded.world.at(41.0), &["b", "a", "c", "d"]);
    recorded.world.ok::<SetQueue>(wrong);
    recorded.world.stay(&["a", "b", "c", "d"], IN, 50.0);
    let (files, world) = (recorded.files(), &mut recorded.world);
    assert_eq!(world.rebuild(&files, applied), NOTHING);
    world.rebuild(&files, |options| (applied(options), options.ignores_operators = true).0);
    assert_eq!(world.queue("L"), "a b c d");
}

#[test]
fn what_has_happened_since_the_files_end_stands() {
    let mut recorded = after_a_typo();
    let (files, world) = (recorded.files(), &mut recorded.world);
    world.at(41.0).report("a", BaseStatus::OnTrip);
    world.report("b", BaseStatus::OnTrip);
    world.at(42.0).report("a", BaseStatus::Available);
    world.stay(&["later", "a", "moved", "last", "c", "d"], IN, 60.0);
    world.operate::<MoveMember>(json!({ "area_id": "L", "courier_id": "moved", "position": 1 }));
    assert_eq!(world.queue("L"), "moved d c later a last");
    assert_eq!(
        world.rebuild(&files, applied),
        ["c moves to 2", "d moves to 3", "b left_out: not_available"]
    );
    assert_eq!(world.queue("L"), "moved c d later a last");
}

#[test]
fn a_member_who_is_silent_as_the_files_end_and_comes_back_keeps_the_place() {
    let mut recorded = Recorded::start("");
    recorded.world.load(boxed("L", LOT, json!({})));
    recorded.world.stay(&["a", "b", "c"], IN, 20.0);
    recorded.world.stay(&["b", "c"], IN, 60.0);
    let (files, world) = (recorded.files(), &mut recorded.world);
    world.stay(&["a", "b"], IN, 100.0);
    assert_eq!(world.queue("L"), "a b");
    assert_eq!(world.rebuild(&files, applied), ["c left_out: silent"]);
}

#[test]
fn a_plain_file_is_replayed_with_the_tags_that_a_backend_has_set() {
    let mut world = World::with_lot(json!({ "required_tags": "taxi", "dwell_s": 0 }));
    ["a", "b"].iter().for_each(|courier| {
        drop(world.ok::<UpdateCourier>(json!({ "courier_id": courier, "tags": ["taxi"] })))
    });
    world.at(10.0).fix("b", IN);
    world.fix("a", IN);
    let pings = [("a", 1.0), ("untagged", 2.0), ("b", 3.0), ("b", 10.0), ("a", 10.0)];
    let file =
        super::impossible_fixes::csv(&pings.map(|(courier, seconds)| {
            protocol::Ping::new(id(courier), time(seconds)).at(IN.0, IN.1)
        }));
    assert_eq!(world.rebuild(&[file], applied), ["a moves to 1", "b moves to 2"]);
    let error =
        rebuild(&mut world, id("L"), &[String::new()], RebuildOptions::default()).unwrap_err();
    assert!(matches!(error, RebuildError::NoPings), "{error}");
}

#[test]
fn a_stray_row_at_either_end_of_a_file_changes_nothing() {
    let mut world = World::with_queue(&["x", "y", "z"]);
    world.stay(&["x", "y", "z"], IN, 60.0);
    let row = |courier, seconds| protocol::Ping::new(id(courier), time(seconds)).at(IN.0, IN.1);
    let rows = Vec::from_iter(
        [40.0, 50.0, 60.0]
            .into_iter()
            .flat_map(|seconds| ["z", "y", "x"].map(|courier| row(courier, seconds))),
    );
    for (before, after) in [(-6e8, 3600.0), (-3600.0, 1e9)] {
        let file = super::impossible_fixes::csv(
            &[&[row("old", before)], &rows[..], &[row("early", after), row("early", after + 1.0)]]
                .concat(),
        );
        assert_eq!(world.rebuild(&[file], |_| {}), NOTHING);
    }
}

#[test]
fn a_wrong_outline_is_repaired_from_files_that_end_before_it() {
    let mut recorded = Recorded::start("");
    recorded.world.load(boxed("L", LOT, json!({})));
    recorded.world.stay(&["a", "b"], IN, 20.0);
    let (files, world) = (recorded.files(), &mut recorded.world);
    world.load(boxed("L", [37.619, -122.387, 37.621, -122.385], json!({})));
    world.stay(&["a", "b"], IN, 60.0);
    world.load(boxed("L", LOT, json!({})));
    world.stay(&["b", "a"], IN, 70.0);
    assert_eq!(world.rebuild(&files, applied), ["a moves to 1", "b moves to 2"]);
}

/// Somebody joins just before each of the first attempts to set the queue.
struct Busy<'a> {
    world: &'a mut World,
    joiners: Vec<&'static str>,
}

impl LiveServer for Busy<'_> {
    fn perform(&mut self, request: Request) -> std::io::Result<Reply> {
        if matches!(request, Request::Command(_, Command::SetQueue(_)))
            && let Some(joiner) = self.joiners.pop()
        {
            self.world.stay(&[joiner], IN, self.world.seconds() + 10.0);
        }
        self.world.perform(request)
    }
}

#[test]
fn a_queue_that_keeps_changing_is_read_again_unless_a_version_is_demanded() {
    let mut recorded = after_a_typo();
    let (files, world) = (recorded.files(), &mut recorded.world);
    let mut options = RebuildOptions {
        queue_version: Some(world.read_queue("L").queue_version),
        ..RebuildOptions::default()
    };
    applied(&mut options);
    let mut busy = Busy { world, joiners: vec!["f", "e"] };
    let refused = rebuild(&mut busy, id("L"), &files, options.clone()).unwrap_err();
    assert!(
        matches!(refused, RebuildError::Refused(refusal) if refusal.code == Code::VersionMismatch)
    );
    rebuild(&mut busy, id("L"), &files, RebuildOptions { queue_version: None, ..options }).unwrap();
    assert_eq!(world.queue("L"), "a b c d e f");
    assert!(world.call(op::<ReserveNext>(json!({ "area_id": "L" }))).is_ok());
}
