//! Each test has a runtime of its own, and makes the collector's passes itself.

use std::sync::atomic::Ordering::Relaxed;

use tracing_subscriber::layer::SubscriberExt;

use super::pass::Collector;
use crate::call::tests::{entry, sent, with_runtime};
use crate::call::{CallHandle, enter};
use crate::layer::Totals;
use crate::model::reading::{Finished, Reading};
use crate::model::schema::{Loss, OpKind};
use crate::model::sight::Sight;
use crate::queue::{Lane, Source};
use crate::runtime::Runtime;

fn with_collector(test: fn(&'static Runtime, &mut Collector, &Totals)) {
    let totals = Totals::default();
    let subscriber = tracing_subscriber::registry().with(totals.clone());
    with_runtime(subscriber, |runtime| test(runtime, &mut Collector::new(runtime), &totals));
}

#[test]
fn a_call_waits_for_work_that_two_engines_finish_in_different_passes() {
    with_collector(|runtime, collector, totals| {
        runtime.detach.store(true, Relaxed);
        drop(enter(entry!(runtime, "step")));
        // The call goes back into the queue as if it had enqueued three operations.
        let mut call = sent(runtime).remove(0);
        call.tally.children = 3;
        Lane::new(&runtime.queue).send_call(&call, &Default::default(), &mut Default::default());

        let reading = Reading { start: 10, end: 17, duration: 7, ..Reading::default() };
        let (name, kind) = ("spin", OpKind::Kernel);
        let by = |sight| Ok([Finished::new(sight, name, kind, reading)].into());
        for outcome in [by(Sight::OF_PAIRS), Err(Loss::NoRecord), by(Sight::OF_RECORDS)] {
            assert!(totals.since_start().functions.iter().all(|row| row.calls == 0));
            collector.finished.push(((Source::Call(call.owner.clone()), 1), outcome));
            assert!(collector.pass(false).has_news);
        }
        let report = totals.since_start();
        assert_eq!((report.functions[0].calls, report.gpu_ns, report.lost), (1, Some(14), 1));
        assert_eq!(report.engine, crate::model::sight::MIXED);
    });
}

#[test]
fn callers_that_wait_only_for_a_handle_give_their_budget_back() {
    with_collector(|runtime, collector, totals| {
        let inner = || enter(entry!(runtime, "inner")).within(CallHandle::current);
        runtime.queue.calls.set_limit(5);
        let handle = enter(entry!(runtime, "outer")).within(inner);
        collector.pass(false);
        assert_eq!(runtime.queue.pending_calls(), 2);

        let has_room = || Lane::new(&runtime.queue).has_room_for_call(3);
        collector.reclaim(0);
        assert!(!has_room());
        collector.reclaim(i64::MAX);
        assert!(has_room());
        drop(handle);
        collector.pass(false);
        assert_eq!((runtime.queue.pending_calls(), totals.since_start().functions.len()), (0, 2));
        assert!(!collector.pass(false).has_news);
    });
}
