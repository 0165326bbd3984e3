//! Reads pings from a Kafka topic, and publishes events to one.

#[cfg(feature = "kafka")]
mod events;
#[cfg(feature = "kafka")]
mod pings;

use std::path::PathBuf;

#[cfg(feature = "kafka")]
pub use {events::publish, pings::consume};

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct Kafka {
    /// The brokers, with commas between
    #[arg(long = "kafka", id = "kafka", value_name = "HOST:PORT", requires = "topic")]
    pub brokers: Option<String>,
    /// The topic
    #[arg(long, requires = "kafka")]
    topic: Option<String>,
    /// Further settings of librdkafka, one NAME=VALUE on each line
    #[arg(long, requires = "kafka", value_name = "FILE")]
    kafka_config: Option<PathBuf>,
}

#[cfg(not(feature = "kafka"))]
pub fn missing() -> anyhow::Error {
    anyhow::anyhow!("this hexrank was built without Kafka; install it with `--features kafka`")
}

#[cfg(feature = "kafka")]
impl Kafka {
    fn topic(&self) -> &str {
        self.topic.as_deref().unwrap_or_default()
    }

    /// Builds librdkafka's settings. The user's file may override the `defaults`, but not the
    /// `fixed` ones, on which the delivery guarantees depend.
    fn settings(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> anyhow::Result<rdkafka::ClientConfig> {
        use anyhow::{Context, ensure};

        let mut settings = rdkafka::ClientConfig::new();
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
}

/// Leaves the value out of librdkafka's message for a wrong setting, since it may be a password.
#[cfg(feature = "kafka")]
fn without_values(error: rdkafka::error::KafkaError) -> anyhow::Error {
    match error {
        rdkafka::error::KafkaError::ClientConfig(_, cause, ..) => {
            anyhow::anyhow!("--kafka-config: {cause}")
        }
        error => error.into(),
    }
}
