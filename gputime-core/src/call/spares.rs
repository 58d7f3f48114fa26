//! Allocations that a thread keeps, so that its next call need not make them.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::LocalKey;

/// How many values any thread may keep.
const FEW: usize = 4;

/// The room beyond that, which all threads share. A value is under a kilobyte.
static SHARED_ROOM: AtomicUsize = AtomicUsize::new(8192);

/// At most `MOST` values that hold nothing but their memory.
pub(super) struct Spares<T, const MOST: usize>(RefCell<Kept<T>>);

struct Kept<T> {
    values: Vec<T>,
    /// How much of the shared room is this thread's.
    extra: usize,
}

impl<T: Default, const MOST: usize> Spares<T, MOST> {
    pub(super) const fn new() -> Self {
        Self(RefCell::new(Kept { values: Vec::new(), extra: 0 }))
    }

    /// A spare, or else a new value.
    pub(super) fn take(spares: &'static LocalKey<Self>) -> T {
        let spare = spares.try_with(|spares| spares.0.borrow_mut().values.pop());
        spare.ok().flatten().unwrap_or_default()
    }

    pub(super) fn keep(spares: &'static LocalKey<Self>, value: T) {
        let _ = spares.try_with(|spares| {
            let mut kept = spares.0.borrow_mut();
            let count = kept.values.len();
            if count < FEW + kept.extra || count < MOST && kept.widen() {
                kept.values.push(value);
            }
        });
    }
}

impl<T> Kept<T> {
    fn widen(&mut self) -> bool {
        let granted =
            SHARED_ROOM.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(1)).is_ok();
        self.extra += usize::from(granted);
        granted
    }
}

impl<T> Drop for Kept<T> {
    fn drop(&mut self) {
        SHARED_ROOM.fetch_add(self.extra, Relaxed);
    }
}
