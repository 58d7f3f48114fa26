//! Allocations that a thread keeps, so that its next call need not make them.

use std::cell::RefCell;
use std::thread::LocalKey;

/// At most `MOST` values that hold nothing but their memory.
pub(super) struct Spares<T, const MOST: usize>(RefCell<Vec<T>>);

impl<T: Default, const MOST: usize> Spares<T, MOST> {
    pub(super) const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    /// A spare, or else a new value.
    pub(super) fn take(spares: &'static LocalKey<Self>) -> T {
        spares.try_with(|spares| spares.0.borrow_mut().pop()).ok().flatten().unwrap_or_default()
    }

    pub(super) fn keep(spares: &'static LocalKey<Self>, value: T) {
        let _ = spares.try_with(|spares| {
            let mut spares = spares.0.borrow_mut();
            if spares.len() < MOST {
                spares.push(value);
            }
        });
    }
}
