//! Starting and stopping the tier.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hexrank_client::Id;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::auth::Auth;
use crate::catalog::Catalog;
use crate::keyed_locks::KeyedLocks;
use crate::metrics::Metrics;
use crate::ordering::{capacity, worker};
use crate::payments::{self, Provider};
use crate::problem::{FailureLog, Problem};
use crate::routing::{self, Routing};
use crate::state_server::StateServer;
use crate::store::{Store, WorkerPool};
use crate::tracking::{self, Subscriptions};
use crate::zones::Zones;
use crate::{Config, dispatch, http};

/// Why the tier could not start, or a file could not be imported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration is wrong.
    #[error("{0}")]
    Config(String),
    /// The address cannot be listened on.
    #[error("cannot listen on {address}: {cause}")]
    #[non_exhaustive]
    Listen {
        /// The address as it was given.
        address: String,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A database, or some input, cannot be used.
    #[error("{0}")]
    Data(String),
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Data(problem.to_string())
    }
}

/// What all requests and steps share.
pub struct Tier {
    pub config: Config,
    pub auth: Auth,
    pub store: Store,
    pub state: StateServer,
    pub catalog: Catalog,
    pub zones: Zones,
    pub placing: KeyedLocks<(Id, String)>,
    pub routing: Routing,
    /// This process, as a holder of leases.
    pub name: Id,
    pub provider: Box<dyn Provider>,
    pub subscriptions: Subscriptions,
    pub metrics: Metrics,
    pub http_client: reqwest::Client,
    stopping: watch::Sender<bool>,
}

/// A running order API. Dropping it stops it at once, which loses nothing.
pub struct Service {
    address: SocketAddr,
    tier: Arc<Tier>,
    /// Those that end by themselves at a stop, and the rest.
    finishing: JoinSet<()>,
    _following: JoinSet<()>,
}

impl Service {
    /// Migrates the databases, and returns once the API is being served.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let cannot_listen = |cause| Error::Listen { address: config.listen.clone(), cause };
        let listener = http::bind(&config.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let tier = Arc::new(Tier::open(config).await?);
        let service = Self::run(tier, listener, address).await?;
        tracing::info!(listen = %address, databases = service.tier.store.shards.len(), "serving orders");
        Ok(service)
    }

    async fn run(
        tier: Arc<Tier>,
        listener: TcpListener,
        address: SocketAddr,
    ) -> Result<Self, Error> {
        let (mut finishing, mut following) = (JoinSet::new(), JoinSet::new());
        for (number, shard) in tier.store.shards.iter().enumerate() {
            shard.unlock_steps_if_alone().await?;
            following.spawn(tracking::follow_events(
                tier.clone(),
                number,
                shard.last_event_seq().await?,
            ));
            for worker_pool in WorkerPool::ALL {
                finishing.spawn(worker::work(tier.clone(), number, worker_pool));
            }
        }
        following.spawn(dispatch::follow_couriers(tier.clone()));
        finishing.spawn(dispatch::coordinate(tier.clone()));
        let reconcile_every = tier.config.admission.reconcile_s.into();
        following.spawn(repeat(
            tier.clone(),
            reconcile_every,
            "reconcile with the state server",
            |tier| async move {
                tier.auth.forget_idle_callers();
                capacity::reconcile(&tier).await.and(dispatch::reconcile(&tier).await)
            },
        ));
        following.spawn(repeat(
            tier.clone(),
            Duration::from_millis(250),
            "read the catalog",
            |tier| async move { tier.catalog.refresh(&tier.store).await },
        ));
        let refresh_every = tier.config.routing.refresh_s.into();
        following.spawn(repeat(
            tier.clone(),
            refresh_every,
            "read the routing's data",
            routing::catch_up,
        ));
        following.spawn(repeat(
            tier.clone(),
            refresh_every,
            "do the routing's chores",
            routing::maintain,
        ));
        finishing.spawn(http::serve(tier.clone(), listener));
        Ok(Self { address, tier, finishing, _following: following })
    }

    /// Where the API is served.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Ends streams, and gives requests and steps that are under way a few seconds to finish.
    pub async fn shut_down(self) {
        self.tier.stopping.send_replace(true);
        let _ = tokio::time::timeout(Duration::from_secs(5), self.finishing.join_all()).await;
    }
}

impl Tier {
    async fn open(config: Config) -> Result<Self, Error> {
        if !config.webhooks.is_empty()
            && config.webhook_secret.as_ref().is_none_or(String::is_empty)
        {
            return Err(Error::Config(
                "webhooks need HEXRANK_WEBHOOK_SECRET, to be signed with".to_owned(),
            ));
        }
        let no_client = |cause| Error::Config(format!("cannot make an HTTP client: {cause}"));
        let http_client = crate::http_client().map_err(|error| no_client(error.to_string()))?;
        let http_client = http_client.redirect(reqwest::redirect::Policy::none());
        let http_client = http_client.timeout(Duration::from(config.saga.step_s) / 2).build();
        let http_client = http_client.map_err(|error| no_client(error.to_string()))?;
        let (auth, provider) =
            (Auth::new(&config)?, payments::provider(&config, http_client.clone())?);
        let (store, catalog) = (Store::open(&config.databases).await?, Catalog::new());
        catalog.refresh(&store).await?;
        let (state, zones) = (StateServer::new(&config), Zones::new(&config));
        let (placing, routing, subscriptions, stopping): (_, Routing, _, _) = Default::default();
        routing.refresh(&store).await?;
        Ok(Self {
            config,
            auth,
            store,
            state,
            catalog,
            zones,
            placing,
            routing,
            name: Id::new(format!("orders-{:016x}", rand::random::<u64>())).expect("it is short"),
            provider,
            subscriptions,
            metrics: Metrics::new(),
            http_client,
            stopping,
        })
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    pub async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }
}

async fn repeat<F: Future<Output = Result<(), Problem>>>(
    tier: Arc<Tier>,
    period: Duration,
    what: &str,
    task: impl Fn(Arc<Tier>) -> F,
) {
    let mut failures = FailureLog::default();
    loop {
        failures.note(what, task(tier.clone()).await);
        tokio::time::sleep(period).await;
    }
}
