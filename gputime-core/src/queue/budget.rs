//! A cap on what may be pending. Threads draw on it in portions, so they rarely meet.
//!
//! What a thread has drawn and not spent is its stock, which the collector takes back now and then.
//! A call is paid for only as it returns, so one that never does costs the others nothing.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

const DEFAULT_LIMIT: i64 = 80_000;
/// The most that a thread sets aside for calls that have yet to return.
const MOST_NEEDED: usize = 64;

pub(crate) struct Budget {
    limit: AtomicI64,
    /// What is pending or in stock.
    drawn: CachePadded<AtomicI64>,
    /// More is drawn than the limit allows, so no stock counts. A thread whose futures all end on
    /// other threads would otherwise never use its own up.
    is_overdrawn: AtomicBool,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            limit: DEFAULT_LIMIT.into(),
            drawn: CachePadded::default(),
            is_overdrawn: false.into(),
        }
    }
}

/// Two running totals, so that to spend takes no atomic exchange. If a thread spends just as its
/// stock is taken back, it is in debt, and the next look settles that.
#[derive(Default)]
pub(super) struct Stock {
    granted: AtomicI64,
    /// Only its thread writes this.
    spent: AtomicI64,
}

impl Stock {
    fn left(&self) -> i64 {
        self.granted.load(Relaxed) - self.spent.load(Relaxed)
    }
}

impl Budget {
    pub(crate) fn limit(&self) -> i64 {
        self.limit.load(Relaxed)
    }

    pub(crate) fn set_limit(&self, limit: u32) {
        self.limit.store(limit.into(), Relaxed);
    }

    /// Whether a thread may add one more, when `active` others of its own are still to be paid for.
    pub(super) fn has_room(&self, stock: &Stock, active: usize) -> bool {
        let needed = (active + 1).min(MOST_NEEDED) as i64;
        stock.left() >= needed && !self.is_overdrawn.load(Relaxed)
            || self.draw(stock, needed, self.limit())
    }

    /// Pays for one, even if the room that there was for it has gone since.
    pub(super) fn spend(&self, stock: &Stock) {
        stock.spent.store(stock.spent.load(Relaxed) + 1, Relaxed);
        if stock.left() < 0 {
            self.draw(stock, 0, i64::MAX);
        }
    }

    pub(super) fn take_back(&self, stock: &Stock) {
        if stock.left() != 0 {
            let spent = stock.spent.load(Relaxed);
            self.drawn.fetch_sub(stock.granted.swap(spent, Relaxed) - spent, Relaxed);
        }
    }

    /// So many are no longer pending.
    pub(crate) fn repay(&self, count: usize) {
        let drawn = self.drawn.fetch_sub(count as i64, Relaxed) - count as i64;
        if drawn <= self.limit() && self.is_overdrawn.load(Relaxed) {
            self.is_overdrawn.store(false, Relaxed);
        }
    }

    /// Whether threads have begun to draw only what they need.
    pub(crate) fn is_tight(&self) -> bool {
        self.drawn.load(Relaxed) > self.limit() / 2 - 2 * self.portion()
    }

    /// Portions come only from the first half, so however many threads lie idle on theirs, the
    /// second is there for those that work.
    #[cold]
    fn draw(&self, stock: &Stock, needed: i64, most: i64) -> bool {
        let short = needed - stock.left();
        let after = |drawn| {
            let with_portion = drawn + short + self.portion() - 1;
            if with_portion <= self.limit() / 2 { with_portion } else { drawn + short }
        };
        let draw = |drawn| Some(after(drawn)).filter(|after| *after <= most);
        let Ok(before) = self.drawn.fetch_update(Relaxed, Relaxed, draw) else {
            return false;
        };
        let drawn = after(before);
        stock.granted.fetch_add(drawn - before, Relaxed);
        if drawn > self.limit() {
            self.is_overdrawn.store(true, Relaxed);
        }
        true
    }

    fn portion(&self) -> i64 {
        (self.limit() / 1024).clamp(1, 32)
    }
}
