//! The server's tag names. A courier's tags are a bit for each.

use hexrank_protocol::Id;
use hexrank_protocol::codec::Codec;

use crate::{Change, Engine};

/// The name that each bit of a courier's tags stands for.
#[derive(Debug, Clone, Default, Codec)]
pub struct TagNames(pub(crate) Vec<Option<Id>>);

impl TagNames {
    /// The most names that can be in use at once.
    pub const MAX: usize = u64::BITS as usize;

    /// The bits of these names. `None` if any of them is unknown.
    #[inline]
    pub fn mask(&self, names: &[Id]) -> Option<u64> {
        names.iter().try_fold(0, |mask, name| Some(mask | 1 << self.bit(name)?))
    }

    /// Whether the tags in `held` cover all of `names`.
    #[inline]
    pub fn includes(&self, held: u64, names: &[Id]) -> bool {
        self.mask(names).is_some_and(|wanted| held & wanted == wanted)
    }

    /// The names of the bits in `mask`, in alphabetical order.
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

    /// These names and the given ones together. `None` if they do not fit.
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
    /// The names that the bits of couriers' tags stand for.
    #[inline]
    pub fn tag_names(&self) -> &TagNames {
        &self.state.tag_names
    }

    /// The bits of these names, giving a bit to each new one. If they do not all fit, none is added.
    pub(crate) fn register_tags(&mut self, names: &[Id]) -> Option<u64> {
        self.state.tag_names.mask(names).or_else(|| {
            self.state.tag_names = self.state.tag_names.clone().with(names)?;
            self.note_change(Change::TagNames);
            self.state.tag_names.mask(names)
        })
    }

    /// Frees the bits that no courier has. A bit may change its meaning only at a start, when no
    /// reader can be holding the old one.
    pub(crate) fn release_unused_tags(&mut self) {
        let used = self.state.couriers.tags_in_use();
        for (bit, name) in self.state.tag_names.0.iter_mut().enumerate() {
            name.take_if(|_| used >> bit & 1 == 0);
        }
        self.note_change(Change::TagNames);
    }
}
