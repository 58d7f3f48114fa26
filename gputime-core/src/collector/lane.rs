//! Each thread's own way to the collector, so that threads do not contend with each other.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use tracing::{Dispatch, Span};

use super::batch::{Batch, Dropped, push};
use super::budget::Stocks;
use super::record::{CallRecord, OpRecord, Source, take_span};
use super::skipped::Skipped;
use super::spans::SpanRoom;
use super::subscriber::SubscriberId;
use super::{CALLS, OPS, control};
use crate::base::brief_lock::BriefLock;
use crate::base::{Apart, lock, warn_once};
use crate::driver::os;
use crate::engine::cupti::Ticket;
use crate::engine::events::Pair;
use crate::site::Path;

const ID_BATCH: u64 = 1024;
/// How many calls a thread sends between two looks at its backlog.
const BACKLOG_STRIDE: usize = 32;
/// The bytes of room that any lane may keep unused.
const OWN_SLACK: usize = 8 << 10;

/// The batch that a thread fills, and the one that the collector empties.
#[derive(Default)]
pub(super) struct Batches {
    filling: Apart<BriefLock<Batch>>,
    pub(super) emptying: Mutex<Batch>,
    stocks: Apart<Stocks>,
    /// How many calls were in `emptying` when the collector took it, until it is through.
    pub(super) being_emptied: AtomicUsize,
    /// Each of the lane's calls that waits in the collector for its work has a clone.
    pub(super) waiting: Arc<()>,
}

static LANES: Mutex<Vec<Arc<Batches>>> = Mutex::new(Vec::new());
/// Calls that the collector has taken and not yet emitted.
static IN_COLLECTOR: Apart<AtomicU64> = Apart(AtomicU64::new(0));

pub(crate) struct Lane {
    /// A small number for the thread, never reused.
    pub(crate) thread: u32,
    batches: Arc<Batches>,
    next_id: Cell<u64>,
    span_room: SpanRoom,
    /// At the last look, the backlog did not fit in `span_room`.
    is_overfull: Cell<bool>,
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
        Rc::new(Self {
            thread: THREADS.fetch_add(1, Relaxed),
            batches,
            next_id: Cell::new(0),
            span_room: SpanRoom::default(),
            is_overfull: Cell::new(false),
        })
    }

    /// `None` while the thread is being torn down.
    #[inline(always)]
    pub(super) fn with<T>(work: impl FnOnce(&Self) -> T) -> Option<T> {
        LANE.try_with(|lane| work(lane)).ok()
    }

    #[inline(always)]
    pub(super) fn stocks(&self) -> &Stocks {
        &self.batches.stocks
    }

    /// Whether one more call may hold its span open until its work ends.
    #[inline(always)]
    pub(crate) fn has_room_for_span(&self) -> bool {
        !self.is_overfull.get() || self.has_room_by_now()
    }

    #[cold]
    fn has_room_by_now(&self) -> bool {
        self.look_at_backlog(self.batches.filling.lock().calls.len());
        if self.is_overfull.get() {
            warn_once!(
                "several threads have long backlogs, so some calls close their spans as they \
                 return: their figures are whole, but their events are in no span"
            );
        }
        !self.is_overfull.get()
    }

    #[cold]
    fn look_at_backlog(&self, filled: usize) {
        let Batches { being_emptied, waiting, .. } = &*self.batches;
        let backlog = filled + being_emptied.load(Relaxed) + Arc::strong_count(waiting) - 1;
        self.is_overfull.set(!self.span_room.holds(backlog));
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
        // A handle is paid for as it is made.
        if record.is_call() {
            CALLS.spend(self);
        }
        self.send(
            #[inline(always)]
            |batch| {
                if batch.calls.len().is_multiple_of(BACKLOG_STRIDE) {
                    self.look_at_backlog(batch.calls.len());
                }
                batch.call_count += u64::from(record.is_call());
                push(
                    &mut batch.calls,
                    #[inline(always)]
                    || Some((record.clone(), take_span(span))),
                );
            },
        );
    }

    #[inline(always)]
    pub(crate) fn send_op(&self, op: impl FnOnce() -> Option<(OpRecord, Pair)>) {
        OPS.spend(self);
        self.send(
            #[inline(always)]
            |batch| {
                push(&mut batch.ops, op);
            },
        );
    }

    #[inline(always)]
    pub(crate) fn send_ticket(&self, source: Source, ticket: Ticket) {
        OPS.spend(self);
        self.send(
            #[inline(always)]
            |batch| {
                push(&mut batch.tickets, || Some((source, self.thread, ticket)));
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
        let subscriber = SubscriberId::of(dispatch);
        let is_same = |known: &&mut Dropped| {
            address(known.path) == address(path)
                && (known.recursive, known.subscriber) == (recursive, subscriber)
        };
        self.send(|batch| match batch.dropped.iter_mut().find(is_same) {
            Some(known) => (known.calls, known.last) = (known.calls + 1, last),
            None => batch.dropped.push(Dropped {
                path,
                recursive,
                subscriber,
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

/// Swaps every lane's batches, and lists in `taken` the lanes that had something.
pub(super) fn take_all(taken: &mut Vec<Arc<Batches>>) {
    lock(&LANES).retain(|lane| {
        let thread_lives = Arc::strong_count(lane) > 1;
        let mut emptying = lock(&lane.emptying);
        let mut filling = lane.filling.lock();
        if !filling.is_empty() {
            std::mem::swap(&mut *filling, &mut *emptying);
            lane.being_emptied.store(emptying.calls.len(), Relaxed);
            drop(filling);
            IN_COLLECTOR.fetch_add(std::mem::take(&mut emptying.call_count), Relaxed);
            taken.push(Arc::clone(lane));
        }
        if !thread_lives {
            lane.stocks.take_back();
        }
        thread_lives
    });
}

/// Shrinks lanes that have far more room than they use, until such room comes to `slack` bytes.
/// Call it between passes.
pub(super) fn trim(mut slack: usize) {
    for lane in lock(&LANES).iter() {
        let mut emptying = lock(&lane.emptying);
        let (used, room) = lane.filling.lock().bytes();
        let room = room + emptying.bytes().1;
        if room <= 8 * used + OWN_SLACK {
            continue;
        } else if room <= slack {
            slack -= room;
            continue;
        }
        // To free memory is slow, so it is never done under the lock that the thread takes.
        emptying.shrink();
        let mut filling = lane.filling.lock();
        if filling.is_empty() {
            std::mem::swap(&mut *filling, &mut *emptying);
            drop(filling);
            emptying.shrink();
        }
    }
}

pub(super) fn take_stocks_back() {
    lock(&LANES).iter().for_each(|lane| lane.stocks.take_back());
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
