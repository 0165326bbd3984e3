//! Checks a request before it can reach the log, so that the engine meets only valid ones.

mod areas;
mod nodes;
mod operations;

pub use areas::{check_area, check_policy};
pub use nodes::{check_cluster_admin, check_node};
pub use operations::{check_command, check_query, likely_reply_len, point};
