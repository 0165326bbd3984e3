//! Capacity: counters with limits, and the holds that take from them.

pub(crate) mod counters;
pub(crate) mod holds;

pub(crate) use counters::{Allocation, CounterChange, Counters, amounts};
pub(crate) use holds::Holds;
