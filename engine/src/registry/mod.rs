//! The list of fleets and the audit.
//!
//! Each fleet has an engine. One more engine, the *registry*, has no couriers and keeps these two. So
//! a command on a fleet is logged, replicated and retried like any other.

pub(crate) mod audit;
pub(crate) mod fleets;
