//! What a thread hands to the collector at a time.

use tracing::{Dispatch, Span};

use super::record::{CallRecord, OpRecord, Source};
use super::skipped::SkippedSums;
use super::subscriber::SubscriberId;
use crate::base::Nanos;
use crate::driver::os;
use crate::engine::cupti::Ticket;
use crate::engine::events::Pair;
use crate::site::Path;

/// The fewest records that a list has room for.
const FEW: usize = 4;

/// Records on their way. The collector swaps a full batch for an empty one, so in a steady state
/// nothing is allocated, and the lock is held for a few instructions.
#[derive(Default)]
pub(super) struct Batch {
    /// Each with the span that it holds open.
    pub(super) calls: Vec<(CallRecord, Span)>,
    /// How many of them the collector has taken.
    taken: usize,
    pub(super) ops: Vec<(OpRecord, Pair)>,
    /// Each with its thread.
    pub(super) tickets: Vec<(Source, u32, Ticket)>,
    pub(super) dropped: Vec<Dropped>,
    pub(super) skipped: SkippedSums,
    /// How many of `calls` are calls and not handles.
    pub(super) call_count: u64,
}

pub(super) struct Dropped {
    /// `None` for driver calls outside any timed function.
    pub(super) path: Option<&'static Path>,
    pub(super) recursive: bool,
    pub(super) subscriber: SubscriberId,
    pub(super) dispatch: Dispatch,
    pub(super) calls: u64,
    pub(super) last: Nanos,
}

impl Batch {
    /// Offers the calls to `take`, oldest first, until it turns one down.
    #[inline]
    pub(super) fn take_calls(&mut self, mut take: impl FnMut(&CallRecord, &mut Span) -> bool) {
        while let [(call, span), rest @ ..] = &mut self.calls[self.taken..] {
            prefetch_ahead(rest);
            if !take(call, span) {
                return;
            }
            self.taken += 1;
        }
        self.calls.clear();
        self.taken = 0;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
            && self.ops.is_empty()
            && self.tickets.is_empty()
            && self.dropped.is_empty()
            && self.skipped.is_empty()
    }

    /// The bytes that its lists use, and those that they have room for.
    pub(super) fn bytes(&self) -> (usize, usize) {
        fn of<T>(items: &Vec<T>) -> (usize, usize) {
            (items.len() * size_of::<T>(), items.capacity() * size_of::<T>())
        }
        let lists = [of(&self.calls), of(&self.ops), of(&self.tickets), of(&self.dropped)];
        lists.iter().fold((0, 0), |sum, list| (sum.0 + list.0, sum.1 + list.1))
    }

    pub(super) fn shrink(&mut self) {
        os::shrink(&mut self.calls, FEW);
        os::shrink(&mut self.ops, FEW);
        os::shrink(&mut self.tickets, FEW);
        os::shrink(&mut self.dropped, FEW);
    }
}

/// Builds a record in its place, as `push_with` does.
#[inline(always)]
pub(super) fn push<T>(records: &mut Vec<T>, record: impl FnOnce() -> Option<T>) {
    if records.len() == records.capacity() {
        grow(records);
    }
    // Always true. It lets the compiler drop the growing from `push`.
    if records.len() < records.capacity()
        && let Some(record) = record()
    {
        records.push(record);
    }
    // The collector read the next slot last, so it is fetched ahead of the next push.
    os::prefetch(records.as_ptr_range().end, size_of::<T>());
}

/// If the allocator moved the list, it would keep the old pages for this thread. After long
/// backlogs on 32 threads, that was over 300 MiB.
#[cold]
fn grow<T>(records: &mut Vec<T>) {
    let mut old = std::mem::replace(records, Vec::with_capacity(FEW.max(2 * records.len())));
    records.append(&mut old);
    os::shrink(&mut old, FEW);
}

/// Fetches a record that the collector will soon come to in `rest`.
#[inline(always)]
pub(super) fn prefetch_ahead<T>(rest: &[T]) {
    const DISTANCE: usize = 4;
    rest.get(DISTANCE).into_iter().for_each(|record| os::prefetch(record, size_of::<T>()));
}
