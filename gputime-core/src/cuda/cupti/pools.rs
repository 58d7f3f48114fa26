//! Switches the callbacks of the calls to memory pools.
//!
//! Left on, they add a quarter to what CUPTI costs a real model. So where they are many, and memory is not
//! followed, they are on for only some of the time.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64};

use crossbeam_utils::CachePadded;

#[derive(Default)]
pub(super) struct Pools {
    /// How many calls each that is seen stands for, besides itself.
    others: AtomicI64,
    seen: CachePadded<AtomicU64>,
}

impl Pools {
    /// Counts a call, and returns how many it stands for.
    pub(super) fn count(&self) -> i64 {
        self.seen.fetch_add(1, Relaxed);
        1 + self.others.load(Relaxed)
    }

    pub(super) fn seen(&self) -> u64 {
        self.seen.load(Relaxed)
    }

    pub(super) fn set_weight(&self, weight: u32) {
        self.others.store(i64::from(weight.max(1) - 1), SeqCst);
    }
}
