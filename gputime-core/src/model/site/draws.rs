//! Decides which of a function's outermost calls are timed, and how many calls each stands for.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use crate::base::{Nanos, lock};

pub(crate) struct Draws {
    calls: AtomicU64,
    /// The length of the run under way, where a budget chooses that.
    run: AtomicU32,
    /// How many calls between windows no timed call stands for yet.
    owed: AtomicU64,
    share: Mutex<Share>,
    /// Its last call outlasted a window, so it is its callees that are drawn.
    pub(crate) is_long: AtomicBool,
}

/// How the calls of one window divide what is owed.
struct Share {
    window: u32,
    each: u64,
    /// What they have left unpaid, and when that window opened.
    unpaid: u64,
    opened: Nanos,
}

impl Draws {
    pub(super) const fn new() -> Self {
        Self {
            calls: AtomicU64::new(0),
            run: AtomicU32::new(1),
            owed: AtomicU64::new(0),
            share: Mutex::new(Share { window: 0, each: 0, unpaid: 0, opened: 0 }),
            is_long: AtomicBool::new(false),
        }
    }

    /// How many calls this one stands for, or `None` to leave it out of the sample.
    ///
    /// One call is drawn at random from each run of `one_in`. Unlike a coin for each call, that
    /// keeps the estimated count within `one_in` of the truth; unlike a fixed stride, it cannot
    /// fall in step with the program. The cold first call is always timed, and stands for itself.
    pub(crate) fn one_in(&self, one_in: u32) -> Option<u32> {
        self.calls.fetch_add(1, Relaxed).checked_sub(1).map_or(Some(1), |call| draw(call, one_in))
    }

    /// As [`Self::one_in`], for a rate that changes among the powers of two.
    ///
    /// A run keeps its length, and begins at a multiple of it. So no run is cut short, and a function
    /// that is seldom called has short ones.
    pub(crate) fn at_most_one_in(&self, most: u32) -> Option<u32> {
        let (call, mut run) = (self.calls.fetch_add(1, Relaxed), self.run.load(Relaxed));
        if call.is_multiple_of(run.into()) {
            run = if call == 0 { 1 } else { most.min(1 << call.trailing_zeros().min(31)) };
            self.run.store(run, Relaxed);
        }
        draw(call, run)
    }

    pub(crate) fn between_windows(&self) {
        self.owed.fetch_add(1, Relaxed);
    }

    /// The weight of a call in the `slot` with which a window begins.
    ///
    /// A window slows the program, and so has fewer calls than its length would suggest. Weights go
    /// by the count of calls that were left out, and what one window leaves unpaid passes to the next.
    pub(crate) fn in_window(&self, window: u32, opened: Nanos, slot: Nanos) -> u32 {
        let mut share = lock(&self.share);
        if share.window != window {
            let new = self.owed.swap(0, Relaxed) as f64;
            let gap = (opened - share.opened - slot).max(slot);
            let expected = (new * slot as f64 / gap as f64).max(1.0);
            let unpaid = share.unpaid + new as u64;
            *share =
                Share { window, each: (unpaid as f64 / expected).ceil() as u64, unpaid, opened };
        }
        let others = share.each.min(share.unpaid).min((u32::MAX - 1).into());
        share.unpaid -= others;
        others as u32 + 1
    }

    /// For a call that stands for itself: the gap that the next window stands for begins after it.
    pub(crate) fn beside_window(&self, now: Nanos, slot: Nanos) {
        if self.owed.load(Relaxed) == 0 {
            lock(&self.share).opened = now - slot;
        }
    }
}

fn draw(call: u64, one_in: u32) -> Option<u32> {
    static SEED: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
    let (run, position) = (call / u64::from(one_in), call % u64::from(one_in));
    let drawn = fastrand::Rng::with_seed(SEED.wrapping_add(run)).fork().u32(..one_in);
    (position == u64::from(drawn)).then_some(one_in)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn weights_keep_up_with_the_calls_however_the_rate_changes(
            spells in prop::collection::vec((0..7u32, 1..300i64), 1..20),
        ) {
            let (draws, mut missing) = (Draws::new(), 0);
            for (power, calls) in spells {
                for _ in 0..calls {
                    missing += 1 - i64::from(draws.at_most_one_in(1 << power).unwrap_or(0));
                    prop_assert!(missing.abs() < 64, "{missing}");
                }
            }
        }

        #[test]
        fn windows_that_slow_the_calls_still_stand_for_them_all(
            gaps in prop::collection::vec(20..60i64, 30),
            in_slot in 60..100u64,
        ) {
            // A call a nanosecond in the gaps, and fewer in the windows.
            let (draws, slot) = (Draws::new(), 100);
            let (mut now, mut calls, mut weights) = (slot, 0, 0);
            for (window, gap) in (1..).zip(gaps) {
                (0..gap * slot).for_each(|_| draws.between_windows());
                now += gap * slot;
                calls += (gap * slot) as u64 + in_slot;
                weights += (0..in_slot).map(|_| u64::from(draws.in_window(window, now, slot))).sum::<u64>();
                now += slot;
                prop_assert!(weights <= calls && calls - weights < 4200, "{weights} of {calls}");
            }
        }
    }
}
