//! Assembles the order API from its parts, and starts and stops it.
//!
//! Only this file sees all the settings and all the parts. Each part is given what it uses.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hexrank_client::Id;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;
use utoipa_axum::router::OpenApiRouter;

use crate::auth::Auth;
use crate::catalog::Catalog;
use crate::config::{Config, MinorUnit, ProviderName};
use crate::dispatch::{self, CourierService, DispatchMetrics, Dispatcher, JobSync};
use crate::error::{Error, Result};
use crate::http;
use crate::model::WorkerPool;
use crate::ordering::{Admission, CapacityHolds, Eraser, OrderMetrics, OrderWriter, Placement};
use crate::payments::{Payments, Provider, Sandbox, Stripe};
use crate::retention::Retention;
use crate::shipping::{
    self, DocumentCache, DocumentGauges, Inventory, Maintenance, OverrideService, RemoteCounters,
    RuleSetService, ShipmentService, ShippingMetrics,
};
use crate::state_server::StateServer;
use crate::store::Store;
use crate::support::failure_log::FailureLog;
use crate::support::health::Importance::{self, Secondary, Vital};
use crate::support::health::{Health, Watch};
use crate::support::http_client::http_client;
use crate::support::metrics::add;
use crate::support::shutdown::Shutdown;
use crate::tracking::{self, CourierLocator, Streams, Subscriptions, Webhooks};
use crate::worker::{StepHandlers, Worker};
use crate::zones::Zones;

const CATALOG_REFRESH: Duration = Duration::from_millis(250);
const CHECK_DATABASES_EVERY: Duration = Duration::from_secs(1);
const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(1);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// A running order API. Dropping it stops it at once, which loses nothing.
pub struct Service {
    address: SocketAddr,
    auth: Arc<Auth>,
    tasks: Tasks,
}

#[derive(Default)]
struct Tasks {
    shutdown: Shutdown,
    /// These tasks finish their work and end when a shutdown is requested.
    graceful: JoinSet<()>,
    /// These tasks run until they are dropped.
    endless: JoinSet<()>,
    health: Health,
}

/// What the assembly of meal delivery and of parcel routing both draw on.
struct Assembly {
    config: Config,
    store: Arc<Store>,
    server: Arc<StateServer>,
    /// The name under which this instance holds leases.
    instance_id: Id,
    registry: Registry,
    tasks: Tasks,
}

impl Service {
    /// Migrates the databases, and returns once the API is being served.
    pub async fn start(config: Config) -> Result<Self, Error> {
        Self::start_boxed(config).await
    }

    /// A future is compiled in the crate that polls it. Without the box, all of the service would be
    /// compiled in the caller's crate, and only as well optimised as that is.
    fn start_boxed(config: Config) -> BoxFuture<'static, Result<Self, Error>> {
        Box::pin(Self::assemble(config))
    }

    async fn assemble(config: Config) -> Result<Self, Error> {
        let cannot_listen = |cause| Error::Listen { address: config.listen.clone(), cause };
        let listener = http::bind(&config.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;

        if !config.webhooks.is_empty()
            && config.webhook_secret.as_ref().is_none_or(String::is_empty)
        {
            return Err(Error::Config(
                "webhooks need HEXRANK_WEBHOOK_SECRET, to be signed with".to_owned(),
            ));
        }
        let http_client = outgoing_client(&config)?;
        let auth = Arc::new(Auth::new(&config, http_client.clone())?);
        let provider = payment_provider(&config, http_client.clone())?;
        provider.check().await?;
        let tasks = Tasks::default();
        let writes = tasks.health.watch("writing orders", Vital, None);
        let store = Arc::new(
            Store::open_watched(&config.databases, config.limits.database_s.into(), &writes)
                .await?,
        );
        // Everything is read before any task starts, so that a start that fails has done no work.
        let catalog = Arc::new(Catalog::new(store.clone()));
        catalog.refresh().await?;
        let documents = Arc::new(DocumentCache::new(store.clone()));
        documents.refresh().await?;

        let mut assembly = Assembly {
            store,
            server: Arc::new(StateServer::new(
                config.server.clone(),
                config.server_options.clone(),
            )),
            instance_id: Id::new(format!("orders-{:016x}", rand::random::<u64>()))
                .expect("it is short"),
            registry: Registry::with_prefix("hexrank_orders"),
            tasks,
            config,
        };
        let delivery_routes = assembly.start_delivery(catalog, provider, http_client).await?;
        let (shipping_routes, document_gauges) = assembly.start_shipping(documents);

        let Assembly { config, store, server, mut registry, mut tasks, .. } = assembly;
        let request_metrics = http::RequestMetrics::register(&mut registry);
        let routes = delivery_routes
            .merge(shipping_routes)
            .merge(http::health::routes(tasks.health.clone(), server))
            .merge(http::metrics::routes(registry, document_gauges, tasks.health.clone()));
        let router = http::router(routes, auth.clone(), request_metrics);
        let shutdown = tasks.shutdown.clone();
        tasks.graceful.spawn(http::serve(listener, router, config.limits.connections, shutdown));
        tasks.repeat(
            "reading auth.jwks_url",
            Secondary,
            config.auth.refresh_s,
            auth.clone(),
            |auth| async move { auth.refresh_keys().await },
        );
        tasks.repeat(
            "forgetting idle callers",
            Secondary,
            config.admission.reconcile_s,
            auth.clone(),
            |auth| async move {
                auth.forget_idle_callers();
                Ok(())
            },
        );
        tasks.repeat(
            "checking the databases",
            Vital,
            CHECK_DATABASES_EVERY,
            store,
            |store| async move { store.check().await },
        );
        tracing::info!(listen = %address, databases = config.databases.len(), "serving orders");
        Ok(Self { address, auth, tasks })
    }

    /// Returns the address at which the API is served.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Fetches the identity provider's keys again, in the background, so that one which it has
    /// withdrawn is refused at once. It must be called inside a tokio runtime.
    pub fn reload_keys(&self) {
        let auth = self.auth.clone();
        tokio::spawn(async move {
            match auth.refresh_keys().await {
                Ok(()) => tracing::info!("reloaded the keys at auth.jwks_url, if it is set"),
                Err(error) => tracing::error!(?error, "cannot reload; the old keys stay"),
            }
        });
    }

    /// Ends streams, and gives requests and steps that are under way a few seconds to finish.
    pub async fn shut_down(self) {
        self.tasks.shutdown.request();
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, self.tasks.graceful.join_all()).await;
    }
}

impl Assembly {
    /// Builds the parts of meal delivery, starts their tasks, and returns their routes.
    async fn start_delivery(
        &mut self,
        catalog: Arc<Catalog>,
        provider: Box<dyn Provider>,
        http_client: reqwest::Client,
    ) -> Result<OpenApiRouter> {
        let Self { config, store, server, instance_id, registry, tasks } = self;
        let Config { admission: admission_settings, saga, .. } = &*config;

        let zones = Zones::new(
            config.zones.clone(),
            config.dispatch.clone(),
            admission_settings.zone_resolution,
        );
        let (zones, metrics) = (Arc::new(zones), OrderMetrics::register(registry));
        let writer = Arc::new(OrderWriter::new(
            store.clone(),
            zones.clone(),
            saga.clone(),
            &config.webhooks,
            metrics.clone(),
        ));
        let admission = Arc::new(Admission::new(
            server.clone(),
            catalog.clone(),
            zones.clone(),
            admission_settings.clone(),
            minor_unit(config, store).await?,
        ));
        let holds = Arc::new(CapacityHolds::new(
            store.clone(),
            server.clone(),
            admission.clone(),
            saga.step_s,
            tasks.health.watch("holding capacity", Vital, None),
        ));
        let placement = Placement::new(
            store.clone(),
            admission.clone(),
            holds.clone(),
            writer.clone(),
            provider.name(),
            metrics,
        );
        let payments = Arc::new(Payments::new(
            provider,
            store.clone(),
            writer.clone(),
            config.payments.clone(),
        ));
        let jobs = Arc::new(JobSync::new(
            store.clone(),
            server.clone(),
            writer.clone(),
            zones.clone(),
            saga.overdue_s,
        ));
        let couriers = Arc::new(CourierService {
            store: store.clone(),
            server: server.clone(),
            jobs: jobs.clone(),
            zones: zones.clone(),
        });
        let eraser = Arc::new(Eraser { store: store.clone(), writer: writer.clone() });
        let retention = Arc::new(Retention::new(eraser.clone(), &config.retention).await?);
        let locator = Arc::new(CourierLocator::new(store.clone(), server.clone(), zones.clone()));
        let subscriptions =
            Arc::new(Subscriptions::new(config.limits.streams_per_caller, registry));
        let streams = Streams::new(
            store.clone(),
            subscriptions.clone(),
            locator.clone(),
            config.tracking.position_s.into(),
        );
        let webhooks = Webhooks {
            store: store.clone(),
            server: server.clone(),
            http_client: http_client.clone(),
            urls: config.webhooks.clone(),
            secret: config.webhook_secret.clone().unwrap_or_default(),
        };
        let worker = Arc::new(Worker {
            store: store.clone(),
            handlers: StepHandlers {
                payments: payments.clone(),
                jobs: jobs.clone(),
                holds: holds.clone(),
                writer: writer.clone(),
                webhooks,
            },
            settings: saga.clone(),
            failed_steps: add(registry, "failed_steps", "Attempts that failed", Counter::default()),
            shutdown: tasks.shutdown.clone(),
        });
        let shortest_round = zones.shortest_round().into();
        let dispatcher = Arc::new(Dispatcher {
            store: store.clone(),
            server: server.clone(),
            writer: writer.clone(),
            zones,
            http_client,
            instance_id: instance_id.clone(),
            metrics: DispatchMetrics::register(registry),
            warned_zones: parking_lot::Mutex::default(),
            served_at: parking_lot::Mutex::default(),
            shutdown: tasks.shutdown.clone(),
        });

        for (number, shard) in store.shards.iter().enumerate() {
            shard.unlock_steps_if_alone().await?;
            let last_event = shard.last_event_seq().await?;
            tasks.endless.spawn(tracking::follow_events(
                store.clone(),
                subscriptions.clone(),
                number,
                last_event,
                tasks.health.watch("waking streams", Vital, Some(Duration::ZERO)),
            ));
            for pool in WorkerPool::ALL {
                tasks.graceful.spawn(worker.clone().run(
                    number,
                    pool,
                    tasks.health.watch("running steps", Vital, Some(Duration::ZERO)),
                ));
            }
        }
        tasks.graceful.spawn(dispatcher.run(tasks.health.watch(
            "dispatch",
            Vital,
            Some(shortest_round),
        )));
        tasks.follow(
            "following the state server's jobs",
            (server.clone(), jobs.clone()),
            |(server, jobs)| async move { dispatch::follow_jobs(&server, &jobs).await },
        );
        tasks.follow(
            "following the state server's offers",
            (server.clone(), subscriptions),
            |(server, subscriptions)| async move {
                tracking::follow_offers(&server, &subscriptions).await
            },
        );
        tasks.repeat(
            "dropping what is past its retention",
            Secondary,
            config.retention.check_s,
            retention,
            |retention| async move { retention.drop_what_is_due().await },
        );
        tasks.repeat(
            "reconciling with the state server",
            Secondary,
            admission_settings.reconcile_s,
            (holds, jobs),
            |(holds, jobs)| async move { holds.reconcile().await.and(jobs.reconcile().await) },
        );
        tasks.repeat(
            "reading the catalog",
            Vital,
            CATALOG_REFRESH,
            catalog.clone(),
            |catalog| async move { catalog.refresh().await },
        );

        let orders = http::orders::Parts {
            store: store.clone(),
            placement,
            writer: writer.clone(),
            eraser,
            locator,
            default_prep_minutes: admission_settings.prep_minutes,
        };
        Ok(http::restaurants::routes(catalog, admission)
            .merge(http::orders::routes(orders))
            .merge(http::payments::routes(payments))
            .merge(http::couriers::routes(couriers.clone(), writer.clone()))
            .merge(http::operators::routes(store.clone(), writer, couriers.clone()))
            .merge(http::streams::routes(store.clone(), streams, couriers, tasks.shutdown.clone())))
    }

    /// Builds the parts of parcel routing, starts their tasks, and returns their routes and gauges.
    fn start_shipping(&mut self, documents: Arc<DocumentCache>) -> (OpenApiRouter, DocumentGauges) {
        let Self { config, store, server, instance_id, registry, tasks } = self;
        let (settings, registry) = (&config.routing, registry.sub_registry_with_prefix("routing"));

        let metrics = ShippingMetrics::register(registry);
        let gauges = DocumentGauges::register(registry, documents.clone());
        let counters = Arc::new(RemoteCounters::new(server.clone(), settings.hold_s));
        let shipments = Arc::new(ShipmentService::new(
            store.clone(),
            server.clone(),
            documents.clone(),
            counters.clone(),
            settings.clone(),
            metrics.clone(),
        ));
        let inventory =
            Inventory::new(store.clone(), server.clone(), documents.clone(), counters.clone());
        let rule_sets = RuleSetService::new(store.clone(), documents.clone(), settings.clone());
        let overrides = Arc::new(OverrideService::new(store.clone(), documents.clone()));
        let maintenance = Arc::new(Maintenance {
            store: store.clone(),
            server: server.clone(),
            documents: documents.clone(),
            counters: counters.clone(),
            shipments: shipments.clone(),
            settings: settings.clone(),
            instance_id: instance_id.clone(),
            failed_plans: metrics.failed_plans,
        });

        tasks.repeat(
            "reading the routing's data",
            Secondary,
            settings.refresh_s,
            (documents.clone(), counters),
            |(documents, counters)| async move { shipping::catch_up(&documents, &counters).await },
        );
        tasks.repeat(
            "maintaining the routing",
            Secondary,
            settings.refresh_s,
            maintenance,
            |maintenance| async move { maintenance.run().await },
        );

        let reports = http::routing::reports::Parts {
            store: store.clone(),
            documents,
            overrides: overrides.clone(),
            late_penalty_minor: settings.late_penalty_minor,
            currency: settings.currency.clone(),
        };
        let routes = http::routing::shipments::routes(shipments)
            .merge(http::routing::network::routes(inventory))
            .merge(http::routing::rules::routes(rule_sets))
            .merge(http::routing::overrides::routes(overrides))
            .merge(http::routing::reports::routes(reports));
        (routes, gauges)
    }
}

impl Tasks {
    /// Runs `task` on `parts` for ever, with a pause after each run. `name` stands for the task in
    /// the log, the metrics and readiness.
    fn repeat<P: Clone + Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
        &mut self,
        name: &'static str,
        importance: Importance,
        pause: impl Into<Duration>,
        parts: P,
        task: fn(P) -> F,
    ) {
        let pause = pause.into();
        self.endless.spawn(run_for_ever(
            name,
            self.health.watch(name, importance, Some(pause)),
            pause,
            parts,
            task,
        ));
    }

    /// Runs a subscription, which ends only by failing, and opens it again each time.
    fn follow<P: Clone + Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
        &mut self,
        name: &'static str,
        parts: P,
        task: fn(P) -> F,
    ) {
        self.endless.spawn(run_for_ever(
            name,
            self.health.watch(name, Secondary, None),
            RESUBSCRIBE_AFTER,
            parts,
            task,
        ));
    }
}

async fn run_for_ever<P: Clone, F: Future<Output = Result<()>>>(
    name: &str,
    watch: Watch,
    pause: Duration,
    parts: P,
    task: fn(P) -> F,
) {
    let (what, mut failures) = (format!("go on {name}"), FailureLog::default());
    loop {
        let outcome = task(parts.clone()).await;
        watch.note(&outcome);
        failures.note(&what, outcome);
        tokio::time::sleep(pause).await;
    }
}

/// Makes the client that calls the payment provider, OSRM and the webhooks' receivers.
fn outgoing_client(config: &Config) -> Result<reqwest::Client, Error> {
    let no_client = |cause| Error::Config(format!("cannot make an HTTP client: {cause}"));
    let builder = http_client().map_err(|error| no_client(error.to_string()))?;
    let builder = builder.redirect(reqwest::redirect::Policy::none());
    let client = builder.timeout(Duration::from(config.saga.step_s) / 2).build();
    client.map_err(|error| no_client(error.to_string()))
}

/// Returns what new orders' amounts are counted in. A deployment of the first release goes on as it
/// did, so that an upgrade alone changes no charge.
async fn minor_unit(config: &Config, store: &Store) -> Result<MinorUnit> {
    match config.payments.minor_unit {
        Some(chosen) => Ok(chosen),
        None if store.is_from_first_release().await? => {
            if config.payments.provider == ProviderName::Stripe {
                tracing::warn!(
                    "amounts go to Stripe unconverted, which matters for ISK, UGX and MGA; set payments.minor_unit"
                );
            }
            Ok(MinorUnit::Provider)
        }
        None => Ok(MinorUnit::Iso4217),
    }
}

fn payment_provider(
    config: &Config,
    http_client: reqwest::Client,
) -> Result<Box<dyn Provider>, Error> {
    match config.payments.provider {
        ProviderName::Stripe => {
            let (key, webhook_secret) =
                (config.stripe_key.clone(), config.stripe_webhook_secret.clone());
            Ok(Box::new(Stripe::new(&config.payments, key, webhook_secret, http_client)?))
        }
        ProviderName::Sandbox => {
            tracing::warn!("payments go to the sandbox provider: no real money moves");
            Ok(Box::new(Sandbox))
        }
    }
}
