//! Rows that are found by a name and a key, in bounded memory.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// The name of the rows that take whatever comes after a table is full.
pub const OTHER: &str = "(other)";

pub(crate) struct Capped<K, R, const MOST: usize> {
    pub(crate) rows: Vec<R>,
    /// In two steps, so that a borrowed name finds its row.
    index: FxHashMap<String, FxHashMap<K, usize>>,
}

impl<K, R, const MOST: usize> Default for Capped<K, R, MOST> {
    fn default() -> Self {
        Self { rows: Vec::new(), index: FxHashMap::default() }
    }
}

impl<K: Copy + Eq + Hash, R, const MOST: usize> Capped<K, R, MOST> {
    /// The index of a row, which `make` makes if it is new. Once there are `MOST`, a new one is
    /// counted under [`OTHER`] and `other_key` instead.
    pub(crate) fn find(
        &mut self,
        name: &str,
        key: K,
        other_key: K,
        make: impl FnOnce(&str, K) -> R,
    ) -> usize {
        if let Some(index) = self.index.get(name).and_then(|rows| rows.get(&key)) {
            return *index;
        } else if self.rows.len() >= MOST && (name, key) != (OTHER, other_key) {
            return self.find(OTHER, other_key, other_key, make);
        }
        self.index.entry(name.to_owned()).or_default().insert(key, self.rows.len());
        self.rows.push(make(name, key));
        self.rows.len() - 1
    }
}
