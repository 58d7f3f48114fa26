//! Each thread's own way to the collector, so that threads do not contend with each other.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use tracing::{Dispatch, Span};

use super::record::{CallRecord, OpRecord, Source};
use super::{OPS, control};
use crate::base::{Nanos, lock};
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
    pub(super) calls: Vec<(CallRecord, Span)>,
    pub(super) ops: Vec<(OpRecord, Pair)>,
    /// Each with its thread.
    pub(super) tickets: Vec<(Source, u32, Ticket)>,
    pub(super) dropped: Vec<Dropped>,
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
    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
            && self.ops.is_empty()
            && self.tickets.is_empty()
            && self.dropped.is_empty()
    }
}

/// The batch that a thread fills, and the one that the collector empties.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Batches {
    filling: Mutex<Batch>,
    pub(super) emptying: Mutex<Batch>,
}

static LANES: Mutex<Vec<Arc<Batches>>> = Mutex::new(Vec::new());
/// Calls that the collector has taken and not yet emitted.
static IN_COLLECTOR: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Lane {
    /// A small number for the thread, never reused.
    pub(crate) thread: u32,
    batches: Arc<Batches>,
    next_id: Cell<u64>,
}

thread_local! {
    static LANE: Lane = Lane::new();
}

impl Lane {
    fn new() -> Self {
        static THREADS: AtomicU32 = AtomicU32::new(1);
        let mut lanes = lock(&LANES);
        // The collector frees the lanes of dead threads, but a subscriber may be holding it up.
        let abandoned = lanes.iter().rfind(|lane| Arc::strong_count(lane) == 1).cloned();
        let batches = abandoned.unwrap_or_else(|| {
            let batches = Arc::default();
            lanes.push(Arc::clone(&batches));
            batches
        });
        Self { thread: THREADS.fetch_add(1, Relaxed), batches, next_id: Cell::new(0) }
    }

    /// Uses this thread's lane, or a passing one while the thread is being torn down.
    #[inline]
    pub(crate) fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        if LANE.try_with(|_| ()).is_ok() { LANE.with(work) } else { work(&Self::new()) }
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

    #[inline]
    pub(crate) fn send_call(&self, record: CallRecord, span: Span) {
        self.send(|batch| {
            batch.call_count += u64::from(record.is_call());
            push(&mut batch.calls, (record, span));
        });
    }

    #[inline]
    pub(crate) fn send_op(&self, record: OpRecord, pair: Pair) {
        OPS.spend();
        self.send(|batch| push(&mut batch.ops, (record, pair)));
    }

    #[inline]
    pub(crate) fn send_ticket(&self, source: Source, ticket: Ticket) {
        OPS.spend();
        self.send(|batch| push(&mut batch.tickets, (source, self.thread, ticket)));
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

    #[inline]
    fn send(&self, add: impl FnOnce(&mut Batch)) {
        add(&mut lock(&self.batches.filling));
        control::wake();
    }
}

/// The collector read the next slot last, so it is fetched ahead of the next push.
#[inline(always)]
fn push<T>(records: &mut Vec<T>, record: T) {
    records.push(record);
    os::prefetch(records.as_ptr_range().end, size_of::<T>());
}

/// Swaps every lane's batches, and lists in `taken` the lanes that had something.
pub(super) fn take_all(taken: &mut Vec<Arc<Batches>>) {
    lock(&LANES).retain(|lane| {
        let thread_lives = Arc::strong_count(lane) > 1;
        let mut emptying = lock(&lane.emptying);
        let mut filling = lock(&lane.filling);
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
    lock(&LANES).iter().all(|lane| lock(&lane.filling).is_empty())
}

pub(super) fn note_emitted() {
    IN_COLLECTOR.fetch_sub(1, Relaxed);
}

/// How many calls have returned and not yet been emitted.
pub(crate) fn pending_calls() -> u64 {
    let lanes = lock(&LANES);
    lanes.iter().map(|lane| lock(&lane.filling).call_count).sum::<u64>()
        + IN_COLLECTOR.load(Relaxed)
}
