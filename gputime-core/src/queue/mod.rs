//! The way from the callers' threads to the collector.
//!
//! Each thread writes its records into a [`Lane`] of its own, so threads never wait for each other.
//! A [`Budget`] bounds what is pending in all of them, and [`Signals`] wake the collector and wait
//! for it.

mod batch;
mod budget;
mod doors;
mod held;
mod lane;
mod record;
mod signals;
mod skipped;
mod span_room;
mod subscriber;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;

pub(crate) use self::batch::{Batch, Dropped, Run};
pub(crate) use self::budget::Budget;
pub(crate) use self::doors::{DoorKey, Doors, Hall};
pub(crate) use self::held::HeldSpan;
pub(crate) use self::lane::{Batches, Lane};
pub(crate) use self::record::{CallRecord, Host, Owner, Source, Tally};
pub(crate) use self::signals::Signals;
pub(crate) use self::skipped::{Skipped, SkippedSums};
pub(crate) use self::subscriber::SubscriberId;
use crate::base::lock;

/// The bytes of room that any lane may keep unused.
const OWN_SLACK: usize = 8 << 10;

#[derive(Default)]
pub(crate) struct Queue {
    /// For calls and handles.
    pub(crate) calls: Budget,
    pub(crate) ops: Budget,
    pub(crate) signals: Signals,
    lanes: Mutex<Vec<Arc<Batches>>>,
    /// Calls that the collector has taken and not yet emitted.
    in_collector: CachePadded<AtomicU64>,
    /// How many threads have had a lane, and how many ids the lanes have drawn.
    threads: AtomicU32,
    ids: AtomicU64,
    span_rooms: span_room::Doubled,
}

impl Queue {
    /// Swaps every lane's batches, and hands `taken` the lanes that had something.
    pub(crate) fn take_all(&self, mut taken: impl FnMut(Arc<Batches>)) {
        lock(&self.lanes).retain(|lane| {
            let thread_lives = Arc::strong_count(lane) > 1;
            let mut emptying = lock(&lane.emptying);
            let mut filling = lock(&lane.filling);
            if !filling.is_empty() {
                std::mem::swap(&mut *filling, &mut *emptying);
                lane.being_emptied.store(emptying.calls.len(), Relaxed);
                drop(filling);
                self.in_collector.fetch_add(std::mem::take(&mut emptying.call_count), Relaxed);
                taken(Arc::clone(lane));
            }
            if !thread_lives {
                self.take_stock_back(lane);
            }
            thread_lives
        });
    }

    /// Shrinks lanes that have far more room than they use, until such room comes to `slack` bytes.
    /// Call it between passes.
    pub(crate) fn trim(&self, mut slack: usize) {
        for lane in lock(&self.lanes).iter() {
            let mut emptying = lock(&lane.emptying);
            let (used, room) = lock(&lane.filling).bytes();
            let room = room + emptying.bytes().1;
            if room <= 8 * used + OWN_SLACK {
                continue;
            } else if room <= slack {
                slack -= room;
                continue;
            }
            // To free memory is slow, so it is never done under the lock that the thread takes.
            emptying.shrink();
            let mut filling = lock(&lane.filling);
            if filling.is_empty() {
                std::mem::swap(&mut *filling, &mut *emptying);
                drop(filling);
                emptying.shrink();
            }
        }
    }

    pub(crate) fn take_stocks_back(&self) {
        lock(&self.lanes).iter().for_each(|lane| self.take_stock_back(lane));
    }

    fn take_stock_back(&self, lane: &Batches) {
        self.calls.take_back(&lane.stocks.calls);
        self.ops.take_back(&lane.stocks.ops);
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.lanes).iter().all(|lane| lock(&lane.filling).is_empty())
    }

    /// The first of so many ids that nothing else has, none of them zero.
    pub(crate) fn draw_ids(&self, count: u64) -> u64 {
        self.ids.fetch_add(count, Relaxed) + 1
    }

    pub(crate) fn note_emitted(&self) {
        self.in_collector.fetch_sub(1, Relaxed);
    }

    /// How many calls have returned and not yet been emitted.
    pub(crate) fn pending_calls(&self) -> u64 {
        let lanes = lock(&self.lanes);
        lanes.iter().map(|lane| lock(&lane.filling).call_count).sum::<u64>()
            + self.in_collector.load(Relaxed)
    }
}
