//! librdkafka's settings, and the check at the start that they lead to the topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use super::Kafka;
use super::failure_log::WARN_EVERY;

/// The time limit for one question to the brokers.
pub const ASK_TIMEOUT: Duration = Duration::from_secs(2);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(200);
/// A topic that has just been created takes a moment to be known to every broker.
const TOPIC_APPEARS_WITHIN: Duration = Duration::from_secs(5);

impl Kafka {
    pub(super) fn topic(&self) -> &str {
        self.topic.as_deref().unwrap_or_default()
    }

    /// Builds librdkafka's settings. The user's file may override the `defaults`, but not the
    /// `fixed` ones, on which the delivery guarantees depend.
    pub(super) fn settings(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<ClientConfig> {
        let mut settings = ClientConfig::new();
        settings.set("bootstrap.servers", self.brokers.as_deref().unwrap_or_default());
        for (name, value) in defaults.iter().chain(fixed) {
            settings.set(*name, *value);
        }
        let Some(path) = &self.kafka_config else { return Ok(settings) };
        let text = std::fs::read_to_string(path).with_context(|| path.display().to_string())?;
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            // The line is not quoted, since it may hold a password.
            let location = format!("{}: line {number}", path.display());
            let (name, value) = line
                .split_once('=')
                .with_context(|| format!("{location}: it is not NAME=VALUE"))?;
            let (name, value) = (name.trim(), value.trim());
            ensure!(
                fixed
                    .iter()
                    .all(|&(fixed_name, fixed_value)| fixed_name != name || fixed_value == value),
                "{location}: {name} cannot be changed"
            );
            settings.set(name, value);
        }
        Ok(settings)
    }

    /// Waits for the brokers, and returns the number of the topic's partitions. librdkafka would try a
    /// wrong password, certificate or topic for ever, and here they are errors.
    pub(super) async fn count_partitions(&self, settings: &ClientConfig) -> Result<i32> {
        let probe: Arc<BaseProducer<Failures>> =
            Arc::new(settings.create_with_context(Failures::default()).map_err(without_values)?);
        let (topic, mut missing_since, mut warned_at) = (self.topic(), None, None::<Instant>);
        loop {
            let (asking, name) = (probe.clone(), topic.to_owned());
            let answer = tokio::task::spawn_blocking(move || {
                let answer = asking.client().fetch_metadata(Some(&name), ASK_TIMEOUT);
                asking.poll(ASK_AGAIN_AFTER);
                let metadata = answer.ok()?;
                let topic = metadata.topics().first()?;
                Some(
                    topic
                        .error()
                        .map_or(Ok(topic.partitions().len() as i32), |error| Err(error.into())),
                )
            });
            let (answer, failure) = (answer.await?, probe.context().0.lock().take());
            match (answer, failure) {
                (Some(Ok(partitions)), _) => return Ok(partitions),
                (Some(Err(RDKafkaErrorCode::LeaderNotAvailable)), _) => {}
                (Some(Err(error)), _) => ensure!(
                    missing_since.get_or_insert_with(Instant::now).elapsed() < TOPIC_APPEARS_WITHIN,
                    "cannot use the topic {topic:?}: {error}"
                ),
                (None, Some(Failure { is_refusal: true, cause })) => {
                    bail!("cannot log in to Kafka: {cause}")
                }
                (None, Some(Failure { cause, .. }))
                    if warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) =>
                {
                    tracing::warn!(cause, "cannot reach Kafka; trying on");
                    warned_at = Some(Instant::now());
                }
                (None, _) => {}
            }
        }
    }
}

/// Keeps the failure that tells most, of those that librdkafka has reported.
#[derive(Default)]
struct Failures(Mutex<Option<Failure>>);

struct Failure {
    /// One side has not accepted the other's password or certificate.
    is_refusal: bool,
    cause: String,
}

impl ClientContext for Failures {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, cause: &str) {
        let is_refusal = matches!(
            error.rdkafka_error_code(),
            Some(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL)
        );
        let mut kept = self.0.lock();
        if is_refusal || kept.is_none() {
            *kept = Some(Failure { is_refusal, cause: cause.to_owned() });
        }
    }
}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

/// Leaves the value out of librdkafka's message for a wrong setting, since it may be a password.
pub fn without_values(error: KafkaError) -> anyhow::Error {
    match error {
        KafkaError::ClientConfig(_, cause, ..) => anyhow!("--kafka-config: {cause}"),
        error => error.into(),
    }
}
