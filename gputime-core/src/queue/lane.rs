//! Each thread's own way to the collector, so that threads do not contend with each other.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use tracing::Dispatch;

use super::Queue;
use super::batch::{Batch, Dropped, ready};
use super::budget::Stock;
use super::held::HeldSpan;
use super::record::{CallRecord, Owner, Source};
use super::skipped::Skipped;
use super::span_room::SpanRoom;
use super::subscriber::SubscriberId;
use crate::base::{lock, warn_once};
use crate::engine::{Pending, Stub};
use crate::model::site::Path;
use crate::model::span_fields::SpanFields;
use crate::sys;

/// How many ids a lane draws at a time.
const IDS: u64 = 1024;
/// How many calls a thread sends between two looks at its backlog.
const BACKLOG_STRIDE: usize = 32;

/// The part of a lane that the collector sees too.
#[derive(Default)]
pub(crate) struct Batches {
    pub(super) filling: CachePadded<Mutex<Batch>>,
    pub(crate) emptying: Mutex<Batch>,
    pub(super) stocks: CachePadded<Stocks>,
    /// How many calls were in `emptying` when the collector took it, until it is through.
    pub(crate) being_emptied: AtomicUsize,
    /// Each of the lane's calls that waits in the collector for its work has a clone.
    pub(crate) waiting: Arc<()>,
}

#[derive(Default)]
pub(super) struct Stocks {
    pub(super) calls: Stock,
    pub(super) ops: Stock,
}

pub(crate) struct Lane {
    /// A small number for the thread, never reused.
    pub(crate) thread: u32,
    queue: &'static Queue,
    batches: Arc<Batches>,
    /// The next id, and the first that is not this lane's.
    ids: Cell<(u64, u64)>,
    span_room: SpanRoom,
    /// At the last look, the backlog did not fit in `span_room`.
    is_overfull: Cell<bool>,
}

impl Lane {
    pub(crate) fn new(queue: &'static Queue) -> Self {
        let mut lanes = lock(&queue.lanes);
        // The collector frees the lanes of dead threads, but a subscriber may be holding it up.
        let abandoned = lanes.iter().rfind(|lane| Arc::strong_count(lane) == 1).cloned();
        let batches = abandoned.unwrap_or_else(|| {
            let batches = Arc::default();
            lanes.push(Arc::clone(&batches));
            batches
        });
        Self {
            thread: queue.threads.fetch_add(1, Relaxed) + 1,
            queue,
            batches,
            ids: Cell::default(),
            span_room: SpanRoom::new(&queue.span_rooms),
            is_overfull: Cell::new(false),
        }
    }

    /// Unique in the process, and never zero.
    pub(crate) fn new_id(&self) -> u64 {
        let (mut id, mut end) = self.ids.get();
        if id == end {
            id = self.queue.draw_ids(IDS);
            end = id + IDS;
        }
        self.ids.set((id + 1, end));
        id
    }

    /// `active` calls of this thread are still to be paid for.
    pub(crate) fn has_room_for_call(&self, active: usize) -> bool {
        self.queue.calls.has_room(&self.batches.stocks.calls, active)
    }

    pub(crate) fn has_room_for_op(&self) -> bool {
        self.queue.ops.has_room(&self.batches.stocks.ops, 0)
    }

    /// A call is paid for as it is sent, and a handle as it is made.
    pub(crate) fn pay_for_call(&self) {
        self.queue.calls.spend(&self.batches.stocks.calls);
    }

    /// Whether one more call may hold its span open until its work ends.
    pub(crate) fn has_room_for_span(&self) -> bool {
        if self.is_overfull.get() {
            self.look_at_backlog(lock(&self.batches.filling).calls.len());
        }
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

    /// Takes `span` over for the collector to close, unless the call is detached.
    pub(crate) fn send_call(&self, record: &CallRecord, fields: &SpanFields, span: &mut HeldSpan) {
        if record.is_call() {
            self.pay_for_call();
        }
        let held =
            if record.owner.span.is_some() { std::mem::take(span) } else { HeldSpan::default() };
        self.send(|batch| {
            if batch.calls.len().is_multiple_of(BACKLOG_STRIDE) {
                self.look_at_backlog(batch.calls.len());
            }
            batch.call_count += u64::from(record.is_call());
            ready(&mut batch.calls).push((record.clone(), held));
            if !fields.is_empty() && record.is_call() {
                ready(&mut batch.fields).push((record.owner.call, fields.clone()));
            }
        });
    }

    pub(crate) fn send_op(&self, source: Source, op: &mut Option<Pending>) {
        self.queue.ops.spend(&self.batches.stocks.ops);
        self.send(|batch| {
            let ops = ready(&mut batch.ops);
            if let Some(op) = op.take() {
                ops.push((source, self.thread, op));
            }
        });
    }

    #[inline(always)]
    pub(crate) fn send_stub(&self, owner: &Owner, stub: Stub) {
        self.queue.ops.spend(&self.batches.stocks.ops);
        self.send(
            #[inline(always)]
            |batch| batch.add_stub(owner, self.thread, stub),
        );
    }

    pub(crate) fn send_dropped(
        &self,
        path: Option<&'static Path>,
        recursive: bool,
        is_long: bool,
        dispatch: &Dispatch,
    ) {
        let last = sys::now();
        let address = |path: Option<&Path>| path.map(std::ptr::from_ref);
        let subscriber = SubscriberId::of(dispatch);
        let is_same = |known: &&mut Dropped| {
            address(known.path) == address(path)
                && (known.recursive, known.is_long, known.subscriber)
                    == (recursive, is_long, subscriber)
        };
        self.send(|batch| match batch.dropped.iter_mut().find(is_same) {
            Some(known) => (known.calls, known.last) = (known.calls + 1, last),
            None => {
                let dispatch = dispatch.clone();
                batch.dropped.push(Dropped {
                    path,
                    recursive,
                    is_long,
                    subscriber,
                    dispatch,
                    calls: 1,
                    last,
                });
            }
        });
    }

    pub(crate) fn send_skipped(&self, call: &Skipped, dispatch: &Dispatch) {
        let subscriber = SubscriberId::of(dispatch);
        self.send(|batch| batch.skipped.add(call, subscriber, dispatch));
    }

    #[inline(always)]
    fn send(&self, add: impl FnOnce(&mut Batch)) {
        add(&mut lock(&self.batches.filling));
        self.queue.signals.wake();
    }
}
