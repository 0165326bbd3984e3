//! Load on the order API, over HTTP alone: orders through their whole life, browsing, and streams.

pub(crate) mod api;
mod browser;
pub(crate) mod catalog;
mod sale;
mod users;

use std::io::{Error, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::{self, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use sale::{Sale, SaleReport};

use crate::report::{Line, Outcome, Recorder};
use api::{Api, TAKEN, Token};
use catalog::Catalog;
use users::{Courier, PlacedOrder};

/// There are enough customers that none comes near a caller's rate limit.
const CUSTOMERS: usize = 10_000;
/// Past this many unfinished orders or reads, later ones wait. Their wait still counts as latency.
const MAX_OUTSTANDING: usize = 10_000;
/// How many restaurants are created at once.
const SETUP_CONCURRENCY: usize = 32;
/// The wait before memory is read, in which the API's allocator returns what it no longer uses.
const SETTLE_TIME: Duration = Duration::from_secs(2);

/// The load to put on an order API. Start from [`OrderLoad::default`] and set what differs.
#[derive(Clone)]
#[non_exhaustive]
pub struct OrderLoad {
    /// The API's host and port.
    pub api: String,
    /// The secret that the API checks tokens with.
    pub jwt_secret: String,
    /// How long orders are placed and reads made.
    pub duration: Duration,
    /// Orders a second, each followed until it is delivered and paid.
    pub orders: f64,
    /// Reads a second: searches and menus, half each.
    pub reads: f64,
    /// The number of further orders to keep in transit during the run, each with an open tracking
    /// stream.
    pub streams: usize,
    /// The number of restaurants, which are spread over 30 by 30 km.
    pub restaurants: usize,
    /// The number of couriers who are free for new orders.
    pub couriers: usize,
    /// The same seed gives the same restaurants, baskets and searches.
    pub seed: u64,
}

/// The outcome of an [`OrderLoad`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct OrderReport {
    /// The time from the first order or read to the end of the last.
    pub seconds: f64,
    /// One line for each kind of call, and the line `order` for the time from placement until
    /// delivered and paid.
    pub operations: Vec<Line>,
    /// How many more streams the API had open at the end than before the run.
    pub streams: Option<u64>,
    /// How much the API's resident memory grew for each of those streams.
    pub bytes_per_stream: Option<u64>,
    /// The API's resident memory at the end.
    pub resident_bytes: u64,
    /// What went wrong first, if anything did.
    pub first_error: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    HoldingInTransit,
    Running,
    Ending,
}

/// Work is boxed so that it is compiled here, and not in the less optimised crate that polls it.
type Task = futures_util::future::BoxFuture<'static, ()>;

/// What the simulated customers, restaurants and couriers share.
struct LoadContext {
    api: Api,
    browser: browser::Browser,
    operator: Token,
    customers: Vec<Token>,
    catalog: Mutex<Catalog>,
    recorder: Mutex<Recorder>,
    phase: watch::Sender<Phase>,
}

impl Default for OrderLoad {
    fn default() -> Self {
        Self {
            api: "127.0.0.1:7442".to_owned(),
            jwt_secret: String::new(),
            duration: Duration::from_secs(10),
            orders: 0.0,
            reads: 0.0,
            streams: 0,
            restaurants: 1000,
            couriers: 1000,
            seed: 1,
        }
    }
}

impl OrderLoad {
    /// Puts restaurants and couriers of its own in place, and then measures. `progress` is told what it is doing.
    pub async fn run(&self, mut progress: impl FnMut(&'static str)) -> Result<OrderReport> {
        self.check()?;
        let (context, mut users) = (Arc::new(LoadContext::new(self)?), JoinSet::new());
        progress("opening restaurants");
        self.open(&context, &mut users).await?;
        progress("sending orders on their way");
        let kept = context.put_in_transit(self.streams, self.couriers).await?;
        let before = context.streams_and_bytes().await?;
        let followers = context.follow(&kept).await?;

        progress("measuring");
        let start = Instant::now();
        context.restart_recording();
        tokio::join!(
            at_rate(self.orders, self.duration, |number, due| context.clone().order(number, due)),
            at_rate(self.reads, self.duration, |number, due| context.clone().browse(number, due)),
            tokio::time::sleep(self.duration),
        );
        let report = context.restart_recording().finish(start.elapsed(), 0);
        let after = context.streams_and_bytes().await?;

        progress("delivering the last orders");
        context.phase.send_replace(Phase::Ending);
        followers.join_all().await;
        let streams = Some(after.0.saturating_sub(before.0)).filter(|_| self.streams > 0);
        Ok(OrderReport {
            seconds: report.seconds,
            operations: report.operations,
            streams,
            bytes_per_stream: streams
                .and_then(|count| after.1.saturating_sub(before.1).checked_div(count)),
            resident_bytes: after.1,
            first_error: report.first_error.or(context.restart_recording().first_error),
        })
    }

    fn check(&self) -> Result<()> {
        let rules = [
            (
                [self.orders, self.reads].iter().all(|rate| (0.0..=1e7).contains(rate)),
                "a rate must be from 0 to 10000000",
            ),
            ((1..=100_000).contains(&self.restaurants), "there must be 1 to 100000 restaurants"),
            ((1..=100_000).contains(&self.couriers), "there must be 1 to 100000 couriers"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(Error::other(*rule)))
    }

    async fn open(&self, context: &Arc<LoadContext>, users: &mut JoinSet<()>) -> Result<()> {
        let restaurants = Vec::from_iter(
            context
                .catalog
                .lock()
                .restaurants
                .iter()
                .map(|restaurant| (restaurant.id.clone(), restaurant.record.clone())),
        );
        let put = stream::iter(&restaurants).map(async |(id, record)| {
            context
                .api
                .put(&context.operator, &format!("/v1/restaurants/{id}"), record.clone())
                .await
        });
        put.buffer_unordered(SETUP_CONCURRENCY).try_collect::<()>().await?;
        if self.orders == 0.0 && self.streams == 0 {
            return Ok(());
        }
        for (id, _) in restaurants {
            let (context, token) = (context.clone(), context.api.token("restaurant", &id));
            let orders = context.api.listen(&token, "/v1/orders/stream").await?;
            users.spawn(async move {
                context.record_error("restaurant", users::cook(&context, &token, orders).await)
            });
        }
        for number in 0..self.couriers {
            users.spawn(context.clone().keep_courier_free(number));
        }
        tokio::time::sleep(SETTLE_TIME).await;
        Ok(())
    }
}

/// Starts each piece of work when it is due, and waits for them all.
async fn at_rate<F>(rate: f64, duration: Duration, mut work: impl FnMut(usize, Instant) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (start, mut outstanding) = (Instant::now(), JoinSet::new());
    for number in 0..(rate * duration.as_secs_f64()).round() as usize {
        let due = start + Duration::from_secs_f64(number as f64 / rate);
        if due > Instant::now() {
            tokio::time::sleep_until(due.into()).await;
        }
        while outstanding.try_join_next().is_some() {}
        if outstanding.len() >= MAX_OUTSTANDING {
            outstanding.join_next().await;
        }
        outstanding.spawn(work(number, due));
    }
    outstanding.join_all().await;
}

impl LoadContext {
    fn new(load: &OrderLoad) -> Result<Self> {
        let api = Api::new(&load.api, &load.jwt_secret)?;
        let customer = |number| api.token("customer", &format!("load_customer_{number}"));
        Ok(Self {
            operator: api.token("operator", "load"),
            customers: (0..CUSTOMERS).map(customer).collect(),
            catalog: Mutex::new(Catalog::new(load.restaurants, load.seed)),
            recorder: Mutex::default(),
            phase: watch::Sender::new(Phase::HoldingInTransit),
            api,
            browser: browser::Browser::new(&load.api),
        })
    }

    fn is_holding_in_transit(&self) -> bool {
        *self.phase.borrow() == Phase::HoldingInTransit
    }

    async fn ending(&self) {
        let _ = self.phase.subscribe().wait_for(|phase| *phase == Phase::Ending).await;
    }

    /// Returns what has been recorded so far, and starts afresh. The first error is carried over,
    /// so that it is still reported.
    fn restart_recording(&self) -> Recorder {
        let mut recorder = self.recorder.lock();
        let so_far = std::mem::take(&mut *recorder);
        recorder.first_error.clone_from(&so_far.first_error);
        so_far
    }

    async fn timed<T>(
        &self,
        name: &'static str,
        due: Instant,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let result = call.await;
        let outcome = match &result {
            Ok(_) => Outcome::Done,
            Err(error) if error.kind() == TAKEN => Outcome::NoEffect,
            Err(error) => Outcome::Failed(error.to_string()),
        };
        self.recorder.lock().record(name, due.elapsed(), outcome);
        result
    }

    async fn post(
        &self,
        name: &'static str,
        token: &Token,
        path: &str,
        body: Value,
    ) -> Result<Value> {
        self.timed(name, Instant::now(), self.api.post(token, path, body)).await
    }

    fn record_error(&self, who: &str, result: Result<()>) {
        if let Err(error) = result {
            self.recorder.lock().first_error.get_or_insert_with(|| format!("{who}: {error}"));
        }
    }

    /// Keeps one courier free for orders: whenever one stays in transit with an order, a new one
    /// starts.
    fn keep_courier_free(self: Arc<Self>, number: usize) -> Task {
        Box::pin(async move {
            let (point, mut in_transit) = (self.catalog.lock().somewhere(), JoinSet::new());
            loop {
                let name = format!("load_courier_{number}_{}", in_transit.len());
                let (context, mut courier) =
                    (self.clone(), Courier::new(self.api.token("courier", &name), point));
                // A failed call is in the report, and the courier starts again.
                let Ok(orders) = courier.work(&context).await else { continue };
                in_transit.spawn(async move {
                    context.record_error("courier", courier.stay_in_transit(&context).await);
                    context.record_error("courier", courier.deliver(&context, &orders).await);
                });
            }
        })
    }

    async fn place(&self, number: usize, due: Instant) -> Result<PlacedOrder> {
        let basket = self.catalog.lock().basket();
        PlacedOrder::new(self, self.customers[number % CUSTOMERS].clone(), basket, due).await
    }

    fn order(self: Arc<Self>, number: usize, due: Instant) -> Task {
        Box::pin(async move {
            let life = async {
                let order = self.place(number, due).await?;
                order.follow_until(&self, "delivered").await?;
                order.await_capture(&self).await
            };
            let _ = self.timed("order", due, life).await;
        })
    }

    fn browse(self: Arc<Self>, number: usize, due: Instant) -> Task {
        Box::pin(async move {
            let (name, path) = match number % 2 {
                0 => ("search", self.catalog.lock().search_path()),
                _ => ("menu", self.catalog.lock().menu_path()),
            };
            let _ = self
                .timed(name, due, self.browser.get(&self.customers[number % CUSTOMERS], &path))
                .await;
        })
    }

    async fn put_in_transit(&self, count: usize, couriers: usize) -> Result<Vec<PlacedOrder>> {
        let orders = stream::iter(0..count).map(async |number| {
            let order = self.place(number, Instant::now()).await?;
            order.follow_until(self, "picked_up").await.map(|()| order)
        });
        let orders = orders.buffer_unordered(couriers.div_ceil(4)).try_collect().await;
        self.phase.send_replace(Phase::Running);
        tokio::time::sleep(if count > 0 { SETTLE_TIME } else { Duration::ZERO }).await;
        orders
    }

    /// Opens a tracking stream for each order, and records the age of each position as its latency.
    async fn follow(self: &Arc<Self>, orders: &[PlacedOrder]) -> Result<JoinSet<()>> {
        let mut followers = JoinSet::new();
        for order in orders {
            let (context, mut events) = (self.clone(), order.track(self).await?);
            followers.spawn(async move {
                let read = async {
                    while let Some(event) = events.next().await? {
                        if let Some(age) = event["age_ms"].as_u64().map(Duration::from_millis) {
                            context.recorder.lock().record("position's age", age, Outcome::Done);
                        }
                    }
                    Ok(())
                };
                context.record_error("stream", read.await);
            });
        }
        Ok(followers)
    }

    async fn streams_and_bytes(&self) -> Result<(u64, u64)> {
        let metrics = self.api.read(&self.operator, "/metrics").await?;
        let metrics = String::from_utf8_lossy(&metrics);
        let figure = |name: &str| {
            let value =
                metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
            value.ok_or_else(|| Error::other(format!("/metrics has no {name}")))
        };
        Ok((figure("hexrank_orders_streams")?, figure("hexrank_orders_resident_bytes")?))
    }
}
