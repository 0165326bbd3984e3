//! The roles that operations require of their callers.

use serde::{Deserialize, Serialize};

/// What a token is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Allows searches, reads, subscriptions and metrics.
    Read,
    /// Allows pings, and nothing else.
    Ingest,
    /// Allows all that `read` does, and changes to states, offers, jobs, counters, holds and leases.
    Dispatch,
    /// Allows everything, including areas, an operator's actions and backups.
    Admin,
    /// Allows `/metrics`, and nothing else.
    Metrics,
}

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl std::str::FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}
