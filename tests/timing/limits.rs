//! Memory is bounded, and what does not fit is counted.

use std::sync::{Arc, Mutex};

use gputime::gpu_timed;
use gputime::report::{Loss, Quality};
use gputime_testkit::resident_bytes;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::common::*;

#[gpu_timed]
fn nothing() {}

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
struct Gated(Arc<Mutex<()>>);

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
            assert_eq!(timing.report().losses[&Loss::Backlog], 200);
            assert_eq!(timing.events.ops().len(), 100);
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
