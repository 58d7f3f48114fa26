//! Lets the program's spans go by while no thread can be in a timed call.
//!
//! A model enters hundreds of spans in a step, and to look each up would take more than a budget has.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use tracing::span;

use super::frame::State;
use super::local::Local;
use crate::runtime::Runtime;

/// Deeper entries take the usual way.
const DEPTH: usize = 24;

#[derive(Clone, Copy)]
struct Entry {
    span: u64,
    /// The address of whoever was told of it.
    watcher: usize,
    /// If not, it is kept only because an outer entry of its span did.
    went_by: bool,
}

thread_local! {
    /// How many entries are yet to be left, and which, outermost first.
    static ENTRIES: (Cell<usize>, [Cell<Entry>; DEPTH]) = const {
        (Cell::new(0), [const { Cell::new(Entry { span: 0, watcher: 0, went_by: false }) }; DEPTH])
    };
}

impl Runtime {
    /// Whether there is no window, and nothing is timed without one.
    #[inline]
    pub(crate) fn is_dormant(&self) -> bool {
        self.windows.is_shut()
            && match self.is_settled.load(Relaxed) {
                true => self.engines.times_in_windows(),
                false => !self.is_switched_on(),
            }
    }

    /// Whether nothing more is to be done for this entry. An outermost span is still counted.
    #[inline]
    pub(crate) fn passes_entry(&self, id: &span::Id, watcher: usize) -> bool {
        let is_left_out =
            |local: &Local| local.stack.with_top(|top| matches!(top.state, State::Skipped(..)));
        let went_by = self.is_dormant()
            && (!self.is_switched_on() || Local::with(is_left_out) == Some(Some(true)));
        keep(id, watcher, went_by)
    }
}

/// For an entry that is not to go by. So it returns false.
#[inline]
pub(crate) fn note_entry(id: &span::Id, watcher: usize) -> bool {
    keep(id, watcher, false)
}

/// Returns whether it goes by.
#[inline]
fn keep(id: &span::Id, watcher: usize, went_by: bool) -> bool {
    ENTRIES.with(|(count, entries)| {
        let is_kept = went_by || place_of(&entries[..count.get()], id, watcher).is_some();
        entries.get(count.get()).filter(|_| is_kept).is_some_and(|place| {
            place.set(Entry { span: id.into_u64(), watcher, went_by });
            count.set(count.get() + 1);
            went_by
        })
    })
}

/// Whether this is the exit of an entry that went by.
#[inline]
pub(crate) fn passes_exit(id: &span::Id, watcher: usize) -> bool {
    ENTRIES.with(|(count, entries)| {
        let entries = &entries[..count.get()];
        place_of(entries, id, watcher).is_some_and(|place| {
            let went_by = entries[place].get().went_by;
            entries[place..].windows(2).for_each(|pair| pair[0].set(pair[1].get()));
            count.set(entries.len() - 1);
            went_by
        })
    })
}

fn place_of(entries: &[Cell<Entry>], id: &span::Id, watcher: usize) -> Option<usize> {
    entries
        .iter()
        .rposition(|entry| (entry.get().span, entry.get().watcher) == (id.into_u64(), watcher))
}
