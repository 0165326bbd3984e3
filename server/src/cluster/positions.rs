//! The leader's latest positions, on their way to the followers outside the log.
//!
//! A follower asks, and the leader does not push, so that the follower knows by its own clock how old
//! its view can be: it has all that was acknowledged before it asked. Times travel as ages.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use hexrank_engine::{AreaKey, Slot, Tick};
use hexrank_protocol::{Id, Timestamp};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::link::Link;
use super::member::{until, view};
use super::network::{PeerReply, PeerRequest};
use super::{ClusterMember, Raft, off_thread};
use crate::clock::Clock;
use crate::geofence::tracker::DwellRun;
use crate::node::Fleet;
use crate::positions::{PositionStore, PositionUpdate, TimedPoint};
use crate::sphere::Point;

const ASK_EVERY: Duration = Duration::from_millis(100);
/// The extra time allowed for the first reply, which has the whole fleet.
const WHOLE_FLEET_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(BorshSerialize, BorshDeserialize)]
pub struct PositionBatch {
    /// The last entry that the leader had begun to apply.
    index: u64,
    /// Any number of [`CourierPosition`]s. They are encoded and decoded off the cluster's thread.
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

/// For each follower, the couriers who have pinged since it last asked.
#[derive(Default)]
pub struct Unsent(Mutex<HashMap<u64, Vec<Slot>>>);

impl Unsent {
    pub fn forget_all(&self) {
        self.0.lock().clear();
    }

    fn take(&self, positions: &PositionStore, node_id: u64, all: bool) -> Vec<Slot> {
        let (mut followers, moved) = (self.0.lock(), Vec::from_iter(positions.take_unsaved()));
        // A follower that has stopped asking is dropped, since it will need every courier anyway.
        followers.retain(|_, slots| slots.len() <= positions.slots().len());
        followers.values_mut().for_each(|slots| slots.extend(&moved));
        let some = followers.insert(node_id, Vec::new()).filter(|_| !all);
        some.unwrap_or_else(|| positions.slots().collect())
    }
}

impl ClusterMember {
    pub(super) async fn give_positions(&self, node_id: u64, all: bool) -> Option<PositionBatch> {
        let (node, unsent, generation) =
            (self.node.clone(), self.unsent.clone(), self.leadership().generation());
        if !node.is_leading() {
            return None;
        }
        let positions = off_thread(move || {
            let encoded = describe(
                &node.fleet.positions,
                &node.clock,
                unsent.take(&node.fleet.positions, node_id, all),
            );
            PositionBatch { index: node.logged_through.load(Acquire), encoded }
        });
        Some(positions.await).filter(|_| self.leadership().generation() == generation)
    }

    pub(super) async fn follow_positions(&self, raft: &Raft) -> Infallible {
        loop {
            let now = view(raft);
            let leader = now.current_leader.filter(|leader| *leader != self.node_id);
            let link = leader.and_then(|leader| {
                Some(self.link(leader, now.membership_config.get_node(&leader)?))
            });
            let has_changed = until(raft, |later| {
                (later.current_leader, &later.membership_config)
                    != (now.current_leader, &now.membership_config)
            });
            tokio::select! {
                () = has_changed => {}
                never = async { match link {
                    Some(link) => self.fetch_from(raft, link).await,
                    None => std::future::pending().await,
                } } => match never {},
            }
            tokio::task::yield_now().await;
        }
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
                    .with(move |_| adopt(&node.fleet, &node.clock, &encoded, asked_at))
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

fn describe(positions: &PositionStore, clock: &Clock, slots: Vec<Slot>) -> Vec<u8> {
    let (mut bytes, now) = (Vec::new(), clock.tick());
    for courier in slots.into_iter().map(|slot| positions.lock(slot)) {
        let Some(courier_id) = courier.id().filter(|_| courier.record.packed_status().is_known())
        else {
            continue;
        };
        let PositionUpdate { event_ts, heard_at, fix, run } = courier.last_update();
        let (fix, run) = (
            fix.map(|fix| (fix.point.to_bits(), now - fix.at)),
            run.map(|run| (run.area.0, run.since)),
        );
        let position =
            CourierPosition { courier_id, event_ts, heard_ago: now - heard_at, fix, run };
        position.serialize(&mut bytes).expect("it holds no floats");
    }
    bytes
}

fn adopt(fleet: &Fleet, clock: &Clock, mut bytes: &[u8], asked_at: Instant) -> std::io::Result<()> {
    let now = clock.tick();
    let as_of = now - asked_at.elapsed().as_millis() as Tick;
    while !bytes.is_empty() {
        let CourierPosition { courier_id, event_ts, heard_ago, fix, run } =
            CourierPosition::deserialize(&mut bytes)?;
        if let Some(mut courier) = fleet
            .positions
            .lock_known(&courier_id, None)
            .filter(|courier| courier.record.packed_status().is_known())
        {
            let update = PositionUpdate {
                event_ts: event_ts.max(courier.record.event_ts()),
                heard_at: as_of - heard_ago.max(0),
                fix: fix.map(|(bits, age)| TimedPoint {
                    point: Point::from_bits(bits),
                    at: as_of - age.max(0),
                }),
                run: run.map(|(area, since)| DwellRun { area: AreaKey(area), since }),
            };
            courier.commit(update, now - fleet.position_ttl);
        }
    }
    Ok(())
}
