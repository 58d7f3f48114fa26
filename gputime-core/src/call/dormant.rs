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

/// An entry, by the id of its span and the address of whoever was told of it.
type Passed = (u64, usize);

thread_local! {
    /// How many entries have gone by and are yet to be left, and which.
    static PASSED: (Cell<usize>, [Cell<Passed>; DEPTH]) =
        const { (Cell::new(0), [const { Cell::new((0, 0)) }; DEPTH]) };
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

    /// Whether nothing more is to be done for this entry, which must be made while it is dormant. An
    /// outermost span is still counted.
    pub(crate) fn passes_entry(&self, id: &span::Id, watcher: usize) -> bool {
        let is_left_out =
            |local: &Local| local.stack.with_top(|top| matches!(top.state, State::Skipped(_)));
        (!self.is_switched_on() || Local::with(is_left_out) == Some(Some(true)))
            && PASSED.with(|(count, entries)| {
                let place = entries.get(count.get());
                place.inspect(|place| place.set((id.into_u64(), watcher)));
                count.set(count.get() + usize::from(place.is_some()));
                place.is_some()
            })
    }
}

/// Whether this is the exit of an entry that went by.
#[inline]
pub(crate) fn passes_exit(id: &span::Id, watcher: usize) -> bool {
    PASSED.with(|(count, entries)| {
        let entries = &entries[..count.get()];
        let found = entries.iter().rfind(|entry| entry.get() == (id.into_u64(), watcher));
        found.zip(entries.last()).is_some_and(|(found, last)| {
            found.set(last.get());
            count.set(entries.len() - 1);
            true
        })
    })
}
