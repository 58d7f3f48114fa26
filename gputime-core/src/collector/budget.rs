//! Caps on what may be pending. Threads draw on them in batches, so they rarely meet.
//!
//! What a thread has drawn and not spent is its stock, which the collector takes back now and then.
//! A call is paid for only as it returns, so one that never does costs the others nothing.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use super::Lane;
use crate::base::{Apart, settings};

/// The most that a thread sets aside for calls that have yet to return.
const MOST_NEEDED: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Budget(usize);

pub(crate) const CALLS: Budget = Budget(0);
pub(crate) const OPS: Budget = Budget(1);

/// For each budget, what is pending or in stock.
static DRAWN: [Apart<AtomicI64>; 2] = [const { Apart(AtomicI64::new(0)) }; 2];
/// More is drawn than the cap allows, so no stock counts. A thread whose futures all end on other
/// threads would otherwise never use its own up.
static OVERDRAWN: Apart<[AtomicBool; 2]> = Apart([const { AtomicBool::new(false) }; 2]);

/// One thread's stock of each budget.
#[derive(Default)]
pub(super) struct Stocks([Stock; 2]);

/// Two running totals, so that to spend takes no atomic exchange. If a thread spends just as its
/// stock is taken back, it is in debt, and the next look settles that.
#[derive(Default)]
struct Stock {
    granted: AtomicI64,
    /// Only its thread writes this.
    spent: AtomicI64,
}

impl Stock {
    #[inline(always)]
    fn left(&self) -> i64 {
        self.granted.load(Relaxed) - self.spent.load(Relaxed)
    }
}

impl Stocks {
    pub(super) fn take_back(&self) {
        for (stock, drawn) in self.0.iter().zip(&DRAWN).filter(|(stock, _)| stock.left() != 0) {
            let spent = stock.spent.load(Relaxed);
            drawn.fetch_sub(stock.granted.swap(spent, Relaxed) - spent, Relaxed);
        }
    }
}

fn limit() -> i64 {
    settings::max_pending() as i64
}

impl Budget {
    /// Whether this thread may add one more.
    #[inline]
    pub(crate) fn has_room(self) -> bool {
        Lane::with(|lane| self.has_room_after(0, lane)).unwrap_or(false)
    }

    /// Whether a thread may add one more, when `active` others of its own are still to be paid for.
    #[inline(always)]
    pub(crate) fn has_room_after(self, active: usize, lane: &Lane) -> bool {
        let (stock, needed) = (&lane.stocks().0[self.0], (active + 1).min(MOST_NEEDED) as i64);
        stock.left() >= needed && !OVERDRAWN[self.0].load(Relaxed)
            || self.draw(stock, needed, limit())
    }

    /// Pays for one, even if the room that there was for it has gone since.
    #[inline(always)]
    pub(crate) fn spend(self, lane: &Lane) {
        let stock = &lane.stocks().0[self.0];
        stock.spent.store(stock.spent.load(Relaxed) + 1, Relaxed);
        if stock.left() < 0 {
            self.draw(stock, 0, i64::MAX);
        }
    }

    pub(super) fn repay(self, count: usize) {
        let drawn = DRAWN[self.0].fetch_sub(count as i64, Relaxed) - count as i64;
        if drawn <= limit() && OVERDRAWN[self.0].load(Relaxed) {
            OVERDRAWN[self.0].store(false, Relaxed);
        }
    }

    /// Whether threads have begun to draw only what they need.
    pub(super) fn is_tight(self) -> bool {
        DRAWN[self.0].load(Relaxed) > limit() / 2 - 2 * batch()
    }

    /// Batches come only from the first half, so however many threads lie idle on theirs, the
    /// second is there for those that work.
    #[cold]
    fn draw(self, stock: &Stock, needed: i64, most: i64) -> bool {
        let short = needed - stock.left();
        let after = |drawn| {
            let with_batch = drawn + short + batch() - 1;
            if with_batch <= limit() / 2 { with_batch } else { drawn + short }
        };
        let draw = |drawn| Some(after(drawn)).filter(|after| *after <= most);
        let Ok(before) = DRAWN[self.0].fetch_update(Relaxed, Relaxed, draw) else {
            return false;
        };
        let drawn = after(before);
        stock.granted.fetch_add(drawn - before, Relaxed);
        if drawn > limit() {
            OVERDRAWN[self.0].store(true, Relaxed);
        }
        true
    }
}

fn batch() -> i64 {
    (limit() / 1024).clamp(1, 32)
}
