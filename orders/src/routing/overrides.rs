//! Operators' rules for a while. They are kept apart from the rule sets, to be made and ended at once.

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::rules::{Action, Class, Rule, Scope};
use crate::problem::{Problem, Result, require, require_text};
use crate::service::Tier;
use crate::store::DocumentKind;

const MAX_LIVE: usize = 50;
/// With the live ones. Past this many, the oldest of those that have ended is forgotten.
const MAX_KEPT: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    pub override_id: Id,
    pub author: String,
    pub reason: String,
    pub scope: Scope,
    pub effect: Action,
    pub expires_at: Timestamp,
    /// It changes nothing, and what it would cost is measured.
    #[serde(default)]
    pub shadow: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Override {
    pub terms: Terms,
    /// The subject of the token that it was made with.
    pub created_by: Id,
    pub created_at: Timestamp,
    /// Its expiry, or when it was ended before that.
    pub ends_at: Timestamp,
}

impl Override {
    pub fn rule(&self) -> Rule {
        let Terms { override_id, scope, effect, .. } = self.terms.clone();
        Rule {
            rule_id: override_id,
            class: Class::Override,
            scope,
            effect,
            from: None,
            until: Some(self.ends_at),
        }
    }
}

/// Adding the same one again changes nothing.
pub async fn add(tier: &Tier, terms: Terms, created_by: &Id) -> Result<Override> {
    let now = Timestamp::now();
    let new = Override {
        ends_at: terms.expires_at,
        terms,
        created_by: created_by.clone(),
        created_at: now,
    };
    require_text("author", new.terms.author.trim(), 200)?;
    require_text("reason", new.terms.reason.trim(), 1000)?;
    require(new.terms.scope != Scope::default(), "an override needs a scope that names something")?;
    require(new.ends_at > now, "expires_at must be in the future")?;
    new.rule().check(tier.routing.documents().network()?)?;
    edit(tier, |all| {
        match all.iter().find(|it| it.terms.override_id == new.terms.override_id) {
            Some(same) if same.terms == new.terms => return Ok(same.clone()),
            Some(_) => {
                return Err(Problem::conflict("id_taken", "another override has had this id"));
            }
            None => require(
                all.iter().filter(|it| it.ends_at > now).count() < MAX_LIVE,
                "there may be 50 overrides at once",
            )?,
        }
        if let Some(oldest) =
            all.iter().position(|it| it.ends_at <= now).filter(|_| all.len() >= MAX_KEPT)
        {
            all.remove(oldest);
        }
        Ok(all.push_mut(new.clone()).clone())
    })
    .await
}

pub async fn end(tier: &Tier, override_id: &Id) -> Result<Override> {
    edit(tier, |all| {
        let found = all.iter_mut().find(|it| it.terms.override_id == *override_id);
        let found = found.ok_or_else(|| Problem::not_found("override"))?;
        found.ends_at = found.ends_at.min(Timestamp::now());
        Ok(found.clone())
    })
    .await
}

async fn edit(
    tier: &Tier,
    change: impl Fn(&mut Vec<Override>) -> Result<Override>,
) -> Result<Override> {
    loop {
        let (version, mut all) =
            tier.store.latest_document(DocumentKind::Overrides).await?.unwrap_or_default();
        let changed = change(&mut all)?;
        if tier.store.add_document(DocumentKind::Overrides, version + 1, &all).await? {
            return tier.routing.refresh(&tier.store).await.map(|()| changed);
        }
    }
}
