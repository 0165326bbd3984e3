//! The one way in which hexrank reads a table, a number, a time and an empty value, whether the file
//! holds pings, areas, restaurants or a network.
//!
//! What has one clear meaning is read. What is ambiguous, or visibly damaged by a spreadsheet, is an
//! error that says so. The crate is for hexrank's own, and may change in any release.

mod kind;
mod layout;
mod number;
mod rows;
#[cfg(test)]
mod tests;
mod text;
mod time;

pub use kind::Kind;
pub use layout::{Columns, Field, Layout, is_nearly, spelling};
pub use number::{NumberError, check_lone_point, count, degrees, number, share};
pub use rows::{Lines, Rows, Table};
pub use text::{decode, excerpt, flag, is_empty, list, name, replace_bare_nan};
pub use time::{WrittenTime, minute_of_day, time, time_zone};
