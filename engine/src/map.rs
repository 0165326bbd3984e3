//! The ordered map that holds most of the state.

use std::ops::{Bound, Deref, DerefMut};

use hexrank_protocol::codec::{Codec, DecodeError, Decoder, encode_len};
use imbl::OrdMap;

/// An ordered map whose clones share every node that neither has changed, with an encoding.
#[derive(Clone)]
pub(crate) struct Map<K, V>(OrdMap<K, V>);

impl<K: Ord + Clone, V> Map<K, V> {
    /// The entries that follow the cursor, or all of them if there is none.
    pub fn after<'a>(
        &'a self,
        cursor: Option<&K>,
    ) -> impl Iterator<Item = (&'a K, &'a V)> + use<'a, K, V> {
        self.range((cursor.cloned().map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
    }
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K, V> Deref for Map<K, V> {
    type Target = OrdMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> DerefMut for Map<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Codec + Ord + Clone, V: Codec + Clone> Codec for Map<K, V> {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_len(self.len(), out);
        for (key, value) in self.iter() {
            key.encode(out);
            value.encode(out);
        }
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        (0..input.read_len()?).map(|_| input.read::<(K, V)>()).collect::<Result<_, _>>().map(Self)
    }
}
