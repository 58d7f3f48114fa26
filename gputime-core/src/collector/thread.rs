//! The collector's loop: when it makes a pass, does its chores and sleeps.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::bill::Bill;
use super::pace::Pace;
use super::pass::Collector;
use super::rate::{Rate, Reading};
use super::statement::Statement;
use super::timetable::Timetable;
use crate::base::{MICROSECOND, MILLISECOND, Nanos, unsigned};
use crate::runtime::Runtime;
use crate::{call, sys};

/// How long a context may go without work before we let go of it, and the collector sleeps.
const QUIET: Nanos = 250 * MILLISECOND;
const FLUSH_PAUSE: Nanos = 100 * MICROSECOND;
/// How long the calls that a sample leaves out, and the costs of timing, are summed for.
const SKIPPED_PERIOD: Nanos = 1000 * MILLISECOND;
/// How often unused budget is taken back while it is short.
const TIGHT_PERIOD: Nanos = 50 * MILLISECOND;
/// The bytes of unused room that all lanes together may keep, at work and at rest.
const WORKING_SLACK: usize = 16 << 20;
const RESTING_SLACK: usize = 1 << 20;

pub(crate) fn run(runtime: &'static Runtime) {
    call::mark_collector();
    let (queue, signals) = (&runtime.queue, &runtime.queue.signals);
    let mut collector = Collector::new(runtime);
    // When each was last done.
    let [mut progress, mut skipped, mut reclaimed, mut trimmed] = [sys::now(); 4];
    let (mut timetable, mut rate) = (Timetable::new(runtime), Rate::new(sys::now()));
    let (mut bill, mut statement, mut last_flush) = (Bill::default(), Statement::default(), None);
    let mut pace = Pace::new(sys::now());
    loop {
        let began = sys::now();
        let flush = signals.flush_asked_at();
        queue.trim(WORKING_SLACK);
        let intake = collector.pass(flush.is_some());
        if intake.has_news {
            progress = began;
        }
        let due = timetable.step(&mut collector);
        if let Some(share) = runtime.budget().filter(|_| !runtime.engines.times_in_windows()) {
            let (costs, weights) = (runtime.engines.meter.read(), collector.emitter.weights);
            let reading = Reading { time: began, costs, weights };
            match runtime.windows.is_shut() {
                true => runtime.sample.store(rate.next(share, reading), Relaxed),
                false => rate.pass_over(reading),
            }
        }
        let oldest = collector.reader.oldest();
        let clear_before = oldest.map_or(began, |oldest| oldest.min(began));
        let flushed = flush.is_some_and(|asked| asked < clear_before);
        collector.reader.release(if flushed { sys::now() } else { began - QUIET });
        let idle_for = began - progress;
        let rests = flush.is_none()
            && oldest.is_none()
            && idle_for > QUIET
            && !collector.reader.holds_context();

        let is_due = |last: &mut Nanos, period, anyway| {
            let is_due = anyway || rests || began - *last > period;
            *last = if is_due { sys::now() } else { *last };
            is_due
        };
        // A flush may give up before it is served.
        let is_new_flush = std::mem::replace(&mut last_flush, flush) != flush && flush.is_some();
        if is_due(&mut skipped, SKIPPED_PERIOD, is_new_flush || flushed) {
            collector.emit_skipped();
            bill.send(runtime, &mut collector.emitter);
        }
        statement.send(runtime, &mut collector.emitter, is_new_flush || flushed || rests);
        let is_tight = queue.calls.is_tight() || queue.ops.is_tight();
        if is_due(&mut reclaimed, if is_tight { TIGHT_PERIOD } else { QUIET }, flushed) {
            collector.reclaim(clear_before);
        }
        if is_due(&mut trimmed, QUIET, false) {
            collector.trim();
        }

        if flushed {
            signals.serve_flushes(clear_before);
        } else if rests {
            queue.trim(RESTING_SLACK);
            collector.reader.forget_before(began);
            signals.sleep(due.map(|due| due - sys::now()), || {
                !queue.is_empty()
                    || runtime.ledger.has_news()
                    || collector.reader.holds_context()
                    || signals.flush_asked_at().is_some()
            });
            [progress, skipped] = [sys::now(); 2];
            pace = Pace::new(progress);
        } else {
            let pause =
                pace.pause(began, intake, collector.reader.holds_context(), queue.ops.limit());
            let pause = if flush.is_some() { FLUSH_PAUSE } else { pause };
            let until = due.map_or(began + pause, |due| due.min(began + pause));
            let pause = (until - sys::now()).max(FLUSH_PAUSE);
            std::thread::park_timeout(Duration::from_nanos(unsigned(pause)));
        }
    }
}
