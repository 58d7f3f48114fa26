//! Memory is bounded, and what does not fit is counted.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context as TaskContext, Waker};

use gputime::gpu_timed;
use gputime::report::{Loss, Quality};
use gputime_testkit::resident_bytes;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::common::*;

#[gpu_timed]
pub fn nothing() {}

#[test]
fn memory_stays_flat_over_millions_of_calls_and_each_is_counted_or_lost() {
    own_process(&[("GPUTIME_MAX_PENDING", "10000")], || {
        let calls = if cfg!(debug_assertions) { 1_000_000 } else { 10_000_000 };
        let (layer, handle) = gputime::layer();
        tracing_subscriber::registry().with(layer).init();
        (0..calls / 5).for_each(|_| nothing());
        let warm = resident_bytes();
        (calls / 5..calls).for_each(|_| nothing());
        let growth = resident_bytes().saturating_sub(warm);
        assert!(growth < 12 << 20, "grew by {growth} bytes");
        gputime::flush(LONG);
        let report = handle.snapshot();
        assert_eq!((row(&report, "nothing").calls + report.lost, report.pending), (calls, 0));
    });
}

/// Blocks in each event for as long as the gate is locked.
pub struct Gated(pub Arc<Mutex<()>>);

impl<S: Subscriber> Layer<S> for Gated {
    fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
        drop(self.0.lock());
    }
}

#[test]
fn a_subscriber_that_blocks_costs_the_newest_calls_and_never_the_program() {
    own_process(&[], || {
        let (gpu, gate) = (gpu(), Arc::new(Mutex::new(())));
        let (layer, handle) = gputime::layer();
        tracing_subscriber::registry().with(Gated(Arc::clone(&gate))).with(layer).init();
        let closed = gate.lock().unwrap();
        (0..100_000).for_each(|_| spin(&gpu, &gpu.stream, 0));
        assert!(handle.report().pending >= 65_536);
        drop(closed);

        gputime::flush(LONG);
        let report = handle.snapshot();
        let spin = row(&report, "spin");
        assert_eq!(spin.calls + report.losses[&Loss::DroppedCall], 100_000);
        assert!((65_536..=80_000).contains(&spin.calls), "{report}");
        assert_eq!(spin.quality, Some(Quality::Partial));
    });
}

#[test]
fn operations_past_the_cap_are_counted_and_still_launched() {
    #[gpu_timed]
    fn many(gpu: &Gpu) {
        use cudarc::driver::PushKernelArg;
        for ns in [300 * MS].into_iter().chain([0; 299]) {
            unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.unwrap();
        }
    }
    own_process(&[("GPUTIME_MAX_PENDING", "100")], || {
        let gpu = gpu();
        undisturbed(|| {
            let timing = Timing::new();
            timing.run(|| many(&gpu));
            let (lost, timed) = (timing.report().lost, timing.events.ops().len() as u64);
            assert_eq!(timing.report().losses.get(&Loss::Backlog).unwrap_or(&0), &lost);
            assert!(timed >= 100 && timed + lost == 300, "{timed} timed, {lost} lost");
            // More fit only if the first kernel ended before the last was launched.
            tolerance(timed == 100, format_args!("{timed} were timed"));
        });
    });
}

#[test]
fn deep_recursion_is_one_row() {
    #[gpu_timed]
    fn descend(depth: u32) {
        if depth > 0 {
            descend(depth - 1);
        }
    }
    let _turn = take_turn();
    let report = report_of(|| descend(300));
    assert_eq!((report.paths.len(), report.paths[0].calls), (1, 301));
    assert_eq!(report.paths[0].host_ns, report.paths[0].first.unwrap().host_ns);
}

#[test]
fn past_the_cap_on_paths_functions_keep_their_counts() {
    macro_rules! functions {
        ($($name:ident)*) => {
            $(#[gpu_timed]
            fn $name(depth: u32) {
                descend(depth);
            })*
            fn descend(depth: u32) {
                if depth > 0 {
                    $($name(depth - 1);)*
                }
            }
        };
    }
    functions!(a b c d e f g h i j);
    own_process(&[], || {
        let report = report_of(|| descend(4));
        assert!(
            report.paths.len() <= 2048 + 11 && report.paths.iter().any(|row| row.id == "(other)")
        );
        assert_eq!(row(&report, "j").calls, 1111);
    });
}

#[test]
fn a_layer_that_panics_or_calls_a_timed_function_does_not_end_timing() {
    struct Unruly;
    impl<S: Subscriber> Layer<S> for Unruly {
        fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
            nothing();
            gputime::flush(LONG);
            std::panic::resume_unwind(Box::new(()));
        }
    }
    own_process(&[], || {
        let (layer, handle) = gputime::layer();
        tracing_subscriber::registry().with(layer).with(Unruly).init();
        for calls in 1..=3 {
            nothing();
            assert!(gputime::flush(LONG).complete);
            assert_eq!(row(&handle.snapshot(), "nothing").calls, calls);
        }
    });
}

#[test]
fn handles_are_capped_and_a_dropped_recursive_call_counts_once() {
    #[gpu_timed]
    fn descend(depth: u32) {
        if depth > 0 {
            descend(depth - 1);
        }
    }
    #[gpu_timed]
    fn hoards() {
        drop((0..10).map(|_| gputime::CallHandle::current()).collect::<Vec<_>>());
    }
    own_process(&[("GPUTIME_MAX_PENDING", "2")], || {
        let report = report_of(|| descend(4));
        assert_eq!(
            (row(&report, "descend").calls, row(&report, "descend").lost, report.lost),
            (2, 3, 3)
        );
        assert_eq!(report_of(hoards).losses[&Loss::Backlog], 9);
    });
}

#[gpu_timed]
async fn never_ends() {
    std::future::pending::<()>().await;
}

fn forget_a_future() {
    let mut future = Box::pin(never_ends());
    assert!(future.as_mut().poll(&mut TaskContext::from_waker(Waker::noop())).is_pending());
    std::mem::forget(future);
}

#[test]
fn calls_that_never_end_leave_room_for_others() {
    #[gpu_timed]
    fn forgets() {
        forget_a_future();
    }
    own_process(&[("GPUTIME_MAX_PENDING", "200")], || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| (0..1000).for_each(|_| forget_a_future()));
        let forget_guard = |_| std::mem::forget(gputime::region!("forgotten", gpu.stream));
        let forget_guards = || timing.run(|| (0..300).for_each(forget_guard));
        std::thread::scope(|threads| threads.spawn(forget_guards).join().unwrap());
        assert_eq!(timing.report().pending, 0);
        // Each of these waits for its callee.
        for round in 1..=5 {
            timing.run(|| (0..100).for_each(|_| forgets()));
            assert_eq!(timing.report().pending, round * 100);
        }
        timing.run(|| (0..200).for_each(|_| nothing()));
        let report = timing.report();
        assert_eq!((row(&report, "nothing").calls, report.lost), (200, 0));
    });
}

#[test]
fn futures_that_end_on_another_thread_count_against_the_cap() {
    own_process(&[("GPUTIME_MAX_PENDING", "100")], || {
        let (gate, (layer, handle)) = (Arc::new(Mutex::new(())), gputime::layer());
        tracing_subscriber::registry().with(Gated(Arc::clone(&gate))).with(layer).init();
        let closed = gate.lock().unwrap();
        for _ in 0..30 {
            let mut futures: Vec<_> = (0..10).map(|_| Box::pin(never_ends())).collect();
            for future in &mut futures {
                _ = future.as_mut().poll(&mut TaskContext::from_waker(Waker::noop()));
            }
            std::thread::spawn(|| drop(futures)).join().unwrap();
        }
        drop(closed);
        assert!(gputime::flush(LONG).complete);
        let report = handle.snapshot();
        let timed = row(&report, "never_ends").calls;
        assert!((100..=110).contains(&timed) && timed + report.lost == 300, "{report}");
    });
}

#[test]
fn each_subscriber_hears_of_its_own_dropped_calls() {
    #[gpu_timed]
    fn fills(timings: &[Timing; 2]) {
        for _ in 0..10 {
            timings[0].run(nothing);
            timings[1].run(|| (0..2).for_each(|_| nothing()));
        }
    }
    own_process(&[("GPUTIME_MAX_PENDING", "1")], || {
        let timings = [Timing::new(), Timing::new()];
        report_of(|| fills(&timings));
        assert_eq!(timings.map(|timing| timing.report().losses[&Loss::DroppedCall]), [10, 20]);
    });
}

#[test]
fn a_pending_call_may_be_the_last_to_hold_any_depth_of_spans() {
    const DEPTH: u64 = 200_000;
    struct Closes(Arc<AtomicU64>);
    impl<S: Subscriber> Layer<S> for Closes {
        fn on_close(&self, _: tracing::Id, _: Context<'_, S>) {
            self.0.fetch_add(1, Relaxed);
        }
    }
    #[gpu_timed]
    fn stays_pending() -> gputime::CallHandle {
        gputime::CallHandle::current()
    }
    own_process(&[], || {
        let (closed, (layer, handle)) = (Arc::<AtomicU64>::default(), gputime::layer());
        tracing_subscriber::registry().with(Closes(Arc::clone(&closed))).with(layer).init();
        let nest = |parent, _| tracing::info_span!(parent: &parent, "nested");
        let call = (0..DEPTH).fold(tracing::Span::none(), nest).in_scope(stays_pending);
        assert_eq!((gputime::flush(LONG).pending, closed.load(Relaxed)), (1, 0));
        drop(call);
        assert!(gputime::flush(LONG).complete);
        assert_eq!(row(&handle.snapshot(), "stays_pending").calls, 1);
        assert_eq!(closed.load(Relaxed), DEPTH + 1);
    });
}
