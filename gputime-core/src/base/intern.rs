//! Strings that live for ever, so that records can carry them without allocating.

use std::sync::Mutex;

use rustc_hash::FxHashSet;

use super::lock;

/// A set of at most `MOST` leaked strings.
#[derive(Default)]
pub(crate) struct Interner<const MOST: usize>(Mutex<FxHashSet<&'static str>>);

impl<const MOST: usize> Interner<MOST> {
    /// `None` if the string is new and the set is full.
    pub(crate) fn get(&self, text: &str) -> Option<&'static str> {
        let mut strings = lock(&self.0);
        if let Some(known) = strings.get(text) {
            return Some(known);
        }
        (strings.len() < MOST).then(|| {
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
