//! The offers, jobs or holds that have ended, kept as bytes and within a budget of memory.
//!
//! Whether a record can still be read must follow from the log alone, and not from what has been
//! freed so far. So each record has an offset, which is the size of all that came before it, and is
//! past the budget once a floor that only rises has passed that offset.

use std::hash::Hash;
use std::marker::PhantomData;

use hexrank_protocol::codec::{Codec, DecodeError, Decoder, encode_len};

use crate::expiring::Expiring;
use crate::{Settings, Tick, ticks};

/// What a record takes besides its encoded key and value: its entry, its part of the index, and
/// the allocator's rounding.
const OVERHEAD: u64 = 80;
/// The records within their minimum time may pass the budget by this much, so that no flood of
/// commands can use up all memory.
const MAX_EXCESS: u64 = 2 << 30;

#[derive(Clone)]
pub(crate) struct Ended<K, V> {
    records: Expiring<K, Record>,
    /// The size of all the records that have ever come under a budget.
    total: u64,
    floor: u64,
    value: PhantomData<V>,
}

#[derive(Clone)]
struct Record {
    offset: u64,
    /// Until then it is kept even if it is past the budget.
    kept_until: Tick,
    bytes: Box<[u8]>,
}

impl Record {
    fn is_dropped(&self, floor: u64, now: Tick) -> bool {
        self.offset + if now < self.kept_until { MAX_EXCESS } else { 0 } < floor
    }

    fn value<V: Codec>(&self) -> V {
        Decoder::lenient(&self.bytes).read().expect("it was encoded or checked as it came in")
    }
}

fn encoded(value: &impl Codec) -> Box<[u8]> {
    let mut bytes = Vec::with_capacity(256);
    value.encode(&mut bytes);
    bytes.as_slice().into()
}

impl<K, V> Default for Ended<K, V> {
    fn default() -> Self {
        Self { records: Expiring::default(), total: 0, floor: 0, value: PhantomData }
    }
}

impl<K: Codec + Hash + Ord + Clone, V: Codec> Ended<K, V> {
    pub fn get(&self, key: &K, now: Tick) -> Option<V> {
        let record = self.records.get(key, now);
        record.filter(|record| !record.is_dropped(self.floor, now)).map(Record::value)
    }

    /// Remembers a record until `until`, unless the budget runs out first. Format 1 has no budget.
    pub fn insert(&mut self, key: K, value: &V, until: Tick, now: Tick, settings: &Settings) {
        if settings.ended_bytes == 0 {
            return self.insert_without_budget(key, value, until);
        }
        let mut bytes = Vec::with_capacity(256);
        key.encode(&mut bytes);
        let key_len = bytes.len();
        value.encode(&mut bytes);
        let (offset, kept_until) = (self.total, now + ticks(settings.ended_at_least));
        self.total += OVERHEAD + bytes.len() as u64;
        self.floor = self.floor.max(self.total.saturating_sub(settings.ended_bytes));
        self.records.insert(
            key,
            Record { offset, kept_until, bytes: bytes[key_len..].into() },
            until,
        );
    }

    pub fn insert_without_budget(&mut self, key: K, value: &V, until: Tick) {
        let record = Record { offset: self.total, kept_until: until, bytes: encoded(value) };
        self.records.insert(key, record, until);
    }

    /// Every record that has not been freed, with the time at which it expires.
    pub fn iter(&self) -> impl Iterator<Item = (&K, V, Tick)> {
        self.records.iter().map(|(key, record, until)| (key, record.value(), until))
    }

    pub fn change_where(
        &mut self,
        mut is_chosen: impl FnMut(&K, &V) -> bool,
        change: impl Fn(&mut V),
    ) {
        self.records.change_where(
            |key, record| is_chosen(key, &record.value()),
            |record| {
                let mut value = record.value();
                change(&mut value);
                record.bytes = encoded(&value);
            },
        );
    }

    pub fn sort(&mut self) {
        self.records.sort();
    }

    pub fn sweep(&mut self, now: Tick, extra: usize) {
        self.records.sweep_also(now, extra, |record| record.is_dropped(self.floor, now));
    }

    pub fn remove_expired(&mut self, now: Tick) {
        self.records
            .remove_where(|record, until| until <= now || record.is_dropped(self.floor, now));
    }
}

impl Codec for Record {
    fn encode(&self, out: &mut Vec<u8>) {
        (self.offset, self.kept_until).encode(out);
        encode_len(self.bytes.len(), out);
        out.extend_from_slice(&self.bytes);
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let ((offset, kept_until), len): ((u64, _), _) = (input.read()?, input.read_len()?);
        Ok(Self { offset: offset.min(u64::MAX / 2), kept_until, bytes: input.take(len)?.into() })
    }
}

impl<K: Codec + Hash + Ord + Clone, V: Codec> Codec for Ended<K, V> {
    fn encode(&self, out: &mut Vec<u8>) {
        (self.total, self.floor).encode(out);
        self.records.encode(out);
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let ((total, floor), records): ((u64, _), Expiring<K, Record>) = input.read()?;
        for (_, record, _) in records.iter() {
            Decoder::strict(&record.bytes).read_whole::<V>()?;
        }
        Ok(Self { records, total: total.min(u64::MAX / 2), floor, value: PhantomData })
    }
}

#[cfg(test)]
mod tests {
    use hexrank_protocol::Millis;
    use hexrank_protocol::codec::to_vec;

    use super::*;

    #[test]
    fn what_can_be_read_does_not_depend_on_sweeps_or_snapshots() {
        let [mut swept, mut unswept] = [(); 2].map(|()| Ended::<u64, u64>::default());
        for now in 0..5000 {
            // The budget is for 100 records and then for 300, and the minimum time is that of 50.
            let ended_bytes = (OVERHEAD + 16) * if now < 4900 { 100 } else { 300 };
            let settings =
                Settings { ended_bytes, ended_at_least: Millis::new(50), ..Settings::default() };
            for ended in [&mut swept, &mut unswept] {
                ended.insert(now as u64, &7, now + 100_000, now, &settings);
            }
            swept.sweep(now, 0);
        }
        assert_eq!(swept.iter().count(), 200);
        unswept = Decoder::strict(&to_vec(&unswept)).read_whole().unwrap();
        for ended in [&swept, &unswept] {
            assert!((0..5000).filter(|key| ended.get(key, 5000) == Some(7)).eq(4800..5000));
        }
    }
}
