//! Cutting a list into pages.

use hexrank_protocol::{Id, Page};

use crate::checks::{invalid, page_len};
use crate::{Engine, Result};

/// Reads the cursor of a list whose items are numbered. `what` says what the number is.
pub(crate) fn numeric_cursor(cursor: Option<&Id>, what: &str) -> Result<Option<u64>> {
    let parsed = cursor.map(|cursor| cursor.as_str().parse()).transpose();
    parsed.map_err(|_| invalid(format!("after must be {what}")))
}

impl Engine {
    /// The first `limit` of the items. If more follow, `cursor` of the last one leads to them.
    pub(crate) fn page<T>(
        &self,
        mut items: impl Iterator<Item = T>,
        limit: Option<u32>,
        cursor: impl Fn(&T) -> Id,
    ) -> Page<T> {
        let first: Vec<T> = items.by_ref().take(page_len(limit)).collect();
        let next = items.next().and(first.last()).map(cursor);
        Page::builder().items(first).maybe_next(next).event_seq(self.last_event_seq()).build()
    }
}
