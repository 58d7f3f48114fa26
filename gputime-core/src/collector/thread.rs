//! The collector's loop.

use std::sync::Arc;
use std::time::Duration;

use super::emit::Emitter;
use super::lane::{self, Batches};
use super::record::OpRecord;
use super::tree::Tree;
use super::{OPS, control};
use crate::base::{MICROSECOND, MILLISECOND, Nanos, lock, unsigned};
use crate::driver::{self, os, process};
use crate::engine::Reading;
use crate::engine::events::{self, Reader};
use crate::schema::Loss;

/// How long a context may go without work before we let go of it, and the collector sleeps.
const QUIET: Nanos = 250 * MILLISECOND;
const SHORTEST_PAUSE: Nanos = 2 * MILLISECOND;
const LONGEST_PAUSE: Nanos = 16 * MILLISECOND;
const FLUSH_PAUSE: Nanos = 100 * MICROSECOND;

struct Collector {
    reader: Reader<OpRecord>,
    tree: Tree,
    emitter: Emitter,
    taken: Vec<Arc<Batches>>,
    finished: Vec<(OpRecord, Result<Reading, Loss>)>,
}

pub(super) fn run() {
    control::SUPPRESSED.set(true);
    let mut collector = Collector {
        reader: Reader::new(),
        tree: Tree::default(),
        emitter: Emitter::default(),
        taken: Vec::new(),
        finished: Vec::new(),
    };
    let mut last_progress = os::now();
    loop {
        let began = os::now();
        if collector.pass() {
            last_progress = began;
        }
        let oldest = collector.reader.oldest();
        let clear_before = oldest.map_or(began, |oldest| oldest.min(began));
        let flush = control::flush_asked_at();
        let flushed = flush.is_some_and(|asked| asked < clear_before);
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
            control::sleep(holds_context);
            last_progress = os::now();
        } else {
            let pause = if flush.is_some() {
                FLUSH_PAUSE
            } else {
                idle_for.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
            };
            let pause = pause - (os::now() - began).min(pause - FLUSH_PAUSE);
            std::thread::park_timeout(Duration::from_nanos(unsigned(pause)));
        }
    }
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
    fn pass(&mut self) -> bool {
        let Self { reader, tree, emitter, taken, finished } = self;
        lane::take_all(taken);
        for lane in taken.iter() {
            for (op, pair) in lock(&lane.emptying).ops.drain(..) {
                reader.add(op.thread, pair, op);
            }
        }
        with_driver(|driver| reader.read(driver, |op, reading| finished.push((op, reading))));
        let progress = !taken.is_empty() || !finished.is_empty();

        // Subscribers may block, so the driver is left before any of them is called.
        finished.sort_by_key(|(_, reading)| reading.as_ref().map_or(0, |reading| reading.end));
        OPS.repay(finished.len());
        for (op, reading) in finished.drain(..) {
            tree.add_op(&op, &reading, emitter);
        }
        for lane in taken.drain(..) {
            let mut batch = lock(&lane.emptying);
            batch.calls.drain(..).for_each(|call| tree.add_call(call, emitter));
            batch.dropped.drain(..).for_each(|dropped| emitter.dropped(&dropped));
        }
        emitter.rest();
        progress
    }
}
