//! The server's tag names. A courier's tags are a bit for each.

use hexrank_protocol::Id;

use super::{Change, Engine};

#[derive(Debug, Clone, Default)]
pub struct TagNames(pub(super) Vec<Option<Id>>);

impl TagNames {
    pub const MAX: usize = u64::BITS as usize;

    /// `None` if any of the names is unknown.
    #[inline]
    pub fn mask(&self, names: &[Id]) -> Option<u64> {
        names.iter().try_fold(0, |mask, name| Some(mask | 1 << self.bit(name)?))
    }

    /// Whether the tags in `held` cover all of `names`.
    #[inline]
    pub fn includes(&self, held: u64, names: &[Id]) -> bool {
        self.mask(names).is_some_and(|wanted| held & wanted == wanted)
    }

    /// In alphabetical order.
    pub fn names(&self, mask: u64) -> Vec<Id> {
        if mask == 0 {
            return Vec::new();
        }
        let held = self.0.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
        let mut names: Vec<Id> = held.filter_map(|(_, name)| name.clone()).collect();
        names.sort_unstable();
        names
    }

    fn bit(&self, name: &Id) -> Option<usize> {
        self.0.iter().position(|known| known.as_ref() == Some(name))
    }

    fn with(mut self, names: &[Id]) -> Option<Self> {
        for name in names {
            match (self.bit(name), self.0.iter().position(Option::is_none)) {
                (Some(_), _) => {}
                (None, Some(free)) => self.0[free] = Some(name.clone()),
                (None, None) => self.0.push(Some(name.clone())),
            }
        }
        (self.0.len() <= Self::MAX).then_some(self)
    }
}

impl Engine {
    /// The mask for `names`, adding all that are new or, if they do not fit, none.
    pub(super) fn learn_tags(&mut self, names: &[Id]) -> Option<u64> {
        self.state.tag_names.mask(names).or_else(|| {
            self.state.tag_names = self.state.tag_names.clone().with(names)?;
            self.note(Change::TagNames);
            self.state.tag_names.mask(names)
        })
    }

    /// A bit may change its meaning only at start-up, when no reader can be holding the old one.
    pub(super) fn release_unused_tags(&mut self) {
        let used = self.state.couriers.tags.iter().fold(0, |used, (_, tags)| used | tags);
        for (bit, name) in self.state.tag_names.0.iter_mut().enumerate() {
            name.take_if(|_| used >> bit & 1 == 0);
        }
        self.note(Change::TagNames);
    }
}
