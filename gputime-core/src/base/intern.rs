//! Strings that live for ever, so that records can carry them without allocating.

use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::lock;

/// A set of leaked strings, of bounded size.
pub(crate) struct Interner {
    strings: Mutex<FxHashSet<&'static str>>,
    capacity: usize,
}

impl Interner {
    pub(crate) const fn new(capacity: usize) -> Self {
        Self { strings: Mutex::new(FxHashSet::with_hasher(FxBuildHasher)), capacity }
    }

    /// `None` if the string is new and the set is full.
    pub(crate) fn get(&self, text: &str) -> Option<&'static str> {
        let mut strings = lock(&self.strings);
        if let Some(known) = strings.get(text) {
            return Some(known);
        }
        (strings.len() < self.capacity).then(|| {
            let leaked = &*String::leak(text.to_owned());
            strings.insert(leaked);
            leaked
        })
    }

    /// As [`Self::get`], but takes no lock for a string that is in the caller's own `seen`.
    pub(crate) fn get_cached(
        &self,
        text: &str,
        seen: &mut FxHashSet<&'static str>,
    ) -> Option<&'static str> {
        seen.get(text).copied().or_else(|| {
            let interned = self.get(text)?;
            seen.insert(interned);
            Some(interned)
        })
    }
}
