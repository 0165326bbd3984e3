//! The leader's latest positions, on their way to the followers outside the log.
//!
//! A follower asks, and the leader does not push, so that the follower knows by its own clock how old
//! its view can be: it has all that was acknowledged before it asked. Times travel as ages.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_engine::storage::Format;
use hexrank_engine::{AreaKey, FleetKey, Slot, Tick};
use hexrank_protocol::{Id, Timestamp};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::link::Link;
use super::member::until;
use super::network::{PeerReply, PeerRequest};
use super::{ClusterMember, Raft, off_thread};
use crate::geofence::tracker::DwellRun;
use crate::node::{Fleet, Node};
use crate::positions::{Motion, PositionUpdate, TimedPoint};
use crate::sphere::Point;
use crate::writer::RoundRunner;

const ASK_EVERY: Duration = Duration::from_millis(100);
/// The extra time allowed for the first reply, which has every courier.
const WHOLE_FLEET_TIMEOUT: Duration = Duration::from_secs(10);
/// A courier's record starts with the length of its id, which is never this.
const NEXT_FLEET: u8 = u8::MAX;
/// Nor is it this, which comes before a courier's record with that courier's heading and speed.
const MOTION: u8 = u8::MAX - 1;

#[derive(BorshSerialize, BorshDeserialize)]
pub struct PositionBatch {
    /// The last entry that the leader had begun to apply.
    index: u64,
    /// The default fleet's [`CourierPosition`]s, and then for each other fleet [`NEXT_FLEET`], its key
    /// and its own. They are encoded and decoded off the cluster's thread.
    encoded: Vec<u8>,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct CourierPosition {
    courier_id: Id,
    event_ts: Timestamp,
    heard_ago: Tick,
    /// The point, and its age.
    fix: Option<(u64, Tick)>,
    /// The key of the area in which the courier is dwelling, and since when.
    run: Option<(u64, Timestamp)>,
}

/// Some couriers of each fleet.
type Couriers = HashMap<FleetKey, Vec<Slot>>;

/// For each follower, the couriers who have pinged since it last asked.
#[derive(Default)]
pub struct Unsent(Mutex<HashMap<u64, Couriers>>);

impl Unsent {
    pub fn forget_all(&self) {
        self.0.lock().clear();
    }

    /// Returns `None` if the follower needs every courier.
    fn take(&self, fleets: &[Arc<Fleet>], node_id: u64, all: bool) -> Option<Couriers> {
        let mut followers = self.0.lock();
        // A follower that has stopped asking is dropped, since it will need every courier anyway.
        let total: usize = fleets.iter().map(|fleet| fleet.positions.slots().len()).sum();
        followers.retain(|_, unsent| unsent.values().map(Vec::len).sum::<usize>() <= total);
        for fleet in fleets {
            let moved = Vec::from_iter(fleet.positions.take_unsaved());
            for unsent in followers.values_mut().filter(|_| !moved.is_empty()) {
                unsent.entry(fleet.key).or_default().extend(&moved);
            }
        }
        followers.insert(node_id, Couriers::new()).filter(|_| !all)
    }
}

impl ClusterMember {
    pub(super) async fn give_positions(&self, node_id: u64, all: bool) -> Option<PositionBatch> {
        let (node, unsent, generation) =
            (self.node.clone(), self.unsent.clone(), self.leadership().generation());
        if !node.is_leading() {
            return None;
        }
        // A node that reads only format 1 knows nothing of motion either.
        let with_motion = self.machine.lock().await.engine().state().format() > Format::V1;
        let positions = off_thread(move || {
            let (fleets, mut encoded) = (node.fleets.all(), Vec::new());
            let mut unsent = unsent.take(&fleets, node_id, all);
            for fleet in &fleets {
                let slots = match &mut unsent {
                    Some(unsent) => unsent.remove(&fleet.key).unwrap_or_default(),
                    None => fleet.positions.slots().collect(),
                };
                describe(fleet, slots, with_motion, &mut encoded);
            }
            PositionBatch { index: node.logged_through.load(Acquire), encoded }
        });
        Some(positions.await).filter(|_| self.leadership().generation() == generation)
    }

    pub(super) async fn follow_positions(&self, raft: &Raft) -> Infallible {
        self.with_each_leader(raft, |link| self.fetch_from(raft, link)).await
    }

    async fn fetch_from(&self, raft: &Raft, mut link: Link) -> Infallible {
        let mut all = true;
        loop {
            let (asked_at, time_limit) =
                (Instant::now(), if all { WHOLE_FLEET_TIMEOUT } else { Duration::ZERO });
            let answer =
                link.ask(PeerRequest::Positions { node_id: self.node_id, all }, time_limit).await;
            all = true;
            if let Ok(PeerReply::Positions(Some(PositionBatch { index, encoded }))) = answer {
                until(raft, |metrics| {
                    metrics.last_applied.is_some_and(|applied| applied.index >= index)
                })
                .await;
                let node = self.node.clone();
                // The replica is locked, so that the clock is not set meanwhile.
                all = self
                    .machine
                    .with(move |replica| adopt(&node, replica.rounds(), &encoded, asked_at))
                    .await
                    .is_err();
                if !all {
                    self.leadership().note_fresh(asked_at);
                }
            }
            sleep_until(asked_at + ASK_EVERY).await;
        }
    }
}

fn describe(fleet: &Fleet, slots: Vec<Slot>, with_motion: bool, bytes: &mut Vec<u8>) {
    if fleet.key != FleetKey::DEFAULT && !slots.is_empty() {
        (NEXT_FLEET, fleet.key.0).serialize(bytes).expect("it holds no floats");
    }
    let now = fleet.clock.tick();
    for courier in slots.into_iter().map(|slot| fleet.positions.lock(slot)) {
        let Some(courier_id) = courier.id().filter(|_| courier.record.packed_status().is_known())
        else {
            continue;
        };
        let PositionUpdate { event_ts, heard_at, fix, motion, run } = courier.last_update();
        if with_motion && motion != Motion::UNKNOWN {
            (MOTION, motion.0).serialize(bytes).expect("it holds no floats");
        }
        let (fix, run) = (
            fix.map(|fix| (fix.point.to_bits(), now - fix.at)),
            run.map(|run| (run.area.0, run.since)),
        );
        let position =
            CourierPosition { courier_id, event_ts, heard_ago: now - heard_at, fix, run };
        position.serialize(bytes).expect("it holds no floats");
    }
}

fn adopt(
    node: &Node,
    rounds: &RoundRunner,
    mut bytes: &[u8],
    asked_at: Instant,
) -> std::io::Result<()> {
    let (server_now, delay) = (node.clock.tick(), asked_at.elapsed().as_millis() as Tick);
    // The fleet may have been deleted since.
    let mut fleet = node.fleets.get(FleetKey::DEFAULT);
    while !bytes.is_empty() {
        if bytes[0] == NEXT_FLEET {
            fleet = node.fleets.get(FleetKey(<(u8, u32)>::deserialize(&mut bytes)?.1));
            continue;
        }
        let motion = match bytes[0] {
            MOTION => Motion(<(u8, u32)>::deserialize(&mut bytes)?.1),
            _ => Motion::UNKNOWN,
        };
        let CourierPosition { courier_id, event_ts, heard_ago, fix, run } =
            CourierPosition::deserialize(&mut bytes)?;
        if let Some(fleet) = &fleet
            && let Some(mut courier) = fleet.positions.lock_known(&courier_id, None)
            && courier.record.packed_status().is_known()
        {
            let now = fleet.clock.tick_at(server_now);
            let as_of = now - delay;
            // The log may have brought a later position while this one was on its way.
            let logged =
                rounds.engine_of(fleet.key).and_then(|engine| engine.reported_fix(courier.slot));
            let fix = fix.filter(|_| logged.is_none_or(|logged| logged.event_ts <= event_ts));
            let update = PositionUpdate {
                event_ts: event_ts.max(courier.record.event_ts()),
                heard_at: as_of - heard_ago.max(0),
                fix: fix.map(|(bits, age)| TimedPoint {
                    point: Point::from_bits(bits),
                    at: as_of - age.max(0),
                }),
                motion,
                run: run.map(|(area, since)| DwellRun { area: AreaKey(area), since }),
            };
            courier.commit(update, now - fleet.position_ttl());
        }
    }
    Ok(())
}
