//! Each test has a runtime of its own, whose thread does nothing, and reads what the queue holds.

use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};

use super::*;
use crate::base::lock;
use crate::queue::CallRecord;
use crate::runtime::Runtime;

/// Runs `test` on a new thread, since a thread keeps to the first runtime that it meets.
pub(crate) fn with_runtime(
    subscriber: impl Into<tracing::Dispatch>,
    test: impl FnOnce(&'static Runtime) + Send,
) {
    let (runtime, dispatch) = (&*Box::leak(Box::new(Runtime::new(|_| ()))), subscriber.into());
    let run = || tracing::dispatcher::with_default(&dispatch, || test(runtime));
    std::thread::scope(|scope| _ = scope.spawn(run));
}

/// What the attribute makes of a function of this name.
macro_rules! entry {
    ($runtime:expr, $name:literal) => {
        $crate::call::wanted($runtime).then(|| {
            let span = tracing::info_span!($name, gputime = tracing::field::Empty);
            $crate::call::Entry::new($runtime, $crate::__site!(Function, $name), span)
        })
    };
}
pub(crate) use entry;

/// Takes the calls that are in the queue.
pub(crate) fn sent(runtime: &Runtime) -> Vec<CallRecord> {
    let mut lanes = Vec::new();
    runtime.queue.take_all(|lane| lanes.push(lane));
    lanes
        .iter()
        .flat_map(|lane| std::mem::take(&mut lock(&lane.emptying).calls))
        .map(|(call, _)| call)
        .collect()
}

/// Each call's name, and how many reports it expects.
fn outline(calls: &[CallRecord]) -> Vec<(&str, u64)> {
    calls.iter().map(|call| (call.owner.path.site.name, call.tally.children)).collect()
}

#[test]
fn a_guard_that_is_dropped_out_of_order_ends_its_own_call() {
    with_runtime(tracing_subscriber::registry(), |runtime| {
        let (outer, inner) = (enter(entry!(runtime, "outer")), enter(entry!(runtime, "inner")));
        drop(outer);
        drop((enter(entry!(runtime, "last")), inner));
        assert_eq!(outline(&sent(runtime)), [("outer", 1), ("last", 0), ("inner", 1)]);
    });
}

#[test]
fn a_future_owns_the_calls_of_its_polls_and_none_between_them() {
    with_runtime(tracing_subscriber::registry(), |runtime| {
        let mut future = Box::pin(Timed::new(entry!(runtime, "task"), async {
            let _held = enter(entry!(runtime, "held"));
            std::future::pending::<()>().await;
        }));
        assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        drop((enter(entry!(runtime, "between")), future));
        assert_eq!(outline(&sent(runtime)), [("between", 0), ("held", 0), ("task", 1)]);
    });
}

#[test]
fn a_call_past_the_budget_is_counted_by_its_caller_and_takes_its_callees_along() {
    with_runtime(tracing_subscriber::registry(), |runtime| {
        runtime.queue.calls.set_limit(1);
        let guards = [entry!(runtime, "a"), entry!(runtime, "b"), entry!(runtime, "c")].map(enter);
        guards.into_iter().rev().for_each(drop);
        let calls = sent(runtime);
        assert_eq!((outline(&calls), calls[0].tally.dropped_callees), (vec![("a", 0)], 2));
    });
}

#[test]
fn each_reason_to_leave_calls_untimed_ends_by_itself() {
    with_runtime(tracing_subscriber::registry(), |runtime| {
        runtime.sample.store(u32::MAX, Relaxed);
        let call = || enter(entry!(runtime, "sampled"));
        let handle = call().within(CallHandle::current);
        untimed(runtime, || {
            handle.in_scope(|| ());
            assert!(!wanted(runtime), "the end of a frame is not the end of `untimed`");
        });
        call().within(|| {
            untimed(runtime, || ());
            assert!(!wanted(runtime), "nor is that the end of a call that the sample left out");
        });
        assert!(wanted(runtime));
        mark_collector();
        assert!(!wanted(runtime));
    });
}
