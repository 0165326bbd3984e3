//! The tags that a fleet's couriers have, each with the bit that stands for it in the search index.
//!
//! Beyond 64 names, bits are shared. A bit therefore only rules couriers out, and their profiles have
//! the last word. Nothing here is stored, since it all follows from the profiles.

use hexrank_protocol::{Id, ListTags, Page, Tag};

use crate::map::Map;
use crate::storage::Format;
use crate::{Change, Engine};

const BITS: usize = u64::BITS as usize;
const MAX_NAMES: usize = 1 << 16;

/// The names in use. A clone is cheap.
#[derive(Clone, Default)]
pub struct TagNames {
    by_name: Map<Id, TagUse>,
    /// How many names each bit stands for.
    names_per_bit: Vec<u32>,
}

#[derive(Clone, Copy)]
struct TagUse {
    bit: u8,
    couriers: u32,
}

impl TagNames {
    /// The bits of these names. `None` if nobody has one of them.
    #[inline]
    pub fn mask(&self, names: &[Id]) -> Option<u64> {
        names.iter().try_fold(0, |mask, name| Some(mask | 1 << self.by_name.get(name)?.bit))
    }

    pub(crate) fn len(&self) -> usize {
        self.by_name.len()
    }

    /// Counts one more courier for each name, and returns their bits.
    pub fn acquire(&mut self, names: &[Id]) -> u64 {
        names.iter().fold(0, |mask, name| {
            if !self.by_name.contains_key(name) {
                let names_on = |bit: &usize| self.names_per_bit.get(*bit).copied().unwrap_or(0);
                self.add(name.clone(), (0..BITS).min_by_key(names_on).expect("there are bits"));
            }
            let tag = &mut self.by_name[name];
            tag.couriers += 1;
            mask | 1 << tag.bit
        })
    }

    /// Counts one courier less for each name. Format 1 frees a name only at a start.
    pub(crate) fn release(&mut self, names: &[Id], format: Format) {
        for name in names {
            self.by_name[name].couriers -= 1;
            if format > Format::V1 {
                self.free_if_unused(name);
            }
        }
    }

    /// Gives a bit to a name that no courier has yet.
    pub(crate) fn add(&mut self, name: Id, bit: usize) {
        self.names_per_bit.resize(BITS, 0);
        self.names_per_bit[bit] += 1;
        self.by_name.insert(name, TagUse { bit: bit as u8, couriers: 0 });
    }

    /// The name of each bit, as format 1 stores them. It never has a bit that is shared.
    pub(crate) fn by_bit(&self) -> Vec<Option<&Id>> {
        let mut names = vec![None; BITS];
        self.by_name.iter().for_each(|(name, tag)| names[usize::from(tag.bit)] = Some(name));
        while names.pop_if(|name| name.is_none()).is_some() {}
        names
    }

    fn free_if_unused(&mut self, name: &Id) {
        if let TagUse { bit, couriers: 0 } = self.by_name[name] {
            self.names_per_bit[usize::from(bit)] -= 1;
            self.by_name.remove(name);
        }
    }
}

impl Engine {
    /// The names of the tags, with their bits.
    #[inline]
    pub fn tag_names(&self) -> &TagNames {
        &self.state.couriers.profiles.tag_names
    }

    /// Lists the tags that any courier has.
    pub fn list_tags(&self, query: &ListTags) -> Page<Tag> {
        let names = self.tag_names().by_name.after(query.after.as_ref());
        let used = names.filter(|(_, tag)| tag.couriers > 0);
        let tags = used.map(|(name, tag)| Tag::builder().name(name).couriers(tag.couriers).build());
        self.page(tags, query.limit, |tag| tag.name.clone())
    }

    /// Whether those of these distinct names that are new still fit. Format 1 has room for 64.
    pub(crate) fn has_room_for_tags(&self, names: &[Id]) -> bool {
        let known = &self.tag_names().by_name;
        let new = names.iter().filter(|name| !known.contains_key(*name)).count();
        known.len() + new <= if self.state.format == Format::V1 { BITS } else { MAX_NAMES }
    }

    /// Frees the names that format 1 has kept though no courier has them.
    pub(crate) fn release_unused_tags(&mut self) {
        let names = &mut self.state.couriers.profiles.tag_names;
        names.by_name.clone().keys().for_each(|name| names.free_if_unused(name));
        self.note_change(Change::TagNames);
    }
}
