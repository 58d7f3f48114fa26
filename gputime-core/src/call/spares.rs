//! Allocations that a thread keeps, so that its next call need not make them.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// How many values any thread may keep.
const FEW: usize = 4;
/// The room beyond that, which all threads share. A value is under a kilobyte.
const SHARED: usize = 8192;

/// At most `MOST` values that hold nothing but their memory.
pub(super) struct Spares<T, const MOST: usize> {
    values: RefCell<Vec<T>>,
    /// How much of the shared room is taken: in all, and by this thread.
    taken: &'static AtomicUsize,
    ours: Cell<usize>,
}

impl<T, const MOST: usize> Spares<T, MOST> {
    pub(super) fn new(taken: &'static AtomicUsize) -> Self {
        Self { values: RefCell::default(), taken, ours: Cell::new(0) }
    }

    pub(super) fn take(&self) -> Option<T> {
        self.values.borrow_mut().pop()
    }

    pub(super) fn keep(&self, value: T) {
        let mut values = self.values.borrow_mut();
        if values.len() < FEW + self.ours.get() || values.len() < MOST && self.widen() {
            values.push(value);
        }
    }

    fn widen(&self) -> bool {
        let one_more = |taken| (taken < SHARED).then_some(taken + 1);
        let is_granted = self.taken.fetch_update(Relaxed, Relaxed, one_more).is_ok();
        self.ours.set(self.ours.get() + usize::from(is_granted));
        is_granted
    }
}

impl<T, const MOST: usize> Drop for Spares<T, MOST> {
    fn drop(&mut self) {
        self.taken.fetch_sub(self.ours.get(), Relaxed);
    }
}
