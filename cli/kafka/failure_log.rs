//! Logs librdkafka's failures. While the brokers are down it reports each of them twenty times a
//! second, so a failure of one kind is logged only once in a while.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{ConsumerContext, StreamConsumer};
use rdkafka::error::KafkaError;

pub const WARN_EVERY: Duration = Duration::from_secs(10);

pub type LoggingConsumer = StreamConsumer<FailureLog>;

#[derive(Default)]
pub struct FailureLog {
    /// When each error code was last logged.
    logged_at: Mutex<HashMap<Option<i32>, Instant>>,
}

impl FailureLog {
    pub fn warn(&self, error: &KafkaError, cause: &str) {
        let code = error.rdkafka_error_code().map(|code| code as i32);
        let mut logged_at = self.logged_at.lock();
        if logged_at.get(&code).is_none_or(|at| at.elapsed() > WARN_EVERY) {
            logged_at.insert(code, Instant::now());
            tracing::warn!(cause, "cannot use Kafka; trying on");
        }
    }
}

impl ClientContext for FailureLog {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // A connection that has failed is reported to `error` too.
        if !matches!((level, facility), (RDKafkaLogLevel::Error, "FAIL")) {
            DefaultClientContext.log(level, facility, message);
        }
    }

    fn error(&self, error: KafkaError, cause: &str) {
        self.warn(&error, cause);
    }
}

impl ConsumerContext for FailureLog {}
