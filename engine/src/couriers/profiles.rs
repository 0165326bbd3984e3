//! Couriers' tags and attributes, and the command that sets them.

use std::collections::BTreeMap;
use std::sync::Arc;

use hexrank_protocol::codec::Codec;
use hexrank_protocol::{
    AttributeValue, BaseStatus, Code, Condition, Filter, Id, Reason, UpdateCourier,
};

use super::{CourierOutcome, TagNames};
use crate::checks::{MAX_ATTRIBUTES, MAX_TAGS, at_most, invalid, not_found, refuse};
use crate::commands::{Definition, Target};
use crate::map::Map;
use crate::storage::Format;
use crate::table::Table;
use crate::{Change, Engine, RecordKind, Result, Role, Slot};

const MAX_ATTRIBUTE_TEXT_LEN: usize = 128;

pub(crate) const UPDATE_COURIER: Definition<UpdateCourier, CourierOutcome> = Definition {
    role: Role::Dispatch,
    check: |command, _| {
        at_most("tags", command.tags.as_ref().map_or(0, Vec::len), MAX_TAGS)?;
        at_most("attributes", command.attributes.len(), 2 * MAX_ATTRIBUTES)?;
        command
            .attributes
            .iter()
            .try_for_each(|(name, value)| check_attribute(name, value.as_ref()))
    },
    target: |command| Target::Courier(&command.courier_id),
    growth: |engine, command| {
        RecordKind::Couriers.one_unless(engine.find_courier(&command.courier_id).is_ok())
    },
    effect: Engine::update_courier,
};

fn check_attribute(name: &Id, value: Option<&AttributeValue>) -> Result<()> {
    match value {
        _ if !Condition::allows_name(name) => Err(invalid(format!(
            "the attribute {name:?} may have only letters, digits and -_.: in its name"
        ))),
        Some(AttributeValue::Text(text)) => at_most(
            &format!("the bytes of the attribute {name:?}"),
            text.len(),
            MAX_ATTRIBUTE_TEXT_LEN,
        ),
        Some(AttributeValue::Number(number)) if number.is_finite() => Ok(()),
        Some(_) => {
            Err(invalid(format!("the attribute {name:?} must be a finite number or a text")))
        }
        None => Ok(()),
    }
}

/// A courier's tags and attributes. It is never changed in place, so readers can share it.
#[derive(Debug, Clone, Default, PartialEq, Codec)]
pub struct Profile {
    /// The tags, in order and each once.
    pub tags: Vec<Id>,
    /// The attributes, in order of name.
    pub attributes: Vec<(Id, AttributeValue)>,
    /// A command has set some of this, so no ping would bring it back if the courier were forgotten.
    pub is_set_by_command: bool,
    /// The bits of the tags in [`TagNames`].
    #[codec(skip)]
    pub tag_bits: u64,
}

static EMPTY: Profile =
    Profile { tags: Vec::new(), attributes: Vec::new(), is_set_by_command: false, tag_bits: 0 };

impl Profile {
    /// The given profile, or else the one of a courier who has neither tags nor attributes.
    #[inline]
    pub fn or_empty(profile: Option<&Arc<Self>>) -> &Self {
        profile.map_or(&EMPTY, Arc::as_ref)
    }

    /// Whether the courier has all of these tags.
    #[inline]
    pub fn has_tags(&self, names: &[Id]) -> bool {
        names.iter().all(|name| self.has_tag(name))
    }

    /// Whether these are just the courier's tags, in any order.
    #[inline]
    pub fn has_same_tags(&self, names: &[Id]) -> bool {
        self.has_tags(names) && self.tags.iter().all(|own| names.contains(own))
    }

    /// Whether the courier passes what the filter asks of tags and attributes.
    pub fn passes(&self, Filter { tags, any_tags, not_tags, conditions, .. }: &Filter) -> bool {
        let meets = |condition: &Condition| {
            let attribute = self.attributes.iter().find(|(name, _)| name == condition.name());
            attribute.is_some_and(|(_, value)| condition.holds_for(value))
        };
        self.has_tags(tags)
            && (any_tags.is_empty() || any_tags.iter().any(|name| self.has_tag(name)))
            && !not_tags.iter().any(|name| self.has_tag(name))
            && conditions.iter().all(meets)
    }

    /// Whether the filter asks anything of tags or attributes.
    #[inline]
    pub fn matters_to(Filter { tags, any_tags, not_tags, conditions, .. }: &Filter) -> bool {
        tags.len() + any_tags.len() + not_tags.len() + conditions.len() > 0
    }

    /// The same profile with these tags in place of its own.
    pub(crate) fn with_tags(&self, names: &[Id]) -> Self {
        let mut tags = names.to_vec();
        tags.sort_unstable();
        tags.dedup();
        Self { tags, attributes: self.attributes.clone(), ..*self }
    }

    #[inline]
    fn has_tag(&self, name: &Id) -> bool {
        self.tags.contains(name)
    }

    fn is_empty(&self) -> bool {
        self.tags.is_empty() && self.attributes.is_empty()
    }

    /// What it has in common with the profiles that it is shared with, if it is shared.
    fn sharing_key(&self) -> Option<(Vec<Id>, bool)> {
        self.attributes.is_empty().then(|| (self.tags.clone(), self.is_set_by_command))
    }
}

/// The profiles have a table of their own, so that a fleet without any does not pay for them.
#[derive(Clone, Default)]
pub(crate) struct Profiles {
    by_slot: Table<Option<Arc<Profile>>>,
    /// Couriers with the same tags and no attributes share a profile. It comes with their number.
    shared: Map<(Vec<Id>, bool), (Arc<Profile>, u32)>,
    pub tag_names: TagNames,
}

impl Profiles {
    #[inline]
    pub fn get(&self, slot: Slot) -> Option<&Arc<Profile>> {
        self.by_slot.get(slot.0 as usize).as_ref()
    }

    /// Replaces a courier's profile, and returns whether a tag's name has come or gone.
    pub fn set(&mut self, slot: Slot, mut profile: Profile, format: Format) -> bool {
        if profile.is_empty() && self.get(slot).is_none() {
            return false;
        }
        let names_before = self.tag_names.len();
        profile.tag_bits = self.tag_names.acquire(&profile.tags);
        let most_names = self.tag_names.len();
        let new = (!profile.is_empty()).then(|| self.share(profile));
        if let Some(old) = std::mem::replace(self.by_slot.get_mut(slot.0 as usize), new) {
            self.tag_names.release(&old.tags, format);
            self.stop_sharing(&old);
        }
        [names_before, self.tag_names.len()] != [most_names; 2]
    }

    fn share(&mut self, profile: Profile) -> Arc<Profile> {
        let Some(key) = profile.sharing_key() else { return Arc::new(profile) };
        let (shared, couriers) = self.shared.entry(key).or_insert_with(|| (Arc::new(profile), 0));
        *couriers += 1;
        shared.clone()
    }

    fn stop_sharing(&mut self, profile: &Profile) {
        let Some(key) = profile.sharing_key() else { return };
        match &mut self.shared[&key] {
            (_, 1) => drop(self.shared.remove(&key)),
            (_, couriers) => *couriers -= 1,
        }
    }
}

impl Engine {
    /// The courier's tags and attributes, if it has any.
    #[inline]
    pub fn shared_profile(&self, slot: Slot) -> Option<&Arc<Profile>> {
        self.state.couriers.profiles.get(slot)
    }

    #[inline]
    pub(crate) fn profile(&self, slot: Slot) -> &Profile {
        Profile::or_empty(self.shared_profile(slot))
    }

    /// The caller must then have the courier's tags reviewed.
    pub(crate) fn set_profile(&mut self, slot: Slot, profile: Profile) {
        if self.state.couriers.profiles.set(slot, profile, self.state.format) {
            self.note_change(Change::TagNames);
        }
        self.note_change(Change::Courier(slot));
    }

    fn update_courier(&mut self, command: &UpdateCourier) -> Result<CourierOutcome> {
        let UpdateCourier { courier_id, status, expected_version, .. } = command;
        let known = self.find_courier(courier_id).ok();
        match known {
            Some(slot) => self.require_version(slot, *expected_version)?,
            None if expected_version.is_some() => return Err(not_found("courier", courier_id)),
            None => {}
        }
        let profile = updated(known.map_or(&EMPTY, |slot| self.profile(slot)), command);
        at_most("a courier's attributes", profile.attributes.len(), MAX_ATTRIBUTES)?;
        if !self.has_room_for_tags(&profile.tags) {
            return refuse(
                Code::TooLarge,
                "the fleet has as many distinct tags as it can".to_owned(),
            );
        }
        // A new courier counts as having reported its status, so that a ping can report another.
        let added = || self.add_courier(courier_id, status.unwrap_or(BaseStatus::Available));
        let Some(slot) = known.or_else(added) else {
            return refuse(Code::TooLarge, "the fleet has as many couriers as it can".to_owned());
        };

        self.set_profile(slot, profile);
        if let Some(status) = status {
            self.set_base_status(slot, *status);
        }
        self.review_tags(slot);
        self.review_fences(slot);
        self.raise_version(slot, if known.is_some() { Reason::Changed } else { Reason::Created });
        Ok(self.courier_outcome(slot))
    }
}

fn updated(old: &Profile, UpdateCourier { tags, attributes, .. }: &UpdateCourier) -> Profile {
    let mut by_name = BTreeMap::from_iter(old.attributes.iter().cloned());
    for (name, value) in attributes {
        match value {
            Some(value) => by_name.insert(name.clone(), value.clone()),
            None => by_name.remove(name),
        };
    }
    Profile {
        attributes: by_name.into_iter().collect(),
        is_set_by_command: old.is_set_by_command || tags.is_some() || !attributes.is_empty(),
        ..old.with_tags(tags.as_ref().unwrap_or(&old.tags))
    }
}
