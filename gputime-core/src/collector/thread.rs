//! The collector's loop.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::emit::Emitter;
use super::lane::{self, Batches};
use super::record::{OpRecord, Source};
use super::skipped::SkippedSums;
use super::tree::Tree;
use super::{CALLS, OPS, batch, control};
use crate::base::{MICROSECOND, MILLISECOND, Nanos, lock, push_with, settings, unsigned};
use crate::driver::{self, os, process};
use crate::engine::{Finished, Outcome, cupti, events};

/// How long a context may go without work before we let go of it, and the collector sleeps.
const QUIET: Nanos = 250 * MILLISECOND;
const LONGEST_PAUSE: Nanos = 16 * MILLISECOND;
const FLUSH_PAUSE: Nanos = 100 * MICROSECOND;
/// How long the calls that a sample leaves out are summed for.
const SKIPPED_PERIOD: Nanos = 1000 * MILLISECOND;
/// How many operations are emitted between two looks for calls that they complete.
const CHUNK: usize = 32;
/// How often unused budget is taken back while it is short.
const TIGHT_PERIOD: Nanos = 50 * MILLISECOND;
/// The bytes of unused room that all lanes together may keep, at work and at rest.
const WORKING_SLACK: usize = 16 << 20;
const RESTING_SLACK: usize = 1 << 20;
/// How many finished operations there is always room for.
const SPARE_FINISHED: usize = 4096;

struct Collector {
    pairs: events::Reader<OpRecord>,
    tickets: cupti::Reader<(Source, u32)>,
    tree: Tree,
    emitter: Emitter,
    taken: Vec<Arc<Batches>>,
    /// Each with the thread that enqueued it.
    finished: Vec<(Source, u32, Outcome)>,
    skipped: SkippedSums,
    skipped_emitted: Nanos,
    reclaimed: Nanos,
    trimmed: Nanos,
}

pub(super) fn run() {
    control::SUPPRESSED.set(true);
    let mut collector = Collector {
        pairs: events::Reader::new(),
        tickets: cupti::Reader::new(),
        tree: Tree::default(),
        emitter: Emitter::default(),
        taken: Vec::new(),
        finished: Vec::new(),
        skipped: SkippedSums::default(),
        skipped_emitted: os::now(),
        reclaimed: os::now(),
        trimmed: os::now(),
    };
    let mut last_progress = os::now();
    let mut last_flush = None;
    loop {
        let began = os::now();
        let flush = control::flush_asked_at();
        lane::trim(WORKING_SLACK);
        if collector.pass(flush.is_some()) {
            last_progress = began;
        }
        let oldest = collector.pairs.oldest().or_else(|| collector.tickets.oldest());
        let clear_before = oldest.map_or(began, |oldest| oldest.min(began));
        let flushed = flush.is_some_and(|asked| asked < clear_before);
        // A flush may give up before it is served.
        let is_new_flush = std::mem::replace(&mut last_flush, flush) != flush && flush.is_some();
        if is_new_flush || flushed || began - collector.skipped_emitted > SKIPPED_PERIOD {
            collector.emit_skipped();
        }
        let period = if CALLS.is_tight() || OPS.is_tight() { TIGHT_PERIOD } else { QUIET };
        if flushed || began - collector.reclaimed > period {
            collector.reclaim(clear_before);
        }
        if began - collector.trimmed > QUIET {
            collector.trim();
            collector.tickets.shrink();
        }
        with_driver(|driver| {
            events::release_contexts(driver, if flushed { os::now() } else { began - QUIET })
        });
        if flushed {
            control::serve_flushes(clear_before);
            continue;
        }

        let idle_for = began - last_progress;
        let holds_context = || process::may_call_driver() && events::any_context();
        if flush.is_none() && oldest.is_none() && idle_for > QUIET && !holds_context() {
            collector.emit_skipped();
            collector.reclaim(clear_before);
            collector.trim();
            collector.tickets.shrink();
            lane::trim(RESTING_SLACK);
            collector.pairs.forget_before(began);
            control::sleep(|| holds_context() || control::flush_asked_at().is_some());
            last_progress = os::now();
            collector.skipped_emitted = last_progress;
        } else {
            let pause = if flush.is_some() {
                FLUSH_PAUSE
            } else {
                idle_for.clamp(shortest_pause(), LONGEST_PAUSE)
            };
            let pause = pause - (os::now() - began).min(pause - FLUSH_PAUSE);
            std::thread::park_timeout(Duration::from_nanos(unsigned(pause)));
        }
    }
}

/// Fewer passes cost less, but a low cap on what is pending would fill up between them.
fn shortest_pause() -> Nanos {
    (settings::max_pending() as Nanos * MICROSECOND / 10).clamp(MILLISECOND, 5 * MILLISECOND)
}

fn with_driver(work: impl FnOnce(&driver::Driver)) {
    if events::any_context() {
        process::unless_exiting(|| {
            if let Some(driver) = driver::driver() {
                work(driver);
            }
        });
    }
}

impl Collector {
    /// Takes what the lanes hold and emits what has finished. Returns whether there was any.
    fn pass(&mut self, hurry: bool) -> bool {
        let Self { pairs, tickets, tree, emitter, taken, finished, skipped, .. } = self;
        let began = os::now();
        lane::take_all(taken);
        for lane in taken.iter() {
            let batch = &mut *lock(&lane.emptying);
            let mut ops = batch.ops.drain(..);
            while let Some((op, pair)) = ops.next() {
                batch::prefetch_ahead(ops.as_slice());
                pairs.add(op.thread, pair, op);
            }
            batch
                .tickets
                .drain(..)
                .for_each(|(source, thread, ticket)| tickets.add(ticket, (source, thread)));
        }
        with_driver(|driver| {
            pairs.read(
                driver,
                began,
                |&OpRecord { ref owner, thread, name, kind, bytes }, reading| {
                    let op =
                        |reading| [Finished { name, kind, bytes, launch: None, reading }].into();
                    push_with(finished, || {
                        Some((Source::Call(owner.clone()), thread, reading.map(op)))
                    });
                },
            );
        });
        tickets.read(hurry, lane::pending_calls, |(source, thread), outcome| {
            finished.push((source, thread, outcome))
        });
        let progress = !taken.is_empty() || !finished.is_empty();

        // Subscribers may block, so the driver is left before any of them is called.
        let end = |(_, _, outcome): &(_, _, Outcome)| {
            outcome.as_ref().ok()?.last().map(|op| op.reading.end)
        };
        if !finished.is_sorted_by_key(end) {
            finished.sort_by_cached_key(end);
        }
        OPS.repay(finished.len());
        for work in finished.chunks(CHUNK) {
            for (source, thread, outcome) in work {
                for op in outcome.as_deref().unwrap_or_default() {
                    emitter.op(source, *thread, op);
                }
                match (source, outcome) {
                    (Source::Call(owner), _) => tree.add_work(owner.node, outcome, emitter),
                    (Source::Untimed(dispatch), Err(loss)) => emitter.lost_untimed(dispatch, *loss),
                    (Source::Untimed(_), Ok(_)) => {}
                }
            }
            // Calls are let go as their work comes in, so that their sums stay in the cache.
            for lane in taken.iter() {
                lock(&lane.emptying)
                    .take_calls(|call, span| tree.add_if_complete(call, span, emitter));
            }
        }
        finished.clear();
        for lane in taken.drain(..) {
            let mut batch = lock(&lane.emptying);
            batch.take_calls(|call, span| {
                tree.add_call(call, span, &lane.waiting, emitter);
                true
            });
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
        tree.repay();
        emitter.rest();
        progress
    }

    /// Takes back the budget that stands for no backlog.
    fn reclaim(&mut self, clear_before: Nanos) {
        lane::take_stocks_back();
        self.tree.excuse(clear_before);
        self.reclaimed = os::now();
    }

    /// Frees what a backlog has left behind.
    fn trim(&mut self) {
        self.tree.trim();
        os::shrink(&mut self.finished, SPARE_FINISHED);
        with_driver(events::trim_pools);
        self.trimmed = os::now();
    }

    fn emit_skipped(&mut self) {
        for (calls, _, dispatch) in self.skipped.drain() {
            self.emitter.skipped(&calls, &dispatch);
        }
        self.emitter.rest();
        self.skipped_emitted = os::now();
    }
}
