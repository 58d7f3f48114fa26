//! Another thread works for a call, by way of its span or its handle.

use std::sync::mpsc;
use std::thread;

use gputime::{CallHandle, gpu_timed};
use tracing::{Instrument, Span};

use crate::common::*;

/// Runs `work` on a new thread that has the same subscriber, and waits for it.
pub fn elsewhere<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|threads| threads.spawn(with_this_subscriber(work)).join().unwrap())
}

#[gpu_timed]
fn request(work: impl FnOnce(Span)) {
    work(Span::current());
}

#[gpu_timed]
fn backend(work: impl FnOnce()) {
    work();
}

#[test]
fn a_thread_in_a_calls_span_works_for_it_until_it_leaves() {
    let (gpu, timing) = (gpu(), Timing::new());
    let launch = || spin(&gpu, &gpu.stream, MS);
    timing.run(|| {
        request(|span| {
            elsewhere(|| {
                span.in_scope(launch);
                launch();
                backend(|| {
                    span.in_scope(launch);
                    launch();
                });
            });
        });
    });
    let report = timing.report();
    assert_eq!(timing.events.owners(), ["request/spin", "spin", "request/spin", "backend/spin"]);
    assert_eq!(row(&report, "request").calls, 1);
    assert_not_short(row(&report, "request").gpu_ns, 2 * MS);
}

#[test]
fn a_call_that_returns_first_waits_for_its_visitor() {
    let (gpu, timing) = (gpu(), Timing::new());
    let ((offer, offered), (enter, entered)) = (mpsc::channel::<Span>(), mpsc::channel());
    let ((go_on, may_go_on), (gpu, timing)) = (mpsc::channel(), (&*gpu, &timing));
    thread::scope(|threads| {
        threads.spawn(move || {
            let span = offered.recv().unwrap();
            timing.run(|| {
                let _inside = span.enter();
                enter.send(()).unwrap();
                may_go_on.recv().unwrap_or(());
                spin(gpu, &gpu.stream, MS);
            });
        });
        timing.run(|| request(|span| offer.send(span).map(|()| entered.recv().unwrap()).unwrap()));
        sleep(30 * MS);
        let early = timing.events.calls("request").len();
        go_on.send(()).unwrap();
        assert_eq!(early, 0);
    });
    assert_not_short(row(&timing.report(), "request").gpu_ns, MS);
}

#[test]
fn work_in_the_span_of_a_call_that_is_over_has_a_row_that_says_so() {
    let (gpu, timing) = (gpu(), Timing::new());
    timing.run(|| {
        let mut kept = None;
        request(|span| kept = Some(span));
        let span = kept.unwrap();
        // With no work there is no row.
        span.in_scope(|| ());
        span.in_scope(|| spin(&gpu, &gpu.stream, MS));
        backend(|| span.in_scope(|| spin(&gpu, &gpu.stream, MS)));
    });
    let expected = ["(outside the call) 1", "(outside the call)/spin 1", "backend 1"];
    assert_eq!(tree(&timing.report()), [&expected[..], &["backend/spin 1", "request 1"]].concat());
}

#[test]
fn a_task_that_is_instrumented_with_the_span_works_for_a_suspended_call() {
    #[gpu_timed]
    async fn serve(gpu: std::sync::Arc<Gpu>) {
        let task = async move {
            for _ in 0..3 {
                spin(&gpu, &gpu.stream, US);
                tokio::task::yield_now().await;
            }
        };
        tokio::spawn(task.in_current_span()).await.unwrap();
    }
    let (_turn, timing) = (gpu(), Timing::new());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    timing.run(|| runtime.block_on(serve(Gpu::new().unwrap().into())));
    assert_eq!(tree(&timing.report()), ["serve 1", "serve/spin 3"]);
}

#[test]
fn a_timed_future_in_such_a_task_is_a_call_of_its_own_and_holds_nobody_up() {
    #[gpu_timed]
    async fn daemon() {
        loop {
            tokio::task::yield_now().await;
        }
    }
    #[gpu_timed]
    async fn awaited() {}
    #[gpu_timed]
    async fn start() {
        tokio::spawn(daemon().in_current_span());
        tokio::task::yield_now().await;
        awaited().in_current_span().await;
    }
    let (_turn, timing) = (gpu(), Timing::new());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    timing.run(|| runtime.block_on(start()));
    assert_eq!(tree(&timing.report()), ["start 1", "start/awaited 1"]);
    timing.run(|| {
        (0..5).for_each(|_| runtime.block_on(tokio::task::yield_now()));
        drop(runtime);
    });
    assert_eq!(tree(&timing.report()), ["daemon 1", "start 1", "start/awaited 1"]);
}

#[test]
fn the_visitor_of_a_call_that_the_sample_leaves_out_is_left_out_too() {
    own_process(&[("GPUTIME_SAMPLE", "4")], || {
        let (gpu, timing) = (gpu(), Timing::new());
        let visit = |span: Span| elsewhere(|| span.in_scope(|| spin(&gpu, &gpu.stream, US)));
        timing.run(|| (0..200).for_each(|_| request(visit)));
        assert_eq!(row(&timing.report(), "request").calls, 200);
        let timed = timing.events.calls("request").len();
        assert!(timed < 200);
        assert_eq!(timing.events.owners(), vec!["request/spin"; timed]);
    });
}

#[test]
fn a_handle_can_be_entered_until_a_guard_is_dropped() {
    let (gpu, timing) = (gpu(), Timing::new());
    let launch = || spin(&gpu, &gpu.stream, US);
    timing.run(|| {
        let mut calls = Vec::new();
        request(|_| calls.push(CallHandle::current()));
        backend(|| calls.push(CallHandle::current()));
        elsewhere(|| {
            let first = calls[0].enter();
            launch();
            let second = calls[1].enter();
            drop(first);
            launch();
            drop(second);
            launch();
        });
    });
    timing.report();
    assert_eq!(timing.events.owners(), ["request/spin", "backend/spin", "spin"]);
}

#[test]
fn a_call_with_no_parent_is_a_root_and_so_is_its_span() {
    #[gpu_timed(parent = None)]
    fn job(gpu: &Gpu) {
        let has_parent = Span::current().with_subscriber(|(id, dispatch)| {
            use tracing_subscriber::registry::{LookupSpan, Registry};
            dispatch.downcast_ref::<Registry>().unwrap().span(id).unwrap().parent().is_some()
        });
        assert_eq!(has_parent, Some(false));
        spin(gpu, &gpu.stream, MS);
    }
    let gpu = gpu();
    let report = report_of(|| backend(|| job(&gpu)));
    assert_eq!(tree(&report), ["backend 1", "job 1", "job/spin 1"]);
    assert_eq!(row(&report, "backend").gpu_ns, None);
}

#[test]
fn and_it_is_sampled_by_itself_inside_a_call_that_is_left_out() {
    #[gpu_timed(parent = None)]
    fn job() {}
    own_process(&[("GPUTIME_SAMPLE", "8")], || {
        let _gpu = gpu();
        let report = report_of(|| (0..300).for_each(|_| backend(job)));
        assert_eq!(tree(&report), ["backend 300", "job 300"]);
    });
}
