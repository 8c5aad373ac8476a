//! A hash map that clones in constant time. It is a list of small tables, each copied on its first
//! write after a clone, and it grows by splitting one table at a time (linear hashing), so that no
//! write stalls. The same history gives the same order of iteration.

use std::rc::Rc;

use hashbrown::HashTable;
use rapidhash::v3::rapidhash_v3;

use super::SessionId;
use crate::Key;

/// The mean size of a table, which is what a write may have to copy.
const TABLE_ENTRIES: usize = 64;

/// A hash that is the same on every node and platform.
pub(super) trait StableHash {
    fn stable_hash(&self) -> u64;
}

impl StableHash for Key {
    #[inline]
    fn stable_hash(&self) -> u64 {
        rapidhash_v3(self)
    }
}

impl StableHash for SessionId {
    #[inline]
    fn stable_hash(&self) -> u64 {
        mix([u64::from(self.client.0) << 32 | u64::from(self.slot)])
    }
}

/// Hashes a few words, with one multiplication each. Not collision-resistant against an attacker.
#[inline]
pub(crate) fn mix<const N: usize>(words: [u64; N]) -> u64 {
    /// 2^64 over the golden ratio, as in Fibonacci hashing.
    const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
    words.into_iter().fold(SPREAD, |hash, word| {
        let product = u128::from(hash ^ word) * u128::from(SPREAD);
        product as u64 ^ (product >> 64) as u64
    })
}

type Table<K, V> = HashTable<(K, V)>;

#[derive(Clone)]
pub(super) struct Map<K, V> {
    /// Never empty.
    tables: Rc<Vec<Rc<Table<K, V>>>>,
    len: usize,
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self { tables: Rc::new(vec![Rc::default()]), len: 0 }
    }
}

/// Which of `count` tables holds a hash. The tables themselves use its lowest and highest bits.
fn table_of(hash: u64, count: usize) -> usize {
    let span = count.next_power_of_two();
    let at = (hash >> 24) as usize & (span - 1);
    if at < count { at } else { at - span / 2 }
}

/// [`Rc::make_mut`], with the common case inlined.
#[inline]
fn unshared<T: Clone>(shared: &mut Rc<T>) -> &mut T {
    if Rc::strong_count(shared) > 1 {
        std::hint::cold_path();
        return Rc::make_mut(shared);
    }
    Rc::get_mut(shared).expect("it has no other owner")
}

impl<K: StableHash + Eq + Clone, V: Clone> Map<K, V> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn get(&self, key: &K) -> Option<&V> {
        let hash = key.stable_hash();
        let table = &self.tables[table_of(hash, self.tables.len())];
        table.find(hash, |(stored, _)| stored == key).map(|(_, value)| value)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let hash = key.stable_hash();
        self.table_mut(hash).find_mut(hash, |(stored, _)| stored == key).map(|(_, value)| value)
    }

    /// Returns the value that it replaced.
    #[inline]
    pub(super) fn insert(&mut self, key: &K, value: V) -> Option<V> {
        if let Some(stored) = self.get_mut(key) {
            return Some(std::mem::replace(stored, value));
        }
        self.len += 1;
        if self.len > self.tables.len() * TABLE_ENTRIES {
            self.split();
        }
        self.place(key.clone(), value);
        None
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        let hash = key.stable_hash();
        let found = self.table_mut(hash).find_entry(hash, |(stored, _)| stored == key).ok()?;
        let ((_, value), _) = found.remove();
        self.len -= 1;
        Some(value)
    }

    /// The current entries. Later writes do not affect the iterator.
    pub(super) fn entries(&self) -> impl Iterator<Item = (K, V)> + use<K, V> {
        let tables = self.tables.clone();
        (0..tables.len()).flat_map(move |at| Table::clone(&tables[at]))
    }

    #[inline]
    fn table_mut(&mut self, hash: u64) -> &mut Table<K, V> {
        let at = table_of(hash, self.tables.len());
        unshared(&mut unshared(&mut self.tables)[at])
    }

    #[cold]
    fn place(&mut self, key: K, value: V) {
        let hash = key.stable_hash();
        self.table_mut(hash).insert_unique(hash, (key, value), |(key, _)| key.stable_hash());
    }

    /// Adds a table, which takes about half of one other's entries.
    fn split(&mut self) {
        let tables = Rc::make_mut(&mut self.tables);
        let parent = tables.len() - (1 << tables.len().ilog2());
        let entries = Rc::unwrap_or_clone(std::mem::take(&mut tables[parent]));
        tables.push(Rc::default());
        entries.into_iter().for_each(|(key, value)| self.place(key, value));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_btree_and_clones_do_not_change() {
        let mut rng = crate::Rng::seed_from_u64(1);
        let (mut map, mut model, mut frozen) = (Map::default(), BTreeMap::new(), Vec::new());
        for step in 0..20_000 {
            let key = Key::from(rng.random_range(0..5000).to_string());
            assert_eq!(map.get(&key), model.get(&key));
            if rng.random_ratio(1, 4) {
                assert_eq!(map.remove(&key), model.remove(&key));
            } else {
                assert_eq!(map.insert(&key, step), model.insert(key, step));
            }
            if step % 1000 == 0 {
                frozen.push((map.len(), map.entries(), model.clone()));
            }
        }
        for (len, entries, model) in frozen {
            let mut entries: Vec<_> = entries.collect();
            entries.sort();
            assert_eq!((len, entries), (model.len(), Vec::from_iter(model)));
        }
        assert!(map.tables.iter().all(|table| table.len() < 3 * TABLE_ENTRIES));
    }
}
