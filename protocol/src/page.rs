use hexrank_derive::{Codec, Version1};
use serde::{Deserialize, Serialize};

use crate::Id;

/// One page of a list.
// The shared derives cannot serve here: utoipa's derive for generic types fails inside a macro.
#[derive(Debug, Clone, PartialEq, Codec, Version1, Serialize, Deserialize, bon::Builder)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Page<T> {
    /// The page's items, in the list's order.
    pub items: Vec<T>,
    /// Pass this as `after` for the next page. Absent on the last.
    pub next: Option<Id>,
    /// The page reflects every event up to this one.
    pub event_seq: u64,
}
