//! Drops personal details and routing decisions once they have been kept for long enough.

use std::sync::Arc;

use hexrank_client::{Millis, Timestamp};

use crate::config::RetentionSettings;
use crate::error::Result;
use crate::ordering::Eraser;
use crate::support::time::before;

const DAY_S: u32 = 86_400;
/// Most disputes of a payment come within 120 days, and the details are the evidence.
const PERSONAL_DETAILS: Millis = Millis::from_secs(180 * DAY_S);
const ROUTING_DECISIONS: Millis = Millis::from_secs(400 * DAY_S);

/// What has no time here is kept for ever.
pub struct Retention {
    eraser: Arc<Eraser>,
    personal_details: Option<Millis>,
    routing_decisions: Option<Millis>,
}

impl Retention {
    /// A database of the first release has no default times, so that an upgrade alone drops nothing.
    pub async fn new(eraser: Arc<Eraser>, settings: &RetentionSettings) -> Result<Self> {
        let has_defaults = !eraser.store.is_from_first_release().await?;
        let choose = |name: &str, given: Option<Millis>, default: Millis| {
            let time = given.or(has_defaults.then_some(default));
            if time.is_none() {
                tracing::warn!("retention.{name} is not set, so those are kept for ever");
            }
            time
        };
        Ok(Self {
            eraser,
            personal_details: choose(
                "personal_details_s",
                settings.personal_details_s,
                PERSONAL_DETAILS,
            ),
            routing_decisions: choose(
                "routing_decisions_s",
                settings.routing_decisions_s,
                ROUTING_DECISIONS,
            ),
        })
    }

    /// Every instance does this, which is safe.
    pub async fn drop_what_is_due(&self) -> Result<()> {
        let now = Timestamp::now();
        if let Some(time) = self.personal_details {
            self.eraser.erase_ended_before(before(now, time)).await?;
        }
        if let Some(time) = self.routing_decisions {
            self.eraser.store.delete_shipments_before(before(now, time)).await?;
        }
        Ok(())
    }
}
