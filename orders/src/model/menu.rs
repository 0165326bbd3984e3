//! A restaurant's dishes and their options, and what a customer's choice from them comes to.

use std::collections::BTreeSet;

use hexrank_client::Id;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Conflict, Failure, Result, require, require_text};

/// At this price, a hundred lines of a thousand items each still add up exactly in any JSON reader.
pub const MAX_PRICE_MINOR: i64 = 10_000_000_000;
pub const MAX_OPTIONS: usize = 200;
const MAX_MENU_LEN: usize = 2000;
const MAX_NAME_LEN: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Dish {
    pub item_id: Id,
    pub name: String,
    /// The price in the currency's minor unit, such as cents.
    pub price_minor: i64,
    /// Whether the dish can be ordered now. The default is true.
    #[serde(default = "yes")]
    pub available: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub option_groups: Vec<OptionGroup>,
}

/// One choice that a dish offers, such as its size or its toppings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OptionGroup {
    pub name: String,
    /// The least number of options to choose. The default is 0.
    #[serde(default)]
    pub min: u32,
    /// The most options to choose. The default is all of them.
    pub max: Option<u32>,
    pub options: Vec<DishOption>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DishOption {
    /// No other option of the dish may have this id.
    pub option_id: Id,
    pub name: String,
    /// What the option adds to the price of one dish.
    pub price_minor: i64,
    /// Whether the option can be chosen now. The default is true.
    #[serde(default = "yes")]
    pub available: bool,
}

/// An option as a customer chooses it.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChosenOption {
    option_id: Id,
    /// The price that the customer was shown.
    price_minor: i64,
}

/// An option as it was at placement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LineOption {
    pub option_id: Id,
    /// The name of the option's group.
    pub group: String,
    pub name: String,
    pub price_minor: i64,
}

fn yes() -> bool {
    true
}

pub fn check_menu(menu: &[Dish]) -> Result<()> {
    require(menu.len() <= MAX_MENU_LEN, "a menu has at most 2000 items")?;
    let mut seen = BTreeSet::new();
    for dish @ Dish { item_id, .. } in menu {
        dish.check()
            .and(require(seen.insert(item_id), "it is on the menu twice"))
            .map_err(|failure| Failure::invalid(format!("item {item_id:?}: {failure}")))?;
    }
    Ok(())
}

pub fn check_price(name: &str, price_minor: i64) -> Result<()> {
    let rule = || Failure::invalid(format!("{name} must be from 0 to {MAX_PRICE_MINOR}"));
    (0..=MAX_PRICE_MINOR).contains(&price_minor).then_some(()).ok_or_else(rule)
}

/// Fails unless a dish or an option can be had now, at the price that the customer was shown.
fn require_on_sale(what: &str, available: bool, price_minor: i64, shown_minor: i64) -> Result<()> {
    if !available {
        return Err(Failure::conflict(Conflict::SoldOut, format!("{what} is sold out")));
    }
    if price_minor != shown_minor {
        let detail = format!("the price of {what} is now {price_minor}");
        return Err(Failure::conflict(Conflict::PriceChanged, detail));
    }
    Ok(())
}

impl Dish {
    fn check(&self) -> Result<()> {
        require_text("name", &self.name, MAX_NAME_LEN)?;
        check_price("price_minor", self.price_minor)?;
        let mut seen = BTreeSet::new();
        for group in &self.option_groups {
            group.check().map_err(|failure| {
                Failure::invalid(format!("option group {:?}: {failure}", group.name))
            })?;
            let mut ids = group.options.iter().map(|option| &option.option_id);
            if let Some(option_id) = ids.find(|option_id| !seen.insert(*option_id)) {
                return Err(Failure::invalid(format!("it has the option {option_id:?} twice")));
            }
        }
        require(seen.len() <= MAX_OPTIONS, "an item has at most 200 options")
    }

    /// Checks a customer's order for this dish against the menu as it stands, and returns the
    /// chosen options in the menu's sequence.
    pub fn choose(&self, shown_minor: i64, chosen: &[ChosenOption]) -> Result<Vec<LineOption>> {
        let item = format!("item {:?}", self.item_id);
        require_on_sale(&item, self.available, self.price_minor, shown_minor)?;
        let mut options = Vec::new();
        for ChosenOption { option_id, price_minor: shown_minor } in chosen {
            let what = format!("option {option_id:?} of {item}");
            let mut offered = self.option_groups.iter().flat_map(|group| &group.options);
            let option =
                offered.find(|option| option.option_id == *option_id).ok_or_else(|| {
                    Failure::conflict(Conflict::NotOnMenu, format!("{what} is not on the menu"))
                })?;
            require_on_sale(&what, option.available, option.price_minor, *shown_minor)?;
        }
        for group in &self.option_groups {
            let taken = group.take(chosen);
            let (min, max) = (group.min as usize, group.max_chosen());
            if !(min..=max).contains(&taken.len()) {
                let detail = format!("{item} takes {min} to {max} options of {:?}", group.name);
                return Err(Failure::conflict(Conflict::WrongOptions, detail));
            }
            options.extend(taken);
        }
        require(options.len() == chosen.len(), "an option can be chosen only once for an item")?;
        Ok(options)
    }
}

impl OptionGroup {
    fn max_chosen(&self) -> usize {
        self.options.len().min(self.max.unwrap_or(u32::MAX) as usize)
    }

    fn check(&self) -> Result<()> {
        require_text("name", &self.name, MAX_NAME_LEN)?;
        for DishOption { option_id, name, price_minor, .. } in &self.options {
            require_text("name", name, MAX_NAME_LEN)
                .and(check_price("price_minor", *price_minor))
                .map_err(|failure| Failure::invalid(format!("option {option_id:?}: {failure}")))?;
        }
        require(self.max_chosen() > 0, "it needs an option, and a max of at least 1")?;
        require(
            self.min as usize <= self.max_chosen(),
            "min must be at most max, and at most the number of options",
        )
    }

    fn take(&self, chosen: &[ChosenOption]) -> Vec<LineOption> {
        let is_chosen =
            |option: &&DishOption| chosen.iter().any(|choice| choice.option_id == option.option_id);
        let freeze = |option: &DishOption| LineOption {
            option_id: option.option_id.clone(),
            group: self.name.clone(),
            name: option.name.clone(),
            price_minor: option.price_minor,
        };
        self.options.iter().filter(is_chosen).map(freeze).collect()
    }
}
