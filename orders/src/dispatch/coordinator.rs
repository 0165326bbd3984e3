//! Each zone with waiting orders has one coordinator among all instances: the holder of its lease.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hexrank_client::{AcquireLease, Code, Id, LeaseGuard, ReleaseLease, RenewLease, Timestamp};
use tokio::task::{AbortHandle, JoinSet};

use super::metrics::DispatchMetrics;
use super::mode::ModeSwitch;
use super::offers::{OfferMaker, RoundPlan, schedule_syncs};
use super::planner::{self, RECENT_ORDERS, RecentOrder, Rules};
use super::queues;
use super::round::{Round, UnqueuedOrder};
use super::snapshot::ZoneSnapshot;
use super::travel::Osrm;
use crate::config::DispatchSettings;
use crate::error::{Failure, Result};
use crate::model::{Mode, Order, OrderId};
use crate::ordering::OrderWriter;
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::failure_log::FailureLog;
use crate::support::geo::Place;
use crate::support::health::Watch;
use crate::support::shutdown::Shutdown;
use crate::support::time::MinuteClock;
use crate::zones::{Zone, Zones};

/// A round plans at most this many orders, the oldest first.
const MAX_ORDERS: usize = 2000;
/// A coordinator keeps its zone for this long after the last waiting order, since more are likely
/// to come.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const ROUND_TIMEOUT: Duration = Duration::from_secs(60);
/// The planner optimises for this share of its time budget. The rest is for finishing greedily.
const OPTIMISING_SHARE: f64 = 0.8;

/// Starts a coordinator for each zone that has waiting orders and whose lease this instance can
/// get.
pub struct Dispatcher {
    pub store: Arc<Store>,
    pub server: Arc<StateServer>,
    pub writer: Arc<OrderWriter>,
    pub zones: Arc<Zones>,
    /// The client that asks OSRM for road times.
    pub http_client: reqwest::Client,
    /// The name under which this instance holds leases.
    pub instance_id: Id,
    pub metrics: DispatchMetrics,
    /// The zones of which the log has said that they cannot bundle.
    pub warned_zones: parking_lot::Mutex<HashSet<Id>>,
    /// For each zone with waiting orders, this is when it last had a round or another coordinator.
    pub served_at: parking_lot::Mutex<HashMap<Id, Instant>>,
    pub shutdown: Shutdown,
}

/// Runs the rounds of one zone.
struct Coordinator<'a> {
    dispatcher: &'a Dispatcher,
    zone: &'a Zone,
    settings: &'a DispatchSettings,
    lease_guard: LeaseGuard,
    mode_switch: ModeSwitch<'a>,
    osrm: Osrm,
    /// The latest orders, oldest first.
    recent_orders: VecDeque<SeenOrder>,
}

/// What the planner's forecast needs of an order that has waited in the zone.
struct SeenOrder {
    order_id: OrderId,
    pickup: Place,
    accepted_at: Timestamp,
    ready_at: Timestamp,
}

impl Dispatcher {
    /// Runs until a shutdown is requested and every coordinator has let go of its zone.
    pub async fn run(self: Arc<Self>, watch: Watch) {
        let (mut tasks, mut running) = (JoinSet::new(), HashMap::<Id, AbortHandle>::new());
        let failures = Arc::new(parking_lot::Mutex::new(FailureLog::default()));
        let period = self.zones.shortest_round().into();
        while !self.shutdown.is_requested() {
            while tasks.try_join_next().is_some() {}
            running.retain(|_, task| !task.is_finished());
            // An error is not logged here, since the workers report a database that cannot be read.
            let waiting = self.store.zones_with_waiting_orders().await;
            if waiting.as_ref().is_ok_and(|zones| self.are_served(zones)) {
                watch.note_success();
            }
            for name in waiting.unwrap_or_default() {
                running.entry(name).or_insert_with_key(|name| {
                    let (dispatcher, zone) = (self.clone(), self.zones.named(name));
                    let failures = failures.clone();
                    tasks.spawn(async move {
                        let outcome = dispatcher.coordinate(&zone).await;
                        failures.lock().note("coordinate a zone", outcome);
                    })
                });
            }
            let _ = tokio::time::timeout(period, self.shutdown.requested()).await;
        }
        while tasks.join_next().await.is_some() {}
    }

    /// Returns true unless one of these zones has gone without a round for longer than one can take.
    fn are_served(&self, zones: &BTreeSet<Id>) -> bool {
        let mut served_at = self.served_at.lock();
        served_at.retain(|zone, _| zones.contains(zone));
        zones.iter().all(|zone| {
            let DispatchSettings { round_s, budget_s, osrm_s, lease_s, .. } =
                *self.zones.settings(zone);
            let longest: Duration =
                [round_s, budget_s, osrm_s, lease_s].map(Duration::from).iter().sum();
            served_at.entry(zone.clone()).or_insert_with(Instant::now).elapsed() <= longest
        })
    }

    fn note_served(&self, zone: &Zone) {
        self.served_at.lock().insert(zone.name.clone(), Instant::now());
    }

    /// Runs the zone's rounds for as long as there is work and no other instance has the lease.
    async fn coordinate(&self, zone: &Zone) -> Result<()> {
        let ttl = self.zones.settings(&zone.name).lease_s;
        let renew_after = Duration::from(ttl) / 3;
        let name = Id::new(format!("zone:{}", zone.name.as_str()))
            .expect("a name leaves room for the prefix");
        let acquire =
            AcquireLease::builder().name(&name).holder(&self.instance_id).ttl(ttl).build();
        let Some(lease) = self.server.call_unless(acquire, &[Code::LeaseHeld]).await? else {
            self.note_served(zone);
            let _ = tokio::time::timeout(renew_after / 2, self.shutdown.requested()).await;
            return Ok(());
        };
        // A round that is under way when the lease is lost goes on, and the state server refuses
        // its offers.
        let is_lost = AtomicBool::new(false);
        let renewing = async {
            while !is_lost.load(Relaxed) {
                tokio::time::sleep(renew_after).await;
                let renew = RenewLease::builder().name(&name).token(lease.token).ttl(ttl);
                let renewed = self.server.call_unless(renew.build(), &[Code::LeaseLost]).await;
                is_lost.store(matches!(renewed, Ok(None)), Relaxed);
            }
            std::future::pending().await
        };
        let rounds = async {
            Coordinator::take_over(self, zone, LeaseGuard::from(&lease)).await?.run(&is_lost).await
        };
        let outcome = tokio::select! {
            outcome = rounds => outcome,
            never = renewing => never,
        };
        let release = ReleaseLease::builder().name(&name).token(lease.token).build();
        self.server.call_unless(release, &[Code::LeaseLost]).await?;
        outcome
    }
}

impl<'a> Coordinator<'a> {
    async fn take_over(
        dispatcher: &'a Dispatcher,
        zone: &'a Zone,
        lease_guard: LeaseGuard,
    ) -> Result<Self> {
        let Dispatcher { store, server, zones, http_client, metrics, .. } = dispatcher;
        // The last coordinator may have crashed between making offers and recording them.
        let waiting = store.waiting_orders(&zone.name, MAX_ORDERS).await?;
        schedule_syncs(store, waiting.iter());
        Ok(Self {
            dispatcher,
            zone,
            settings: zones.settings(&zone.name),
            lease_guard,
            mode_switch: ModeSwitch::load(store, server, zone, &metrics.mode_changes).await?,
            osrm: Osrm::new(
                http_client.clone(),
                metrics.osrm_failures.clone(),
                metrics.off_map_places.clone(),
            ),
            recent_orders: VecDeque::new(),
        })
    }

    async fn run(mut self, is_lost: &AtomicBool) -> Result<()> {
        let shutdown = &self.dispatcher.shutdown;
        let (mut last_busy, mut failures) = (Instant::now(), FailureLog::default());
        while !shutdown.is_requested()
            && !is_lost.load(Relaxed)
            && last_busy.elapsed() < IDLE_TIMEOUT
        {
            let start = Instant::now();
            let round = tokio::time::timeout(ROUND_TIMEOUT, self.round()).await;
            let round = round.map_err(|_| Failure::unavailable("a round", "it took too long"))?;
            if round.is_ok() {
                self.dispatcher.note_served(self.zone);
            }
            // A coordinator whose rounds keep failing counts as idle, so that another instance can
            // try.
            if failures.note("dispatch", round).is_some_and(|waiting| waiting > 0) {
                last_busy = start;
            }
            let next = start + Duration::from(self.settings.round_s);
            let _ = tokio::time::timeout_at(next.into(), shutdown.requested()).await;
        }
        Ok(())
    }

    /// Offers each waiting order to the courier that an operator named, or else to a pickup queue,
    /// or else as the planner says. Returns how many orders were waiting.
    async fn round(&mut self) -> Result<usize> {
        let Dispatcher { store, server, writer, metrics, .. } = self.dispatcher;
        let waiting = store.waiting_orders(&self.zone.name, MAX_ORDERS).await?;
        let count = waiting.len();
        let mode = self.mode_switch.update(self.settings, count).await?;
        self.remember(&waiting);

        let round = Round { settings: self.settings, clock: MinuteClock(Timestamp::now()) };
        let offer_maker = OfferMaker {
            store,
            server,
            writer,
            metrics,
            round,
            lease_guard: self.lease_guard.clone(),
        };
        let waiting = offer_maker.offer_to_preferred(waiting).await?;
        let unqueued = queues::serve(&offer_maker, waiting).await?;
        if !unqueued.is_empty()
            && let Some(plan) = self.plan(round, mode, unqueued).await?
        {
            metrics.hurried_plans.inc_by(plan.is_hurried.into());
            offer_maker.offer_planned(&plan).await?;
        }
        Ok(count)
    }

    /// Returns `None` if there is no courier to plan with.
    async fn plan(
        &mut self,
        round: Round<'_>,
        mode: Mode,
        orders: Vec<UnqueuedOrder>,
    ) -> Result<Option<RoundPlan>> {
        let Dispatcher { store, server, .. } = self.dispatcher;
        let mut snapshot = ZoneSnapshot::take(store, server, round, mode, orders).await?;
        if snapshot.couriers.is_empty() {
            return Ok(None);
        }
        self.osrm.add_roads(self.settings, &mut snapshot.map, &snapshot.situation).await;
        if mode == Mode::Batch {
            self.warn_if_nobody_can_bundle(&snapshot);
            let recent = self.recent_orders.iter().map(|order| RecentOrder {
                pickup: snapshot.map.site(order.pickup),
                placed_at: round.clock.minutes_until(order.accepted_at),
                prep_minutes: MinuteClock(order.accepted_at).minutes_until(order.ready_at).max(0.0),
            });
            snapshot.situation.recent_orders = recent.collect();
        }
        let (rules, budget) =
            (Rules::new(self.settings, mode), Duration::from(self.settings.budget_s));
        let planning = tokio::task::spawn_blocking(move || {
            let (end, is_hurried) =
                (Instant::now() + budget.mul_f64(OPTIMISING_SHARE), Cell::new(false));
            let has_time = || {
                is_hurried.set(Instant::now() >= end);
                !is_hurried.get()
            };
            let assignments = planner::plan(&snapshot.situation, &rules, &snapshot.map, has_time);
            RoundPlan { snapshot, assignments, mode, is_hurried: is_hurried.get() }
        });
        planning.await.map(Some).map_err(|error| Failure::unavailable("the planner", error))
    }

    /// Warns once for each zone in the life of this instance.
    fn warn_if_nobody_can_bundle(&self, snapshot: &ZoneSnapshot) {
        let could_bundle = self.settings.max_bundle > 1 && snapshot.orders.len() > 1;
        if could_bundle
            && snapshot.couriers.iter().all(|courier| courier.max_jobs == 1)
            && self.dispatcher.warned_zones.lock().insert(self.zone.name.clone())
        {
            tracing::warn!(
                zone = self.zone.name.as_str(),
                "the zone cannot bundle orders, since all of its couriers have a max_jobs of 1; raise it, or set dispatch.max_bundle to 1"
            );
        }
    }

    fn remember(&mut self, waiting: &[Order]) {
        for order in waiting {
            if self.recent_orders.back().is_none_or(|latest| latest.order_id < order.order_id)
                && let (Some(accepted_at), Some(ready_at)) =
                    (order.delivery.waiting_since, order.ready_at)
            {
                let (order_id, pickup) = (order.order_id.clone(), order.pickup);
                self.recent_orders.push_back(SeenOrder { order_id, pickup, accepted_at, ready_at });
            }
        }
        self.recent_orders.drain(..self.recent_orders.len().saturating_sub(RECENT_ORDERS));
    }
}
