//! Any number of threads, in any state, do the program and its timing no harm.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};
use std::task::{Context, Waker};

use gputime::{CallHandle, Handle, Report, gpu_timed};
use tracing_subscriber::prelude::*;

use crate::common::*;
use crate::limits::{Gated, nothing};

pub fn install() -> Handle {
    let (layer, handle) = gputime::layer();
    tracing_subscriber::registry().with(layer).with(Events::default()).init();
    handle
}

pub fn report(handle: &Handle) -> Report {
    assert!(gputime::flush(LONG).complete);
    handle.snapshot()
}

/// Runs `work` on `count` threads, and then `meanwhile` while all of them lie idle.
fn with_idle_threads(count: usize, work: impl Fn() + Sync, meanwhile: impl FnOnce()) {
    let (worked, resting) = (Barrier::new(count + 1), Mutex::new(()));
    std::thread::scope(|scope| {
        let rest = resting.lock().unwrap();
        let run = || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&work));
            worked.wait();
            drop(resting.lock());
            outcome.unwrap();
        };
        let spawn = |_| std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, run);
        let threads: Vec<_> = (0..count).map(spawn).collect();
        worked.wait();
        meanwhile();
        drop(rest);
        // Unlike the end of the scope, this waits for their thread-locals to be destroyed.
        threads.into_iter().for_each(|thread| thread.unwrap().join().unwrap());
    });
}

struct AtEnd(Option<Box<dyn FnOnce()>>);

impl Drop for AtEnd {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

thread_local! {
    static AT_END: RefCell<Vec<AtEnd>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` as this thread ends, after the thread-locals that are newer than the first use.
fn at_end(work: impl FnOnce() + 'static) {
    AT_END.with_borrow_mut(|all| all.push(AtEnd(Some(Box::new(work)))));
}

static RAN: AtomicU64 = AtomicU64::new(0);

#[gpu_timed]
fn counts() {
    RAN.fetch_add(1, Relaxed);
}

fn on_a_thread(work: impl FnOnce() + Send + 'static) {
    std::thread::spawn(work).join().unwrap();
}

#[test]
fn a_timed_call_runs_in_the_destructor_of_any_thread_local() {
    let output = own_process(&[], || {
        let (gpu, handle) = (Arc::new(Gpu::new().unwrap()), install());
        on_a_thread(move || {
            at_end(counts);
            spin(&gpu, &gpu.stream, 0);
            at_end(move || {
                spin(&gpu, &gpu.stream, 0);
                assert!(gputime::flush(LONG).complete);
            });
        });
        assert_eq!(RAN.load(Relaxed), 1);
        // These two still have all that they need.
        on_a_thread(|| at_end(counts));
        on_a_thread(|| {
            nothing();
            at_end(counts);
        });
        let report = report(&handle);
        assert_eq!((RAN.load(Relaxed), row(&report, "counts").calls, report.pending), (3, 2, 0));
    });
    assert!(output.is_none_or(|output| !output.stderr.contains("panicked")));
}

#[test]
fn so_does_the_first_on_a_thread_that_has_used_spans_of_its_own() {
    own_process(&[], || {
        install();
        on_a_thread(|| {
            at_end(counts);
            tracing::info_span!("own").in_scope(|| ());
        });
        assert_eq!(RAN.load(Relaxed), 1);
    });
}

#[test]
fn the_first_call_of_a_thread_may_come_while_a_filter_is_deciding() {
    let output = own_process(&[], || {
        let handle = install();
        on_a_thread(|| {
            tracing::info!("{:?}", counts());
            counts();
        });
        on_a_thread(|| {
            assert!(tracing::enabled!(tracing::Level::INFO));
            counts();
        });
        assert_eq!(row(&report(&handle), "counts").calls, 3);
    });
    assert!(output.is_none_or(|output| !output.stderr.contains("panicked")));
}

#[test]
fn a_thread_local_may_hold_a_future_a_handle_or_a_guard() {
    #[gpu_timed]
    async fn waits() {
        std::future::pending::<()>().await;
    }
    #[gpu_timed]
    fn hands_over() -> CallHandle {
        CallHandle::current()
    }
    own_process(&[], || {
        let (gpu, handle) = (Gpu::new().unwrap(), install());
        on_a_thread(move || {
            at_end(|| ());
            let mut future = Box::pin(waits());
            let mut poll = move || future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            assert!(poll().is_pending());
            at_end(move || assert!(poll().is_pending()));
            let call = hands_over();
            at_end(move || call.in_scope(counts));
            let region = gputime::region!("held", gpu.stream);
            at_end(move || drop(region));
        });
        let report = report(&handle);
        assert_eq!((RAN.load(Relaxed), report.pending), (1, 0));
        // What they did at the end was not timed, and they say so.
        for row in ["waits", "hands_over"].map(|name| row(&report, name)) {
            assert_eq!((row.calls, row.lost), (1, 1));
        }
    });
}

#[test]
fn threads_beyond_what_the_registry_can_number_run_untimed() {
    let output = own_process(&[], || {
        let handle = install();
        with_idle_threads(4200, counts, || tracing::info_span!("own").in_scope(|| ()));
        assert_eq!((RAN.load(Relaxed), row(&report(&handle), "counts").calls), (4200, 4000));
        on_a_thread(counts);
        assert_eq!(row(&report(&handle), "counts").calls, 4001);
    });
    if let Some(Finished { stderr, .. }) = output {
        assert_eq!(stderr.matches("some threads are not timed").count(), 1, "{stderr}");
        assert!(!stderr.contains("panicked"), "{stderr}");
    }
}

#[test]
fn idle_threads_keep_none_of_the_budget() {
    // Each thread draws 8 at a time, so these would have it all.
    own_process(&[("GPUTIME_MAX_PENDING", "8192")], || {
        let (gpu, gate) = (Gpu::new().unwrap(), Arc::new(Mutex::new(())));
        let (layer, handle) = gputime::layer();
        tracing_subscriber::registry().with(Gated(Arc::clone(&gate))).with(layer).init();
        let closed = gate.lock().unwrap();
        let meanwhile = || {
            drop(closed);
            let before = report(&handle);
            assert_eq!((row(&before, "spin").calls, before.lost), (1500, 0));
            let closed = gate.lock().unwrap();
            (0..8192).for_each(|_| spin(&gpu, &gpu.stream, 0));
            drop(closed);
            let after = report(&handle);
            assert_eq!((row(&after, "spin").calls, after.lost), (1500 + 8192, 0));
        };
        with_idle_threads(1500, || spin(&gpu, &gpu.stream, 0), meanwhile);
    });
}

#[test]
fn a_context_that_stays_in_use_keeps_no_events_for_idle_threads_or_past_backlogs() {
    own_process(SIMULATOR, || {
        let (gpu, handle) = (Gpu::new().unwrap(), install());
        let tracked = Gpu::second_context().unwrap();
        let stream = tracked.context.new_stream().unwrap();
        let launch = || {
            spin(&gpu, &gpu.stream, 0);
            spin(&tracked, &stream, 0);
        };
        // An open region keeps a context in use however this thread is held up.
        let _in_use = (gputime::region!("a", gpu.stream), gputime::region!("b", stream));
        let meanwhile = || {
            eventually(|| {
                launch();
                // Each context keeps 1,024 spare pairs, and a few for its clock and this thread.
                sim::live_events() < 2 * 2 * (1024 + 200)
            });
        };
        spin(&gpu, &gpu.stream, 500 * MS);
        spin(&tracked, &stream, 500 * MS);
        with_idle_threads(100, || (0..65).for_each(|_| launch()), meanwhile);
        assert_eq!(report(&handle).lost, 0);
    });
}
