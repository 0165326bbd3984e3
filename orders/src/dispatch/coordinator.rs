//! Each zone with waiting orders has one coordinator among all instances: the holder of its lease.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use hexrank_client::{AcquireLease, Code, Fence, Id, ReleaseLease, RenewLease, Timestamp};
use tokio::task::{AbortHandle, JoinSet};

use super::mode::{Mode, ZoneReport};
use super::offers::{OfferMaker, RoundPlan};
use super::planner::{self, RECENT_PICKUPS};
use super::snapshot::ZoneSnapshot;
use super::travel::Osrm;
use super::{MinuteClock, queues, rules};
use crate::geo::Place;
use crate::ordering::{Order, OrderId, Step};
use crate::problem::{FailureLog, Problem, Result};
use crate::service::Tier;
use crate::zones::Zone;

/// The oldest so many are planned in one round.
const MAX_ORDERS: usize = 2000;
/// A zone is kept for this long after its last waiting order, since more are likely.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const ROUND_TIMEOUT: Duration = Duration::from_secs(60);
/// Of the budget. The rest is for finishing greedily.
const OPTIMISING_SHARE: f64 = 0.8;

pub async fn coordinate(tier: Arc<Tier>) {
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<Id, AbortHandle>::new());
    let failures = Arc::new(parking_lot::Mutex::new(FailureLog::default()));
    let rounds = tier.config.zones.iter().map(|zone| zone.dispatch.round_s);
    let period = rounds.fold(tier.config.dispatch.round_s, Ord::min).into();
    while !tier.is_stopping() {
        while tasks.try_join_next().is_some() {}
        running.retain(|_, task| !task.is_finished());
        // The workers report a database that cannot be read.
        for name in tier.store.zones_with_waiting_orders().await.unwrap_or_default() {
            running.entry(name).or_insert_with_key(|name| {
                let (tier, zone) = (tier.clone(), tier.zones.named(name));
                let failures = failures.clone();
                tasks.spawn(async move {
                    let outcome = hold(&tier, &zone).await;
                    failures.lock().note("coordinate a zone", outcome);
                })
            });
        }
        let _ = tokio::time::timeout(period, tier.stopped()).await;
    }
    while tasks.join_next().await.is_some() {}
}

/// Runs the zone's rounds for as long as there is work and no other instance has the lease.
async fn hold(tier: &Tier, zone: &Zone) -> Result<()> {
    let settings = tier.config.dispatch_in(&zone.name);
    let (name, renew_after) =
        (format!("zone:{}", zone.name.as_str()), Duration::from(settings.lease_s) / 3);
    let name = Id::new(name).expect("a name leaves room for the prefix");
    let acquire =
        AcquireLease::builder().name(&name).holder(&tier.name).ttl(settings.lease_s).build();
    let Some(lease) = tier.state.call_unless(acquire, &[Code::LeaseHeld]).await? else {
        let _ = tokio::time::timeout(renew_after / 2, tier.stopped()).await;
        return Ok(());
    };
    // A round that is under way when the lease is lost goes on, and the guard refuses its offers.
    let is_lost = AtomicBool::new(false);
    let renewing = async {
        while !is_lost.load(Relaxed) {
            tokio::time::sleep(renew_after).await;
            let renew = RenewLease::builder().name(&name).token(lease.token).ttl(settings.lease_s);
            let renewed = tier.state.call_unless(renew.build(), &[Code::LeaseLost]).await;
            is_lost.store(matches!(renewed, Ok(None)), Relaxed);
        }
        std::future::pending().await
    };
    let rounds = async {
        Coordinator::take_over(tier, zone, Fence::from(&lease)).await?.run(&is_lost).await
    };
    let outcome = tokio::select! {
        outcome = rounds => outcome,
        never = renewing => never,
    };
    let release = ReleaseLease::builder().name(&name).token(lease.token).build();
    tier.state.call_unless(release, &[Code::LeaseLost]).await?;
    outcome
}

struct Coordinator<'a> {
    tier: &'a Tier,
    zone: &'a Zone,
    fence: Fence,
    report: ZoneReport,
    osrm: Osrm,
    /// Of the latest orders, oldest first.
    recent_pickups: VecDeque<(OrderId, Place)>,
}

impl<'a> Coordinator<'a> {
    async fn take_over(tier: &'a Tier, zone: &'a Zone, fence: Fence) -> Result<Self> {
        // The last owner may have made offers that it did not live to record.
        let waiting = tier.store.waiting_orders(&zone.name, MAX_ORDERS).await?;
        try_join_all(waiting.iter().map(|it| tier.store.make_due(&it.order_id, Step::Dispatch)))
            .await?;
        let (report, (osrm, recent_pickups)) =
            (ZoneReport::load(tier, zone).await?, Default::default());
        Ok(Self { tier, zone, fence, report, osrm, recent_pickups })
    }

    async fn run(mut self, is_lost: &AtomicBool) -> Result<()> {
        let (tier, mut busy, mut failures) = (self.tier, Instant::now(), FailureLog::default());
        while !tier.is_stopping() && !is_lost.load(Relaxed) && busy.elapsed() < IDLE_TIMEOUT {
            let start = Instant::now();
            let round = tokio::time::timeout(ROUND_TIMEOUT, self.round()).await;
            let round = round.map_err(|_| Problem::unavailable("a round", "it took too long"))?;
            // One that keeps failing lets go too, since another instance may do better.
            if failures.note("dispatch", round).is_some_and(|waiting| waiting > 0) {
                busy = start;
            }
            let next = start + Duration::from(tier.config.dispatch_in(&self.zone.name).round_s);
            let _ = tokio::time::timeout_at(next.into(), tier.stopped()).await;
        }
        Ok(())
    }

    /// Returns how many orders were waiting.
    async fn round(&mut self) -> Result<usize> {
        let (tier, settings) = (self.tier, self.tier.config.dispatch_in(&self.zone.name));
        let waiting = tier.store.waiting_orders(&self.zone.name, MAX_ORDERS).await?;
        let count = waiting.len();
        self.report.update(tier, self.zone, count).await?;
        self.remember(&waiting);

        let clock = MinuteClock(Timestamp::now());
        let offer_maker = OfferMaker { tier, settings, clock, fence: self.fence.clone() };
        let waiting =
            queues::serve(&offer_maker, offer_maker.offer_to_preferred(waiting).await?).await?;
        if !waiting.is_empty() {
            let mode = self.report.mode;
            let mut snapshot = ZoneSnapshot::take(&offer_maker, mode, waiting).await?;
            let by_road =
                self.osrm.add_roads(tier, settings, &mut snapshot.map, &snapshot.situation).await;
            if mode == Mode::Batch {
                let pickups =
                    self.recent_pickups.iter().map(|(_, place)| snapshot.map.site(*place));
                snapshot.situation.recent_pickups = pickups.collect();
            }
            let (rules, budget) = (rules(settings, mode), Duration::from(settings.budget_s));
            let planning = tokio::task::spawn_blocking(move || {
                let (end, is_hurried) =
                    (Instant::now() + budget.mul_f64(OPTIMISING_SHARE), Cell::new(false));
                let has_time = || {
                    is_hurried.set(Instant::now() >= end);
                    !is_hurried.get()
                };
                let assignments =
                    planner::plan(&snapshot.situation, &rules, &snapshot.map, has_time);
                RoundPlan { snapshot, assignments, mode, by_road, is_hurried: is_hurried.get() }
            });
            let plan =
                planning.await.map_err(|error| Problem::unavailable("the planner", error))?;
            tier.metrics.hurried_plans.inc_by(plan.is_hurried.into());
            offer_maker.offer_planned(&plan).await?;
        }
        Ok(count)
    }

    fn remember(&mut self, waiting: &[Order]) {
        for order in waiting {
            if self.recent_pickups.back().is_none_or(|(latest, _)| *latest < order.order_id) {
                self.recent_pickups.push_back((order.order_id.clone(), order.pickup));
            }
        }
        self.recent_pickups.drain(..self.recent_pickups.len().saturating_sub(RECENT_PICKUPS));
    }
}
