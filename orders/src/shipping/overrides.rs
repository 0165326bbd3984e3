//! Adds and ends operators' overrides, and measures what each one has cost.

use std::sync::Arc;

use hexrank_client::{Id, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

use super::document_cache::DocumentCache;
use crate::error::{Conflict, Failure, Result, require, require_text};
use crate::routing::overrides::{Override, OverrideTerms};
use crate::routing::rules::Scope;
use crate::store::{DocumentKind, Store};

const MAX_LIVE: usize = 50;
/// At most this many overrides are kept, live ones included. Beyond that, the oldest that has ended
/// is forgotten.
const MAX_KEPT: usize = 200;

pub struct OverrideService {
    store: Arc<Store>,
    documents: Arc<DocumentCache>,
}

#[derive(Serialize, ToSchema)]
pub struct MeasuredOverride {
    #[serde(flatten)]
    terms: OverrideTerms,
    created_by: Id,
    created_at: Timestamp,
    ends_at: Timestamp,
    pub live: bool,
    /// How long the override has been in force, or was until it ended.
    age_s: i64,
    /// The number of decisions that the override changed or, in shadow mode, would have changed.
    decisions_changed: i64,
    /// What those changes add to shipping and the expected penalty.
    cost_minor: i64,
}

impl OverrideService {
    pub fn new(store: Arc<Store>, documents: Arc<DocumentCache>) -> Self {
        Self { store, documents }
    }

    /// Adds an override. Adding the same one again changes nothing.
    pub async fn add(&self, terms: OverrideTerms, created_by: &Id) -> Result<Override> {
        let now = Timestamp::now();
        let new = Override {
            ends_at: terms.expires_at,
            terms,
            created_by: created_by.clone(),
            created_at: now,
        };
        require_text("author", new.terms.author.trim(), 200)?;
        require_text("reason", new.terms.reason.trim(), 1000)?;
        require(
            new.terms.scope != Scope::default(),
            "an override needs a scope that names something",
        )?;
        require(new.ends_at > now, "expires_at must be in the future")?;
        new.rule().check(self.documents.current().network()?)?;
        self.edit(|all| {
            match all.iter().find(|listed| listed.terms.override_id == new.terms.override_id) {
                Some(same) if same.terms == new.terms => return Ok(same.clone()),
                Some(_) => {
                    return Err(Failure::conflict(
                        Conflict::IdTaken,
                        "another override has had this id",
                    ));
                }
                None => require(
                    all.iter().filter(|listed| listed.ends_at > now).count() < MAX_LIVE,
                    "there may be 50 overrides at once",
                )?,
            }
            if let Some(oldest) = all
                .iter()
                .position(|listed| listed.ends_at <= now)
                .filter(|_| all.len() >= MAX_KEPT)
            {
                all.remove(oldest);
            }
            Ok(all.push_mut(new.clone()).clone())
        })
        .await
    }

    pub async fn end(&self, override_id: &Id) -> Result<Override> {
        self.edit(|all| {
            let found = all.iter_mut().find(|listed| listed.terms.override_id == *override_id);
            let found = found.ok_or(Failure::NotFound("override"))?;
            found.ends_at = found.ends_at.min(Timestamp::now());
            Ok(found.clone())
        })
        .await
    }

    async fn edit(
        &self,
        change: impl Fn(&mut Vec<Override>) -> Result<Override>,
    ) -> Result<Override> {
        loop {
            let (version, mut all) =
                self.store.latest_document(DocumentKind::Overrides).await?.unwrap_or_default();
            let changed = change(&mut all)?;
            if self.store.add_document(DocumentKind::Overrides, version + 1, &all).await? {
                return self.documents.refresh().await.map(|()| changed);
            }
        }
    }

    pub async fn measure(
        &self,
        Override { terms, created_by, created_at, ends_at }: Override,
    ) -> Result<MeasuredOverride> {
        let ((decisions_changed, cost_minor), now) =
            (self.store.override_effects(&terms.override_id).await?, Timestamp::now());
        let age_s = (now.min(ends_at).unix_ms() - created_at.unix_ms()) / 1000;
        Ok(MeasuredOverride {
            terms,
            created_by,
            created_at,
            ends_at,
            live: now < ends_at,
            age_s,
            decisions_changed,
            cost_minor,
        })
    }

    /// Measures every override that is kept, newest first.
    pub async fn measure_all(&self) -> Result<Vec<MeasuredOverride>> {
        let mut all = Vec::new();
        for one in self.documents.current().overrides.iter().rev() {
            all.push(self.measure(one.clone()).await?);
        }
        Ok(all)
    }
}
