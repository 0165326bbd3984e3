use std::collections::BTreeMap;

use macro_rules_attribute::apply;

use crate::derives::{names, record, request};
use crate::{Id, Millis, Timestamp};

/// An amount for each of some counters.
pub type Amounts = BTreeMap<Id, u64>;

/// A counter's record.
#[apply(record!)]
pub struct Counter {
    /// The id of the counter.
    pub counter_id: Id,
    /// No new hold takes `used` past this.
    pub limit: u64,
    /// The sum of `held` and `confirmed`.
    pub used: u64,
    /// The amount taken by holds and offers that are not yet confirmed.
    pub held: u64,
    /// The amount taken by confirmed holds and accepted offers, as adjusted by reconciling.
    pub confirmed: u64,
}

/// Creates a counter or sets its limit. A lowered limit revokes nothing.
#[apply(request!)]
pub struct SetCounter {
    /// The counter's id.
    pub counter_id: Id,
    /// The new limit.
    pub limit: u64,
    /// If true, the counter's confirmed use is added to `limit` in the same step. So a count of
    /// what is on a shelf can be set while picks go on.
    #[codec(tag = 1)]
    #[builder(default)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plus_confirmed: bool,
}

/// Raises a counter's limit by an amount.
#[apply(request!)]
pub struct RaiseCounter {
    /// The counter's id.
    pub counter_id: Id,
    /// How much to add.
    pub amount: u64,
}

/// Adjusts a counter's confirmed use to an outside figure.
#[apply(request!)]
pub struct ReconcileCounter {
    /// The counter's id.
    pub counter_id: Id,
    /// The true confirmed use.
    pub confirmed: u64,
}

/// The answer to [`ReconcileCounter`].
#[apply(record!)]
pub struct Reconciled {
    /// The caller's figure minus the one that the server had.
    pub drift: i64,
    /// The counter afterwards.
    #[serde(flatten)]
    pub counter: Counter,
}

/// Deletes a counter. Holds on it live on, and do not touch a later counter of the same id.
#[apply(request!)]
pub struct DeleteCounter {
    /// The counter's id.
    pub counter_id: Id,
}

/// Reads a counter.
#[apply(request!)]
pub struct GetCounter {
    /// The counter's id.
    pub counter_id: Id,
}

/// Lists counters in order of id.
#[apply(request!)]
#[derive(Default)]
pub struct ListCounters {
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}

/// A hold's record.
#[apply(record!)]
pub struct Hold {
    /// The caller's id for the hold.
    pub hold_id: Id,
    /// What became of the hold.
    pub state: HoldState,
    /// The amount that the hold took from each counter.
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
    pub amounts: Amounts,
    /// When the hold lapses unless it is confirmed.
    pub expires_at: Option<Timestamp>,
}

/// What became of a hold. The last three are final.
#[apply(names!)]
pub enum HoldState {
    /// The hold counts as used, and may expire.
    Held = 0,
    /// The hold counts as used, and does not expire.
    Confirmed = 1,
    /// The hold was given back.
    Released = 2,
    /// The hold's amounts were taken off both `used` and `limit`.
    Consumed = 3,
    /// The hold was not confirmed in time.
    Expired = 4,
}

/// Takes amounts from one or several counters, from all or from none.
#[apply(request!)]
pub struct PlaceHold {
    /// The caller's id for it. Placing it again with the same amounts changes nothing.
    pub hold_id: Id,
    /// The amount to take from each counter.
    #[builder(into)]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
    pub amounts: Amounts,
    /// How long the hold lasts unless it is confirmed. Without it, the hold lasts until it is released.
    #[serde(rename = "ttl_s")]
    pub ttl: Option<Millis>,
}

/// Stops a hold from expiring.
#[apply(request!)]
pub struct ConfirmHold {
    /// The hold's id.
    pub hold_id: Id,
}

/// Gives a hold back. If the hold has not arrived yet, it is refused when it does.
#[apply(request!)]
pub struct ReleaseHold {
    /// The hold's id.
    pub hold_id: Id,
}

/// Ends a hold by lowering both `used` and `limit`, as for stock that has shipped.
#[apply(request!)]
pub struct ConsumeHold {
    /// The hold's id.
    pub hold_id: Id,
}

/// Reads a hold.
#[apply(request!)]
pub struct GetHold {
    /// The hold's id.
    pub hold_id: Id,
}

/// Lists the held and confirmed holds in order of id.
#[apply(request!)]
#[derive(Default)]
pub struct ListHolds {
    /// The `next` of the previous page, or absent for the first page.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}
