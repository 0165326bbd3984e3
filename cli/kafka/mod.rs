//! Reads pings from a Kafka topic, and publishes events to one.

#[cfg(feature = "kafka")]
mod connection;
#[cfg(feature = "kafka")]
mod events;
#[cfg(feature = "kafka")]
mod failure_log;
#[cfg(feature = "kafka")]
mod health;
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

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct ConsumerFlags {
    /// The consumer group
    #[arg(long, requires = "kafka", default_value = "hexrank")]
    group: String,
    /// Serve /healthz, /readyz and /metrics at this address
    #[arg(long, requires = "kafka", value_name = "HOST:PORT")]
    http: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct ProducerFlags {
    /// What keys an event that is about both
    #[arg(long, requires = "kafka", default_value = "area", value_parser = ["area", "courier"])]
    key: String,
    /// Whose rule chooses a key's partition. Changing it moves keys to other partitions
    #[arg(long, requires = "kafka", default_value = "librdkafka", value_parser = ["librdkafka", "java"])]
    partitioner: String,
}

#[cfg(not(feature = "kafka"))]
pub fn missing() -> anyhow::Error {
    anyhow::anyhow!("this hexrank was built without Kafka; install it with `--features kafka`")
}
