//! An order's refunds as they are stored, and how they follow what the provider reports.

use hexrank_client::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::error::{Conflict, Failure, Result, require};

const MAX_REFUNDS: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RefundStatus {
    /// The provider has not answered yet.
    Requested,
    /// The provider failed while it made the refund, which may or may not appear.
    Unknown,
    /// The provider has made the refund, and the money has not gone out yet.
    Pending,
    Succeeded,
    Failed,
    /// A cancelled order's refund was not sent, since that money had been refunded at the provider.
    Superseded,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RefundOrigin {
    Operator,
    Cancellation,
    /// The refund was made at the provider, and not through this API.
    Outside,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refund {
    /// The idempotency key of the operator who asked for it, if one did.
    key: Option<String>,
    pub amount_minor: i64,
    #[serde(alias = "is_done", deserialize_with = "status_or_is_done")]
    pub status: RefundStatus,
    /// When the refund came into its status. The first release did not record it.
    since: Option<Timestamp>,
    #[serde(default)]
    is_outside: bool,
    /// Why it was asked for.
    pub reason: Option<String>,
    pub failure_reason: Option<String>,
    /// The provider's id for the refund.
    pub reference: Option<String>,
}

/// A refund as the provider reports it.
#[derive(Debug, Clone)]
pub struct ReportedRefund {
    pub reference: String,
    /// Its place among the order's refunds, if it was made through this API.
    pub number: Option<usize>,
    pub amount_minor: i64,
    pub status: RefundStatus,
    pub reason: Option<String>,
    pub failure_reason: Option<String>,
}

/// A refund's place in this list is its number, so none is ever removed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Refunds(Vec<Refund>);

display_by_name!(RefundStatus);

/// The first release stored only whether a refund was done.
fn status_or_is_done<'de, D: Deserializer<'de>>(source: D) -> Result<RefundStatus, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Status(RefundStatus),
        IsDone(bool),
    }
    Ok(match Stored::deserialize(source)? {
        Stored::Status(status) => status,
        Stored::IsDone(true) => RefundStatus::Succeeded,
        Stored::IsDone(false) => RefundStatus::Requested,
    })
}

impl Refund {
    fn requested(amount_minor: i64, now: Timestamp) -> Self {
        Self {
            key: None,
            amount_minor,
            status: RefundStatus::Requested,
            since: Some(now),
            is_outside: false,
            reason: None,
            failure_reason: None,
            reference: None,
        }
    }

    pub fn origin(&self) -> RefundOrigin {
        match (&self.key, self.is_outside) {
            (Some(_), _) => RefundOrigin::Operator,
            (None, true) => RefundOrigin::Outside,
            (None, false) => RefundOrigin::Cancellation,
        }
    }

    /// Returns true if its money has gone out, or still may.
    fn counts(&self) -> bool {
        !matches!(self.status, RefundStatus::Failed | RefundStatus::Superseded)
    }

    fn set_status(&mut self, status: RefundStatus, failure_reason: Option<String>, now: Timestamp) {
        if status != self.status {
            (self.status, self.failure_reason, self.since) = (status, failure_reason, Some(now));
        }
    }

    /// Takes over what the provider says, unless it has said something later before. Even a refund
    /// that has succeeded can fail, when the bank sends the money back.
    fn follow(&mut self, reported: &ReportedRefund, now: Timestamp) {
        let progress = |status| match status {
            RefundStatus::Failed => 2,
            RefundStatus::Succeeded => 1,
            _ => 0,
        };
        if self.reference.is_none() || progress(reported.status) > progress(self.status) {
            self.set_status(reported.status, reported.failure_reason.clone(), now);
            self.reference = Some(reported.reference.clone());
        }
    }
}

impl Refunds {
    pub fn iter(&self) -> impl Iterator<Item = &Refund> {
        self.0.iter()
    }

    pub fn with_status(&self, status: RefundStatus) -> impl Iterator<Item = &Refund> {
        self.iter().filter(move |refund| refund.status == status)
    }

    pub fn paid_minor(&self) -> i64 {
        self.with_status(RefundStatus::Succeeded).map(|refund| refund.amount_minor).sum()
    }

    /// Returns the number and the amount of the next refund to send to the provider.
    pub fn next_requested(&self) -> Option<(usize, i64)> {
        let number = self.iter().position(|refund| refund.status == RefundStatus::Requested)?;
        Some((number, self.0[number].amount_minor))
    }

    /// Returns when each refund that has this status came into it.
    pub fn times_of(&self, status: RefundStatus) -> impl Iterator<Item = Timestamp> {
        self.with_status(status).filter_map(|refund| refund.since)
    }

    /// Returns true if a refund has failed that had not failed in `before`.
    pub fn has_failed_since(&self, before: &Self) -> bool {
        let has_failed = |refund: &Refund| refund.status == RefundStatus::Failed;
        let is_new = |number| !before.0.get(number).is_some_and(has_failed);
        self.iter().enumerate().any(|(number, refund)| has_failed(refund) && is_new(number))
    }

    /// Adds an operator's refund, once for each key. Without an amount it is for all that is left.
    pub fn request(
        &mut self,
        key: &str,
        amount_minor: Option<i64>,
        reason: Option<&str>,
        taken_minor: i64,
        now: Timestamp,
    ) -> Result<()> {
        if let Some(first) = self.iter().find(|refund| refund.key.as_deref() == Some(key)) {
            return require(
                amount_minor.is_none_or(|amount| amount == first.amount_minor),
                "the Idempotency-Key was used for another refund",
            );
        }
        let left = self.left_minor(taken_minor);
        let amount_minor = amount_minor.unwrap_or(left.max(1));
        require(amount_minor > 0, "amount_minor must be at least 1")?;
        let asked_for = self.iter().filter(|refund| refund.origin() == RefundOrigin::Operator);
        require(asked_for.count() < MAX_REFUNDS, "an order has at most 50 refunds")?;
        if amount_minor > left {
            return Err(Failure::conflict(
                Conflict::NotRefundable,
                format!("only {left} has been taken and not refunded"),
            ));
        }
        let (key, reason) = (Some(key.to_owned()), reason.map(str::to_owned));
        self.0.push(Refund { key, reason, ..Refund::requested(amount_minor, now) });
        Ok(())
    }

    /// Adds the refund of a cancelled order, for what is left and at most `most_minor`.
    pub fn request_the_rest(&mut self, most_minor: i64, taken_minor: i64, now: Timestamp) {
        let amount_minor = self.left_minor(taken_minor).min(most_minor);
        self.0.extend((amount_minor > 0).then(|| Refund::requested(amount_minor, now)));
    }

    /// Takes over what the provider reports. Returns true if a refund that had been given up has
    /// appeared.
    pub fn follow(
        &mut self,
        reported: &[ReportedRefund],
        taken_minor: i64,
        now: Timestamp,
    ) -> bool {
        let (failed, live): (Vec<_>, Vec<_>) =
            reported.iter().partition(|refund| refund.status == RefundStatus::Failed);
        let mut has_late = false;
        for reported in live.into_iter().chain(failed) {
            let Some(number) = self.find_or_add(reported, now) else { continue };
            let was_given_up = !self.0[number].counts();
            self.0[number].follow(reported, now);
            if was_given_up && self.0[number].counts() {
                has_late = true;
                self.withhold_after(number, now);
            }
        }
        self.drop_what_no_longer_fits(taken_minor, now);
        has_late
    }

    /// Returns the number of the refund that a report is about.
    fn find_or_add(&mut self, reported: &ReportedRefund, now: Timestamp) -> Option<usize> {
        let is_same = |refund: &Refund| refund.reference.as_ref() == Some(&reported.reference);
        let known = self.iter().position(is_same);
        let named = reported.number.and_then(|number| Some((number, self.0.get(number)?)));
        match (known, named) {
            (Some(number), _) => Some(number),
            (None, Some((number, Refund { reference: None, .. }))) => Some(number),
            // The first release made a failed refund again and again, under one number.
            (None, Some(_)) if reported.status == RefundStatus::Failed => None,
            (None, _) => {
                let new = Refund::requested(reported.amount_minor, now);
                self.0.push(Refund { is_outside: true, reason: reported.reason.clone(), ..new });
                Some(self.0.len() - 1)
            }
        }
    }

    /// Stops operators' later refunds that have not been sent, since they may be meant in place of
    /// this one.
    fn withhold_after(&mut self, number: usize, now: Timestamp) {
        for later in &mut self.0[number + 1..] {
            if later.status == RefundStatus::Requested && later.origin() == RefundOrigin::Operator {
                let cause = "it was not sent, since a refund that had been given up has appeared";
                later.set_status(RefundStatus::Failed, Some(cause.to_owned()), now);
            }
        }
    }

    /// Records that the provider has refused a refund, or has failed while making it.
    pub fn note_error(&mut self, number: usize, status: RefundStatus, cause: &str, now: Timestamp) {
        if self.0[number].status == RefundStatus::Requested {
            self.0[number].set_status(status, Some(cause.to_owned()), now);
        }
    }

    /// Stops waiting for the refunds that have been unknown since `latest` or earlier. One that
    /// appears after all is still recorded.
    pub fn give_up_unknown(&mut self, latest: Timestamp, now: Timestamp) {
        for refund in &mut self.0 {
            if refund.status == RefundStatus::Unknown && refund.since <= Some(latest) {
                let cause = "it did not appear at the provider, and an operator gave it up";
                refund.set_status(RefundStatus::Failed, Some(cause.to_owned()), now);
            }
        }
    }

    /// Ends requested refunds, the latest first, while refunds made outside leave too little for
    /// them.
    fn drop_what_no_longer_fits(&mut self, taken_minor: i64, now: Timestamp) {
        while self.promised_minor() > taken_minor
            && let Some(refund) =
                self.0.iter_mut().rfind(|refund| refund.status == RefundStatus::Requested)
        {
            if refund.origin() == RefundOrigin::Cancellation {
                refund.set_status(RefundStatus::Superseded, None, now);
                let most_minor = refund.amount_minor;
                self.request_the_rest(most_minor, taken_minor, now);
            } else {
                let cause = "too little is left, after what was refunded at the provider";
                refund.set_status(RefundStatus::Failed, Some(cause.to_owned()), now);
            }
        }
    }

    fn promised_minor(&self) -> i64 {
        self.iter().filter(|refund| refund.counts()).map(|refund| refund.amount_minor).sum()
    }

    fn left_minor(&self, taken_minor: i64) -> i64 {
        (taken_minor - self.promised_minor()).max(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::from_unix_ms(0);

    fn reported(reference: &str, number: usize, status: RefundStatus) -> ReportedRefund {
        ReportedRefund {
            reference: reference.to_owned(),
            number: Some(number),
            amount_minor: 1000,
            status,
            reason: None,
            failure_reason: None,
        }
    }

    #[test]
    fn refunds_of_the_first_release_are_read_and_one_that_it_paid_twice_is_counted_twice() {
        let stored = r#"[{"key":"a","amount_minor":1000,"is_done":true},
                         {"key":null,"amount_minor":500,"is_done":false}]"#;
        let mut refunds: Refunds = serde_json::from_str(stored).unwrap();
        assert_eq!((refunds.paid_minor(), refunds.next_requested()), (1000, Some((1, 500))));

        let twice = ["re_1", "re_2"].map(|name| reported(name, 0, RefundStatus::Succeeded));
        refunds.follow(&twice, 9000, NOW);
        refunds.follow(&twice, 9000, NOW);
        assert_eq!((refunds.paid_minor(), refunds.next_requested()), (2000, Some((1, 500))));
    }

    #[test]
    fn the_failed_attempts_of_the_first_release_are_passed_over() {
        let stored = r#"[{"key":"a","amount_minor":1000,"is_done":true}]"#;
        let mut refunds: Refunds = serde_json::from_str(stored).unwrap();
        let attempts = [("re_1", RefundStatus::Failed), ("re_2", RefundStatus::Succeeded)];
        refunds.follow(&attempts.map(|(name, status)| reported(name, 0, status)), 9000, NOW);
        assert_eq!((refunds.iter().count(), refunds.paid_minor()), (1, 1000));
    }

    #[test]
    fn an_outdated_report_does_not_undo_a_later_one() {
        use RefundStatus::{Failed, Pending, Succeeded};
        let mut refunds = Refunds::default();
        refunds.request("a", Some(1000), None, 9000, NOW).unwrap();
        for (report, expected) in [
            (Pending, Pending),
            (Succeeded, Succeeded),
            (Pending, Succeeded),
            (Failed, Failed),
            (Succeeded, Failed),
        ] {
            refunds.follow(&[reported("re_1", 0, report)], 9000, NOW);
            assert_eq!(Vec::from_iter(refunds.iter().map(|refund| refund.status)), [expected]);
        }
    }
}
