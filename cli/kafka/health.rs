//! What a consumer says of itself over HTTP: whether it is working, how far behind it is, and what
//! became of its messages.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use rdkafka::{ClientConfig, Offset};

use super::connection::ASK_TIMEOUT;
use super::failure_log::LoggingConsumer;
use crate::files::RowCounts;

const MEASURE_EVERY: Duration = Duration::from_secs(1);
/// Kafka and the server may each be silent for this long, as they are in a failover.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_REFUSED_IN_A_ROW: u64 = 100;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Status>>);

#[derive(Default)]
struct Status {
    /// For each of this consumer's partitions, the messages that are yet to be committed.
    lags: Vec<(i32, i64)>,
    measured_at: Option<Instant>,
    /// Since when a batch has been waiting for the server.
    sending_since: Option<Instant>,
    counts: RowCounts,
}

impl Health {
    pub async fn serve(&self, address: &str) -> io::Result<()> {
        let readiness = async |State(health): State<Self>| match health.0.lock().fault() {
            None => (StatusCode::OK, "ready\n".to_owned()),
            Some(fault) => (StatusCode::SERVICE_UNAVAILABLE, format!("{fault}\n")),
        };
        let metrics = async |State(health): State<Self>| {
            ([(header::CONTENT_TYPE, OPEN_METRICS)], health.0.lock().render())
        };
        let routes = axum::Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics));
        let listener = tokio::net::TcpListener::bind(address).await?;
        tokio::spawn(axum::serve(listener, routes.with_state(self.clone())).into_future());
        Ok(())
    }

    /// Keeps asking the brokers for the lag, since the consumer hears nothing while it waits for the server.
    pub fn watch_lag(&self, consumer: &Arc<LoggingConsumer>, settings: &ClientConfig) {
        let starts_at_end =
            matches!(settings.get("auto.offset.reset"), Some("latest" | "largest" | "end"));
        let (health, consumer) = (self.clone(), Arc::downgrade(consumer));
        tokio::spawn(async move {
            while let Some(consumer) = consumer.upgrade() {
                // A failure makes the consumer unready, and librdkafka does not always report it.
                let lags = tokio::task::spawn_blocking(move || {
                    measure_lags(&consumer, starts_at_end)
                        .inspect_err(|error| consumer.context().warn(error, &error.to_string()))
                });
                if let Ok(Ok(lags)) = lags.await {
                    let mut status = health.0.lock();
                    (status.lags, status.measured_at) = (lags, Some(Instant::now()));
                }
                tokio::time::sleep(MEASURE_EVERY).await;
            }
        });
    }

    pub fn note_sending(&self) {
        self.0.lock().sending_since = Some(Instant::now());
    }

    pub fn note_answered(&self, counts: &RowCounts) {
        let mut status = self.0.lock();
        (status.counts, status.sending_since) = (counts.clone(), None);
    }
}

fn measure_lags(consumer: &LoggingConsumer, starts_at_end: bool) -> KafkaResult<Vec<(i32, i64)>> {
    let assigned = consumer.assignment()?;
    if assigned.count() == 0 {
        // A spare consumer has no lag, but must show that it could take over.
        let topic =
            consumer.subscription()?.elements().first().map(|topic| topic.topic().to_owned());
        return consumer.fetch_metadata(topic.as_deref(), ASK_TIMEOUT).map(|_| Vec::new());
    }
    let committed = consumer.committed_offsets(assigned, ASK_TIMEOUT)?;
    let lags = committed.elements().into_iter().map(|partition| {
        let (first, end) =
            consumer.fetch_watermarks(partition.topic(), partition.partition(), ASK_TIMEOUT)?;
        let next = match partition.offset() {
            Offset::Offset(offset) => offset.max(first),
            _ if starts_at_end => end,
            _ => first,
        };
        Ok((partition.partition(), (end - next).max(0)))
    });
    lags.collect()
}

impl Status {
    fn fault(&self) -> Option<&'static str> {
        if self.measured_at.is_none_or(|at| at.elapsed() > PATIENCE) {
            Some("Kafka does not answer")
        } else if self.sending_since.is_some_and(|since| since.elapsed() > PATIENCE) {
            Some("the server does not take pings")
        } else if self.counts.refused_in_a_row >= MAX_REFUSED_IN_A_ROW {
            Some("every message is being refused; the log has the causes")
        } else {
            None
        }
    }

    fn render(&self) -> String {
        let (messages, lags) = (Family::<_, Counter>::default(), Family::<_, Gauge>::default());
        for (result, count) in self.counts.by_result() {
            messages.get_or_create(&[("result", result)]).inc_by(count);
        }
        for (partition, lag) in &self.lags {
            lags.get_or_create(&[("partition", *partition)]).set(*lag);
        }
        let (mut all, mut text) = (Registry::with_prefix("hexrank_ingest"), String::new());
        all.register("messages", "Messages by what became of their pings", messages);
        all.register("lag", "Messages of the partition that are yet to be committed", lags);
        all.register(
            "ready",
            "1 while /readyz is 200",
            ConstGauge::new(i64::from(self.fault().is_none())),
        );
        prometheus_client::encoding::text::encode(&mut text, &all)
            .expect("writing to a string cannot fail");
        text
    }
}
