//! Each thread's own way to the collector, so that threads do not contend with each other.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use tracing::{Dispatch, Span};

use super::record::{CallRecord, OpRecord, Source, take_span};
use super::skipped::{Skipped, SkippedSums};
use super::subscriber::SubscriberId;
use super::{OPS, control};
use crate::base::brief_lock::BriefLock;
use crate::base::{Apart, Nanos, lock, push_with};
use crate::driver::os;
use crate::engine::cupti::Ticket;
use crate::engine::events::Pair;
use crate::site::Path;

const ID_BATCH: u64 = 1024;

/// Records on their way. The collector swaps a full batch for an empty one, so in a steady state
/// nothing is allocated, and the lock is held for a few instructions.
#[derive(Default)]
pub(super) struct Batch {
    /// Each with the span that it holds open.
    calls: Vec<(CallRecord, Span)>,
    /// How many of them the collector has taken.
    taken: usize,
    pub(super) ops: Vec<(OpRecord, Pair)>,
    /// Each with its thread.
    pub(super) tickets: Vec<(Source, u32, Ticket)>,
    pub(super) dropped: Vec<Dropped>,
    pub(super) skipped: SkippedSums,
    /// How many of `calls` are calls and not handles.
    call_count: u64,
}

pub(super) struct Dropped {
    /// `None` for driver calls outside any timed function.
    pub(super) path: Option<&'static Path>,
    pub(super) recursive: bool,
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
}

/// The batch that a thread fills, and the one that the collector empties.
#[derive(Default)]
pub(super) struct Batches {
    filling: Apart<BriefLock<Batch>>,
    pub(super) emptying: Mutex<Batch>,
}

static LANES: Mutex<Vec<Arc<Batches>>> = Mutex::new(Vec::new());
/// Calls that the collector has taken and not yet emitted.
static IN_COLLECTOR: Apart<AtomicU64> = Apart(AtomicU64::new(0));

pub(crate) struct Lane {
    /// A small number for the thread, never reused.
    pub(crate) thread: u32,
    batches: Arc<Batches>,
    next_id: Cell<u64>,
}

thread_local! {
    static LANE: Rc<Lane> = Lane::new();
}

impl Lane {
    #[cold]
    fn new() -> Rc<Self> {
        static THREADS: AtomicU32 = AtomicU32::new(1);
        let mut lanes = lock(&LANES);
        // The collector frees the lanes of dead threads, but a subscriber may be holding it up.
        let abandoned = lanes.iter().rfind(|lane| Arc::strong_count(lane) == 1).cloned();
        let batches = abandoned.unwrap_or_else(|| {
            let batches = Arc::default();
            lanes.push(Arc::clone(&batches));
            batches
        });
        Rc::new(Self { thread: THREADS.fetch_add(1, Relaxed), batches, next_id: Cell::new(0) })
    }

    /// This thread's lane, or a passing one while the thread is being torn down.
    #[inline(always)]
    pub(crate) fn current() -> Rc<Self> {
        LANE.try_with(Rc::clone).unwrap_or_else(|_| Self::new())
    }

    #[inline]
    pub(crate) fn new_id(&self) -> u64 {
        static IDS: AtomicU64 = AtomicU64::new(0);
        if self.next_id.get().is_multiple_of(ID_BATCH) {
            self.next_id.set(IDS.fetch_add(ID_BATCH, Relaxed));
        }
        self.next_id.set(self.next_id.get() + 1);
        self.next_id.get()
    }

    /// Takes `span` over.
    #[inline(always)]
    pub(crate) fn send_call(&self, record: &CallRecord, span: &mut Span) {
        self.send(
            #[inline(always)]
            |batch| {
                batch.call_count += u64::from(record.is_call());
                push_with(
                    &mut batch.calls,
                    #[inline(always)]
                    || Some((record.clone(), take_span(span))),
                );
                prefetch_next(&batch.calls);
            },
        );
    }

    #[inline(always)]
    pub(crate) fn send_op(&self, op: impl FnOnce() -> Option<(OpRecord, Pair)>) {
        OPS.spend();
        self.send(
            #[inline(always)]
            |batch| {
                push_with(&mut batch.ops, op);
                prefetch_next(&batch.ops);
            },
        );
    }

    #[inline(always)]
    pub(crate) fn send_ticket(&self, source: Source, ticket: Ticket) {
        OPS.spend();
        self.send(
            #[inline(always)]
            |batch| {
                batch.tickets.push((source, self.thread, ticket));
                prefetch_next(&batch.tickets);
            },
        );
    }

    pub(crate) fn send_dropped(
        &self,
        path: Option<&'static Path>,
        recursive: bool,
        dispatch: &Dispatch,
    ) {
        let last = os::now();
        let address = |path: Option<&Path>| path.map(std::ptr::from_ref);
        let is_same = |known: &&mut Dropped| {
            address(known.path) == address(path) && known.recursive == recursive
        };
        self.send(|batch| match batch.dropped.iter_mut().find(is_same) {
            Some(known) => (known.calls, known.last) = (known.calls + 1, last),
            None => batch.dropped.push(Dropped {
                path,
                recursive,
                dispatch: dispatch.clone(),
                calls: 1,
                last,
            }),
        });
    }

    pub(crate) fn send_skipped(&self, call: &Skipped, dispatch: &Dispatch) {
        let subscriber = SubscriberId::of(dispatch);
        self.send(|batch| batch.skipped.add(call, subscriber, dispatch));
    }

    #[inline(always)]
    fn send(&self, add: impl FnOnce(&mut Batch)) {
        add(&mut self.batches.filling.lock());
        control::wake();
    }
}

/// The collector read the next slot last, so it is fetched ahead of the next push.
#[inline(always)]
fn prefetch_next<T>(records: &[T]) {
    os::prefetch(records.as_ptr_range().end, size_of::<T>());
}

/// Fetches a record that the collector will soon come to in `rest`.
#[inline(always)]
pub(super) fn prefetch_ahead<T>(rest: &[T]) {
    const DISTANCE: usize = 4;
    rest.get(DISTANCE).into_iter().for_each(|record| os::prefetch(record, size_of::<T>()));
}

/// Swaps every lane's batches, and lists in `taken` the lanes that had something.
pub(super) fn take_all(taken: &mut Vec<Arc<Batches>>) {
    lock(&LANES).retain(|lane| {
        let thread_lives = Arc::strong_count(lane) > 1;
        let mut emptying = lock(&lane.emptying);
        let mut filling = lane.filling.lock();
        if !filling.is_empty() {
            std::mem::swap(&mut *filling, &mut *emptying);
            drop(filling);
            IN_COLLECTOR.fetch_add(std::mem::take(&mut emptying.call_count), Relaxed);
            taken.push(Arc::clone(lane));
        }
        thread_lives
    });
}

pub(super) fn all_empty() -> bool {
    lock(&LANES).iter().all(|lane| lane.filling.lock().is_empty())
}

pub(super) fn note_emitted() {
    // Only the collector writes it.
    IN_COLLECTOR.store(IN_COLLECTOR.load(Relaxed) - 1, Relaxed);
}

/// How many calls have returned and not yet been emitted.
pub(crate) fn pending_calls() -> u64 {
    let lanes = lock(&LANES);
    lanes.iter().map(|lane| lane.filling.lock().call_count).sum::<u64>()
        + IN_COLLECTOR.load(Relaxed)
}
