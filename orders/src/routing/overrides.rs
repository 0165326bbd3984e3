//! An override is an operator's temporary rule. Overrides are kept apart from the rule sets, so
//! that they can be made and ended at once.

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::rules::{Class, Rule, RuleEffect, Scope};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Terms)]
pub struct OverrideTerms {
    pub override_id: Id,
    pub author: String,
    pub reason: String,
    pub scope: Scope,
    pub effect: RuleEffect,
    pub expires_at: Timestamp,
    /// In shadow mode the override changes nothing, and what it would cost is measured.
    #[serde(default)]
    pub shadow: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Override {
    pub terms: OverrideTerms,
    /// The subject of the token that the override was made with.
    pub created_by: Id,
    pub created_at: Timestamp,
    /// When the override expires, or when it was ended before that.
    pub ends_at: Timestamp,
}

impl Override {
    pub fn rule(&self) -> Rule {
        let OverrideTerms { override_id, scope, effect, .. } = self.terms.clone();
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
