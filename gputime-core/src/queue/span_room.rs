//! How many spans a thread may leave open for the collector to close.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Just under what the registry's first five pages hold. Each further page doubles that.
const FIRST_ROOM: usize = 900;
/// Half this many threads may double their room once, a quarter twice, and so on down to one.
const DOUBLERS: usize = 64;

/// How many live threads have doubled their room once, twice, and so on.
pub(super) type Doubled = [AtomicUsize; 22];

/// How many pending calls of one thread may hold their spans.
///
/// The registry keeps each thread's spans in pages of that thread's own, and never frees one. So
/// unless few threads may have many, each would in time keep room for the whole of the budget.
pub(super) struct SpanRoom {
    doubled: &'static Doubled,
    doublings: Cell<usize>,
}

impl SpanRoom {
    pub(super) fn new(doubled: &'static Doubled) -> Self {
        Self { doubled, doublings: Cell::new(0) }
    }

    /// Widens it if need be.
    pub(super) fn holds(&self, pending: usize) -> bool {
        while pending > FIRST_ROOM << self.doublings.get() {
            let done = self.doublings.get();
            let most = (DOUBLERS >> (done + 1)).max(1);
            let join = |threads| (threads < most).then_some(threads + 1);
            if self
                .doubled
                .get(done)
                .is_none_or(|all| all.fetch_update(Relaxed, Relaxed, join).is_err())
            {
                return false;
            }
            self.doublings.set(done + 1);
        }
        true
    }
}

impl Drop for SpanRoom {
    /// The registry hands the pages on to a later thread.
    fn drop(&mut self) {
        for threads in &self.doubled[..self.doublings.get()] {
            threads.fetch_sub(1, Relaxed);
        }
    }
}
