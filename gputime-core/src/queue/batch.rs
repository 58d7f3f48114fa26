//! What a thread hands to the collector at a time.

use tracing::Dispatch;

use super::held::HeldSpan;
use super::record::{CallRecord, Owner, Source};
use super::skipped::SkippedSums;
use super::subscriber::SubscriberId;
use crate::base::Nanos;
use crate::engine::{Pending, Stub};
use crate::model::site::Path;
use crate::model::span_fields::SpanFields;
use crate::sys;

/// The fewest records that a list has room for.
const FEW: usize = 4;

/// Records on their way. The collector swaps a full batch for an empty one, so in a steady state
/// nothing is allocated, and the lock is held for a few instructions.
#[derive(Default)]
pub(crate) struct Batch {
    /// Each with the span that it holds open.
    pub(crate) calls: Vec<(CallRecord, HeldSpan)>,
    /// Of those of the calls that have any, by id.
    pub(crate) fields: Vec<(u64, SpanFields)>,
    /// Each with the thread that enqueued it. A lane may have had several.
    pub(crate) ops: Vec<(Source, u32, Pending)>,
    /// More operations. A call often makes many in a row, so it is named once for each such run.
    pub(crate) stubs: Vec<Stub>,
    pub(crate) runs: Vec<Run>,
    pub(crate) dropped: Vec<Dropped>,
    pub(crate) skipped: SkippedSums,
    /// How many of `calls` are calls and not handles.
    pub(super) call_count: u64,
}

/// Whose the next so many stubs are.
pub(crate) struct Run {
    pub(crate) owner: Owner,
    pub(crate) thread: u32,
    pub(crate) length: usize,
}

/// Calls by one path that found too many pending, or were too long to be timed.
pub(crate) struct Dropped {
    /// `None` for driver calls outside any timed function.
    pub(crate) path: Option<&'static Path>,
    pub(crate) recursive: bool,
    pub(crate) is_long: bool,
    pub(super) subscriber: SubscriberId,
    pub(crate) dispatch: Dispatch,
    pub(crate) calls: u64,
    pub(crate) last: Nanos,
}

impl Batch {
    #[inline(always)]
    pub(super) fn add_stub(&mut self, owner: &Owner, thread: u32, stub: Stub) {
        match self.runs.last_mut() {
            Some(run) if (run.owner.node, run.thread) == (owner.node, thread) => run.length += 1,
            _ => self.begin_run(owner, thread),
        }
        ready(&mut self.stubs).push(stub);
    }

    #[cold]
    fn begin_run(&mut self, owner: &Owner, thread: u32) {
        ready(&mut self.runs).push(Run { owner: owner.clone(), thread, length: 1 });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
            && self.ops.is_empty()
            && self.stubs.is_empty()
            && self.dropped.is_empty()
            && self.skipped.is_empty()
    }

    /// The bytes that its lists use, and those that they have room for.
    pub(super) fn bytes(&self) -> (usize, usize) {
        fn of<T>(items: &Vec<T>) -> (usize, usize) {
            (items.len() * size_of::<T>(), items.capacity() * size_of::<T>())
        }
        let lists = [
            of(&self.calls),
            of(&self.fields),
            of(&self.ops),
            of(&self.stubs),
            of(&self.runs),
            of(&self.dropped),
        ];
        lists.iter().fold((0, 0), |sum, list| (sum.0 + list.0, sum.1 + list.1))
    }

    pub(super) fn shrink(&mut self) {
        sys::shrink(&mut self.calls, FEW);
        sys::shrink(&mut self.fields, FEW);
        sys::shrink(&mut self.ops, FEW);
        sys::shrink(&mut self.stubs, FEW);
        sys::shrink(&mut self.runs, FEW);
        sys::shrink(&mut self.dropped, FEW);
    }
}

/// The list, with room for one more record. The collector read the slot after that last, so it is
/// fetched for the next time.
#[inline(always)]
pub(super) fn ready<T>(records: &mut Vec<T>) -> &mut Vec<T> {
    if records.len() == records.capacity() {
        grow(records);
    }
    sys::prefetch(records.as_ptr_range().end.wrapping_add(1), size_of::<T>());
    records
}

/// If the allocator moved the list, it would keep the old pages for this thread. After long
/// backlogs on 32 threads, that was over 300 MiB.
#[cold]
fn grow<T>(records: &mut Vec<T>) {
    let mut old = std::mem::replace(records, Vec::with_capacity(FEW.max(2 * records.len())));
    records.append(&mut old);
    sys::shrink(&mut old, FEW);
}
