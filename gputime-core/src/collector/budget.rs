//! Caps on what may be pending. Threads draw on them in batches, so they rarely meet.

use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::thread::LocalKey;

use crate::base::{Apart, settings};

pub(crate) struct Budget {
    drawn: &'static AtomicIsize,
    in_hand: LocalKey<InHand>,
}

struct InHand {
    count: Cell<isize>,
    drawn: &'static AtomicIsize,
}

impl Drop for InHand {
    fn drop(&mut self) {
        self.drawn.fetch_sub(self.count.get(), Relaxed);
    }
}

macro_rules! budget {
    () => {{
        static DRAWN: Apart<AtomicIsize> = Apart(AtomicIsize::new(0));
        thread_local! {
            static IN_HAND: InHand = const { InHand { count: Cell::new(0), drawn: &DRAWN.0 } };
        }
        Budget { drawn: &DRAWN.0, in_hand: IN_HAND }
    }};
}

pub(crate) const CALLS: Budget = budget!();
pub(crate) const OPS: Budget = budget!();

impl Budget {
    /// Whether this thread may add one more.
    #[inline]
    pub(crate) fn has_room(&'static self) -> bool {
        let has_room = |in_hand: &InHand| in_hand.count.get() > 0 || self.draw(in_hand);
        self.in_hand.try_with(has_room).unwrap_or(false)
    }

    #[inline]
    pub(crate) fn spend(&'static self) {
        if self.in_hand.try_with(|in_hand| in_hand.count.set(in_hand.count.get() - 1)).is_err() {
            self.drawn.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn repay(&self, count: usize) {
        self.drawn.fetch_sub(count as isize, Relaxed);
    }

    #[cold]
    fn draw(&self, in_hand: &InHand) -> bool {
        let limit = settings::max_pending() as isize;
        let batch = (limit / 1024).clamp(1, 32) - in_hand.count.get();
        let draw = |drawn| (drawn + batch <= limit).then_some(drawn + batch);
        let granted = self.drawn.fetch_update(Relaxed, Relaxed, draw).is_ok();
        if granted {
            in_hand.count.set(in_hand.count.get() + batch);
        }
        granted
    }
}
