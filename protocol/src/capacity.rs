use std::collections::BTreeMap;

use macro_rules_attribute::apply;

use crate::derives::{names, record, request};
use crate::{Id, Millis, Timestamp};

/// An amount for each of some counters.
pub type Amounts = BTreeMap<Id, u64>;

/// A counter's record.
#[apply(record!)]
pub struct Counter {
    /// Its id.
    pub counter_id: Id,
    /// No new hold takes `used` past this.
    pub limit: u64,
    /// `held` plus `confirmed`.
    pub used: u64,
    /// Taken by holds and offers that are not yet confirmed.
    pub held: u64,
    /// Taken for good, as adjusted by reconciling.
    pub confirmed: u64,
}

/// Creates a counter or sets its limit. A lowered limit revokes nothing.
#[apply(request!)]
pub struct SetCounter {
    /// The counter.
    pub counter_id: Id,
    /// The new limit.
    pub limit: u64,
}

/// Raises a counter's limit by an amount.
#[apply(request!)]
pub struct RaiseCounter {
    /// The counter.
    pub counter_id: Id,
    /// How much to add.
    pub amount: u64,
}

/// Adjusts a counter's confirmed use to an outside figure.
#[apply(request!)]
pub struct ReconcileCounter {
    /// The counter.
    pub counter_id: Id,
    /// The true confirmed use.
    pub confirmed: u64,
}

/// The answer to [`ReconcileCounter`].
#[apply(record!)]
pub struct Reconciled {
    /// The outside figure less the server's.
    pub drift: i64,
    /// The counter afterwards.
    #[serde(flatten)]
    pub counter: Counter,
}

/// Deletes a counter. Holds on it live on, and do not touch a later counter of the same id.
#[apply(request!)]
pub struct DeleteCounter {
    /// The counter.
    pub counter_id: Id,
}

/// Reads a counter.
#[apply(request!)]
pub struct GetCounter {
    /// The counter.
    pub counter_id: Id,
}

/// Lists counters in order of id.
#[apply(request!)]
#[derive(Default)]
pub struct ListCounters {
    /// The `next` of the page before.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}

/// A hold's record.
#[apply(record!)]
pub struct Hold {
    /// The caller's id for it.
    pub hold_id: Id,
    /// What became of it.
    pub state: HoldState,
    /// What it took.
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
    pub amounts: Amounts,
    /// When it lapses unless confirmed.
    pub expires_at: Option<Timestamp>,
}

/// What became of a hold. The last three are final.
#[apply(names!)]
pub enum HoldState {
    /// It counts as used, and may expire.
    Held = 0,
    /// It counts as used, and does not expire.
    Confirmed = 1,
    /// It was given back.
    Released = 2,
    /// It was taken off both `used` and `limit`.
    Consumed = 3,
    /// Its life ran out.
    Expired = 4,
}

/// Takes amounts from one or several counters, from all or from none.
#[apply(request!)]
pub struct PlaceHold {
    /// The caller's id for it. Placing it again with the same amounts changes nothing.
    pub hold_id: Id,
    /// What to take.
    #[builder(into)]
    #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
    pub amounts: Amounts,
    /// How long it lasts unless confirmed; until released if absent.
    #[serde(rename = "ttl_s")]
    pub ttl: Option<Millis>,
}

/// Stops a hold from expiring.
#[apply(request!)]
pub struct ConfirmHold {
    /// The hold.
    pub hold_id: Id,
}

/// Gives a hold back. If the hold has not arrived yet, it is refused when it does.
#[apply(request!)]
pub struct ReleaseHold {
    /// The hold.
    pub hold_id: Id,
}

/// Ends a hold by lowering both `used` and `limit`, as for stock that has shipped.
#[apply(request!)]
pub struct ConsumeHold {
    /// The hold.
    pub hold_id: Id,
}

/// Reads a hold.
#[apply(request!)]
pub struct GetHold {
    /// The hold.
    pub hold_id: Id,
}

/// Lists the held and confirmed holds in order of id.
#[apply(request!)]
#[derive(Default)]
pub struct ListHolds {
    /// The `next` of the page before.
    pub after: Option<Id>,
    /// The size of the page; 100 if absent.
    pub limit: Option<u32>,
}
