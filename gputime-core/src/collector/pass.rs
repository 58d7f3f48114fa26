//! One pass of the collector: from the lanes to the events.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::emit::Emitter;
use super::pace::Intake;
use super::replay::Splitter;
use super::sums::Sums;
use super::tree::Tree;
use crate::base::{Nanos, lock};
use crate::engine::{Engines, Reader, Urgency};
use crate::model::cost::Part;
use crate::model::reading::Outcome;
use crate::queue::{Batch, Batches, Queue, Run, SkippedSums, Source};
use crate::runtime::Runtime;
use crate::sys;

/// How many operations are emitted between two looks for calls that they complete.
const CHUNK: usize = 32;
/// So few pending calls hold few spans open, and so can wait.
const FEW_CALLS: u64 = 512;
/// How many finished operations there is always room for.
const SPARE_FINISHED: usize = 4096;

pub(super) struct Collector {
    queue: &'static Queue,
    engines: &'static Engines,
    /// Each operation with its source, and the thread that enqueued it.
    pub(super) reader: Reader<(Source, u32)>,
    pub(super) finished: Vec<((Source, u32), Outcome)>,
    /// The lanes that had something, each with how many of its calls have been emitted.
    taken: Vec<(Arc<Batches>, usize)>,
    tree: Tree,
    splitter: Splitter,
    pub(super) emitter: Emitter,
    skipped: SkippedSums,
}

impl Collector {
    pub(super) fn new(runtime: &'static Runtime) -> Self {
        Self {
            queue: &runtime.queue,
            engines: &runtime.engines,
            reader: Reader::new(&runtime.engines),
            finished: Vec::new(),
            taken: Vec::new(),
            tree: Tree::new(&runtime.queue.calls),
            splitter: Splitter::new(runtime),
            emitter: Emitter::new(runtime),
            skipped: SkippedSums::default(),
        }
    }

    /// Takes what the lanes hold and emits what has finished.
    pub(super) fn pass(&mut self, hurry: bool) -> Intake {
        let count = self.read(hurry);
        let has_news = !self.taken.is_empty() || !self.finished.is_empty();
        // Subscribers may block, so the driver is left before any of them is called.
        self.emit_operations();
        self.emit_calls();
        self.tree.repay();
        self.emitter.rest();
        Intake { has_news, count }
    }

    /// Returns how many calls and operations the lanes had.
    fn read(&mut self, hurry: bool) -> usize {
        let Self { queue, engines, reader, finished, taken, emitter, .. } = self;
        let began = sys::now();
        queue.take_all(|lane| taken.push((lane, 0)));
        let mut count = 0;
        for (lane, _) in taken {
            let Batch { calls, ops, stubs, runs, fields, .. } = &mut *lock(&lane.emptying);
            count += calls.len() + ops.len() + stubs.len();
            emitter.fields.extend(fields.drain(..));
            let mut stubs = stubs.drain(..);
            for Run { owner, thread, length } in runs.drain(..) {
                for stub in stubs.by_ref().take(length) {
                    reader.add(thread, stub.into(), (Source::Call(owner.clone()), thread));
                }
            }
            for (source, thread, op) in ops.drain(..) {
                reader.add(thread, op, (source, thread));
            }
        }
        let calls = queue.pending_calls();
        let urgency = match calls {
            _ if hurry => Urgency::Awaited,
            ..FEW_CALLS => Urgency::Low,
            _ => Urgency::Usual,
        };
        let is_half_full = |ops: usize| calls.max(ops as u64) as i64 > queue.ops.limit() / 2;
        reader.read(began, urgency, is_half_full, |whose, outcome| finished.push((whose, outcome)));
        queue.ops.repay(finished.len());
        let ops = finished.iter().filter_map(|(_, outcome)| outcome.as_ref().ok()?.first());
        let [host, device] = ops.fold([0; 2], |[host, device], op| {
            [host + Nanos::from(op.reading.cost[0]), device + Nanos::from(op.reading.cost[1])]
        });
        engines.meter.add(Part::Work, host);
        engines.meter.add(Part::Device, device);
        count
    }

    /// In the order in which they ended.
    fn emit_operations(&mut self) {
        let Self { finished, taken, tree, splitter, emitter, .. } = self;
        let end =
            |(_, outcome): &(_, Outcome)| outcome.as_ref().ok()?.last().map(|op| op.reading.end);
        if !finished.is_sorted_by_key(end) {
            finished.sort_by_cached_key(end);
        }
        for (count, ((source, thread), outcome)) in (1..).zip(finished.iter()) {
            let ops = outcome.as_deref().unwrap_or_default();
            let replay = splitter.emit(source, *thread, ops, emitter);
            if replay.is_none() {
                ops.iter().for_each(|op| emitter.op(source, *thread, op, false));
            }
            let add = |sums: &mut Sums| match &replay {
                Some(replay) => sums.add_part(replay),
                None => sums.add_work(outcome),
            };
            match (source, outcome) {
                (Source::Call(owner), _) => tree.add_work(owner.node, add, emitter),
                (Source::Untimed(dispatch, ..), Err(loss)) => emitter.lost_untimed(dispatch, *loss),
                (Source::Untimed(..), Ok(_)) => {}
            }
            // Calls are let go as their work comes in, so that their sums stay in the cache.
            for (lane, emitted) in taken.iter_mut().take_while(|_| count % CHUNK == 0) {
                let calls = &mut lock(&lane.emptying).calls[*emitted..];
                *emitted += calls
                    .iter_mut()
                    .map_while(|call| tree.add_if_complete(call, emitter).then_some(1))
                    .sum::<usize>();
            }
        }
        finished.clear();
    }

    fn emit_calls(&mut self) {
        let Self { taken, tree, emitter, skipped, .. } = self;
        for (lane, emitted) in taken.drain(..) {
            let mut batch = lock(&lane.emptying);
            for mut call in batch.calls.drain(emitted..) {
                if !tree.add_if_complete(&mut call, emitter) {
                    tree.add_waiting(call, &lane.waiting);
                }
            }
            batch.calls.clear();
            lane.being_emptied.store(0, Relaxed);
            batch.dropped.drain(..).for_each(|dropped| emitter.dropped(&dropped));
            for (calls, subscriber, dispatch) in batch.skipped.drain() {
                if skipped.is_full() {
                    emitter.skipped(&calls, &dispatch);
                } else {
                    skipped.add(&calls, subscriber, &dispatch);
                }
            }
        }
    }

    pub(super) fn emit_skipped(&mut self) {
        for (calls, _, dispatch) in self.skipped.drain() {
            self.emitter.skipped(&calls, &dispatch);
        }
        self.emitter.rest();
    }

    /// Takes back the budget and the memory that no backlog needs. All work from before `clear_before` is in.
    pub(super) fn reclaim(&mut self, clear_before: Nanos) {
        self.queue.take_stocks_back();
        self.tree.excuse(clear_before);
        self.engines.forget_graphs(clear_before);
    }

    /// Frees what a backlog has left behind.
    pub(super) fn trim(&mut self) {
        self.tree.trim();
        self.emitter.fields.shrink_to(4 * self.emitter.fields.len());
        sys::shrink(&mut self.finished, SPARE_FINISHED);
        self.reader.trim();
    }
}
