//! The routing's rules, which are data, and how they apply to an option.

use std::collections::HashSet;

use hexrank_client::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use utoipa::ToSchema;

use super::network::Network;
use super::shipment::{Parcel, RoutedOrder, ShippingOption};
use crate::error::{Failure, Result, require, require_text};

const MAX_RULES: usize = 1000;
const MAX_ADJUSTMENT_MINOR: u64 = 100_000_000;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleSet {
    pub rules: Vec<Rule>,
}

/// Which rule set is in force.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Activation {
    pub version: i64,
    pub author: Id,
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub rule_id: Id,
    pub class: Class,
    pub scope: Scope,
    pub effect: RuleEffect,
    pub from: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// The classes of rule, in order of precedence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// The class of rules for safety and law.
    Safety,
    TimeWindow,
    Capacity,
    /// The class of operators' overrides, which a rule set may not use.
    Override,
    Priority,
    Cost,
}

/// The parcels that a rule applies to. A parcel must match one name in each list that has any.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    pub categories: Vec<Id>,
    pub warehouses: Vec<Id>,
    pub carriers: Vec<Id>,
    pub regions: Vec<Id>,
    pub tiers: Vec<Id>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Action)]
pub enum RuleEffect {
    Forbid,
    /// Allows the option, whatever rules of lower classes say.
    Allow,
    /// Adds this amount to the option's score.
    AdjustMinor(i64),
}

/// What the rules say of an option.
#[derive(Default)]
pub struct RuleOutcome<'a> {
    pub forbidden_by: Option<&'a Rule>,
    pub adjustment_minor: i64,
}

impl RuleSet {
    pub fn check(&self, network: &Network) -> Result<()> {
        require(self.rules.len() <= MAX_RULES, "there may be 1000 rules at most")?;
        let mut seen = HashSet::new();
        for (at, rule) in self.rules.iter().enumerate() {
            require(seen.insert(&rule.rule_id), "its rule_id is that of an earlier rule")
                .and(require(
                    rule.class != Class::Override,
                    "overrides are added on their own, with an author and an expiry",
                ))
                .and(rule.check(network))
                .map_err(|failure| {
                    Failure::invalid(format!("rules[{at}], {:?}: {failure}", rule.rule_id))
                })?;
        }
        Ok(())
    }

    /// Checks the safety rules against a network. One that names something the network no longer
    /// has would silently stop applying.
    pub fn check_safety(&self, network: &Network) -> Result<()> {
        let now = Timestamp::now();
        let is_kept =
            |rule: &&Rule| rule.class == Class::Safety && rule.until.is_none_or(|end| now < end);
        self.rules.iter().filter(is_kept).try_for_each(|rule| {
            rule.check(network).map_err(|failure| {
                Failure::invalid(format!(
                    "{failure}, which the safety rule {:?} names",
                    rule.rule_id
                ))
            })
        })
    }
}

impl Rule {
    /// Checks the rule, and that the network has everything it names. A misspelt name would make a
    /// rule that does nothing.
    pub fn check(&self, network: &Network) -> Result<()> {
        require_text("its id", self.rule_id.as_str(), Id::MAX_LEN)?;
        require(
            self.class != Class::Safety || self.effect == RuleEffect::Forbid,
            "a safety rule can only forbid",
        )?;
        require(
            self.from.zip(self.until).is_none_or(|(from, until)| from < until),
            "it ends before it begins",
        )?;
        if let RuleEffect::AdjustMinor(amount) = self.effect {
            require(
                amount.unsigned_abs() <= MAX_ADJUSTMENT_MINOR,
                "adjust_minor must be within 100000000 of 0",
            )?;
        }
        let Scope { categories, warehouses, carriers, regions, tiers } = &self.scope;
        tiers.iter().try_for_each(|tier| require_text("a tier", tier.as_str(), Id::MAX_LEN))?;
        let unknown = [
            (
                "category",
                first_unknown(
                    categories,
                    network.products.values().map(|product| &product.category),
                ),
            ),
            ("warehouse", first_unknown(warehouses, network.warehouses.keys())),
            ("carrier", first_unknown(carriers, network.carriers.keys())),
            ("region", first_unknown(regions, network.regions.keys())),
        ];
        match unknown.into_iter().find_map(|(what, name)| Some((what, name?))) {
            Some((what, name)) => {
                Err(Failure::invalid(format!("the network has no {what} {name:?}")))
            }
            None => Ok(()),
        }
    }

    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= now) && self.until.is_none_or(|until| now < until)
    }

    fn covers(&self, order: &RoutedOrder, Parcel { departure, items }: &Parcel) -> bool {
        let Scope { categories, warehouses, carriers, regions, tiers } = &self.scope;
        let admits = |names: &[Id], name: Option<&Id>| {
            names.is_empty()
                || name.is_some_and(|name| names.iter().any(|listed| is_same_name(listed, name)))
        };
        admits(warehouses, Some(&departure.warehouse_id))
            && admits(carriers, Some(&departure.carrier_id))
            && admits(regions, Some(&order.region))
            && admits(tiers, order.tier.as_ref())
            && order.goods_in(items).any(|(goods, _)| admits(categories, Some(&goods.category)))
    }
}

/// Names are typed by many hands, and a product in `Sharp Blades` must not escape a rule on `sharp_blades`.
fn is_same_name(a: &Id, b: &Id) -> bool {
    fn words(name: &str) -> impl Iterator<Item = &str> {
        name.split(|letter: char| letter.is_whitespace() || "_-\u{200b}\u{feff}".contains(letter))
            .filter(|word| !word.is_empty())
    }
    fn folded(name: &Id) -> impl Iterator<Item = char> {
        words(name.as_str()).flat_map(|word| word.nfkd().flat_map(char::to_lowercase).chain([' ']))
    }
    // Nearly all names that are compared differ at once.
    let first = |name: &Id| name.as_str().bytes().next().filter(u8::is_ascii_alphanumeric);
    let differ_at_once = first(a).zip(first(b)).is_some_and(|(a, b)| !a.eq_ignore_ascii_case(&b));
    a == b || (!differ_at_once && folded(a).eq(folded(b)))
}

fn first_unknown<'a, 'k>(
    names: &'a [Id],
    known: impl Iterator<Item = &'k Id> + Clone,
) -> Option<&'a Id> {
    names.iter().find(|name| !known.clone().any(|known| is_same_name(known, name)))
}

/// Applies the rules to an option. For each parcel, the highest class that forbids or allows it
/// decides, and within that class forbidding wins. Likewise, only the adjustments of the highest
/// class that has any are added.
pub fn evaluate<'a>(
    rules: &[&'a Rule],
    order: &RoutedOrder,
    choice: &ShippingOption,
) -> RuleOutcome<'a> {
    let mut outcome = RuleOutcome::default();
    for parcel in &choice.parcels {
        let covering =
            Vec::from_iter(rules.iter().copied().filter(|rule| rule.covers(order, parcel)));
        let filters = covering
            .iter()
            .filter(|rule| matches!(rule.effect, RuleEffect::Forbid | RuleEffect::Allow));
        let decisive = filters.min_by_key(|rule| (rule.class, rule.effect == RuleEffect::Allow));
        let forbidding = decisive.copied().filter(|rule| rule.effect == RuleEffect::Forbid);
        outcome.forbidden_by =
            outcome.forbidden_by.into_iter().chain(forbidding).min_by_key(|rule| rule.class);

        let adjustments = covering.iter().filter_map(|rule| match rule.effect {
            RuleEffect::AdjustMinor(amount) => Some((rule.class, amount)),
            _ => None,
        });
        let highest = adjustments.clone().map(|(class, _)| class).min();
        outcome.adjustment_minor += adjustments
            .filter(|(class, _)| Some(*class) == highest)
            .map(|(_, amount)| amount)
            .sum::<i64>();
    }
    outcome
}

/// Returns the option that would win under `rules`, among options that were scored under other
/// rules.
pub fn winner<'c>(
    rules: &[&Rule],
    order: &RoutedOrder,
    options: &'c [ShippingOption],
) -> Option<&'c ShippingOption> {
    let open = options.iter().filter(|option| option.unfit.is_none()).filter_map(|choice| {
        let RuleOutcome { forbidden_by: None, adjustment_minor } = evaluate(rules, order, choice)
        else {
            return None;
        };
        Some((choice.score + (adjustment_minor - choice.adjustment_minor) as f64, choice))
    });
    open.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}
