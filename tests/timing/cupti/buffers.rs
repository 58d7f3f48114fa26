//! Records come in good time, and the memory that holds them is bounded and given back.

use std::sync::Barrier;

use cudarc::driver::sys;
use gputime::report::Loss;
use gputime_testkit::resident_bytes;
use tracing_subscriber::prelude::*;

use super::{CUPTI, SIMULATED, attach};
use crate::common::*;

/// Outlasts any test.
const FOR_EVER: u64 = 60_000 * MS;
const MIB: u64 = 1 << 20;

/// Ends the process without waiting for the device.
fn leave() {
    unsafe { libc::_exit(0) }
}

#[test]
fn calls_behind_a_kernel_that_stays_are_reported_and_none_is_dropped() {
    const CALLS: u64 = 30_000;
    let child = own_process(&[CUPTI, ("GPUTIME_MAX_PENDING", "20000")], || {
        let (layer, handle) = gputime::layer();
        tracing_subscriber::registry().with(layer).init();
        let gpu = Gpu::new().unwrap();
        let [long, short] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
        gputime::region!("stays", long, || spin_untimed(&gpu, &long, FOR_EVER));
        let reported = || handle.snapshot().function("spin").map_or(0, |row| row.calls);
        for made in 1..=CALLS {
            spin(&gpu, &short, 0);
            short.synchronize().unwrap();
            // However slow the collector is, it gets the time to keep up.
            if made % 5000 == 0 {
                eventually(|| made - reported() < 15_000);
            }
        }
        let report = handle.report();
        assert_eq!(row(&report, "stays").lost, 1, "{report}");
        assert_eq!(Vec::from_iter(report.losses.keys()), [&Loss::NoRecord], "{report}");
        eventually(|| reported() == CALLS);
        // One more may have been running at the moment when the records were freed.
        assert!(handle.snapshot().lost <= 2, "{report}");
        let running = unsafe { sys::cuStreamQuery(long.cu_stream()) };
        assert_eq!(running, sys::CUresult::CUDA_ERROR_NOT_READY);
        leave();
    });
    assert!(child.is_none_or(|child| child.stderr.matches("CUPTI withholds").count() == 1));
}

#[test]
fn calls_that_are_dropped_behind_it_before_a_flush_is_forced_name_it_as_a_cause() {
    own_process(&[CUPTI, ("GPUTIME_MAX_PENDING", "100")], || {
        let (gpu, timing) = (Gpu::new().unwrap(), Timing::new());
        let [long, short] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
        spin_untimed(&gpu, &long, FOR_EVER);
        timing.run(|| (0..200).for_each(|_| spin(&gpu, &short, 0)));
        eventually(|| timing.handle.snapshot().lost > 0);
        let table = timing.handle.snapshot().to_string();
        assert!(Vec::from_iter(table.split_whitespace()).join(" ").contains("a long kernel"));
        leave();
    });
}

#[test]
fn a_long_kernel_with_little_behind_it_keeps_its_time() {
    own_process(&[CUPTI], || {
        let gpu = gpu();
        let [long, short] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
        let report = report_of(|| {
            gputime::region!("long", long, || spin_untimed(&gpu, &long, 500 * MS));
            (0..5000).for_each(|_| spin(&gpu, &short, 0));
        });
        assert_measured(row(&report, "long"), 500 * MS);
        assert_eq!((row(&report, "spin").calls, report.lost), (5000, 0));
    });
}

#[test]
fn a_long_kernel_holds_up_no_launch_of_another_thread() {
    own_process(&[CUPTI], || {
        let (gpu, timing) = (Gpu::new().unwrap(), Timing::new());
        let [long, short] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
        spin_untimed(&gpu, &long, FOR_EVER);
        std::thread::scope(|threads| _ = threads.spawn(|| timing.run(|| spin(&gpu, &short, MS))));
        eventually(|| timing.events.calls("spin").len() == 1);
        leave();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_collector_that_lags_behind_eight_threads_loses_no_record() {
    const STEPS: u64 = 600;
    own_process(&[CUPTI, ("GPUTIME_MAX_PENDING", "2000000")], || {
        let (layer, handle) = gputime::layer();
        tracing_subscriber::registry().with(layer).init();
        let gpu = Gpu::new().unwrap();
        let launch = || {
            let stream = gpu.context.new_stream().unwrap();
            for _ in 0..STEPS {
                gputime::region!("step", stream, || {
                    (0..100).for_each(|_| spin_untimed(&gpu, &stream, US));
                });
                stream.synchronize().unwrap();
            }
        };
        std::thread::scope(|threads| (0..8).for_each(|_| _ = threads.spawn(launch)));
        assert!(gputime::flush(LONG).complete);
        let report = handle.snapshot();
        let (step, ops) = (row(&report, "step"), report.operations.iter().flatten());
        let kernels: u64 = ops.filter(|op| op.function == step.id).map(|op| op.count).sum();
        assert_eq!((kernels, report.lost), (8 * STEPS * 100, 0), "{report}");
    });
}

#[test]
#[cfg_attr(windows, ignore = "under wine, each thread's stack is resident")]
fn idle_threads_hold_little_memory_and_give_it_back() {
    const THREADS: usize = 2000;
    own_process(SIMULATED, || {
        attach();
        let gpu = Gpu::new().unwrap();
        let (before, barrier) = (resident_bytes(), Barrier::new(THREADS + 1));
        std::thread::scope(|threads| {
            for _ in 0..THREADS {
                threads.spawn(|| {
                    spin_untimed(&gpu, &gpu.stream, 0);
                    barrier.wait();
                    barrier.wait();
                });
            }
            barrier.wait();
            let (held, grown) = (sim::cupti_held_bytes(), resident_bytes() - before);
            let began = std::time::Instant::now();
            while sim::cupti_held_bytes() > 0 && began.elapsed() < LONG {
                sleep(5 * MS);
            }
            let left = sim::cupti_held_bytes();
            barrier.wait();
            assert!(held <= 8 * MIB && grown < 100 * MIB && left == 0, "{held}, {grown}, {left}");
        });
    });
}

#[test]
fn a_buffer_that_a_flush_has_closed_is_not_taken_for_a_full_one() {
    const LAUNCHES: u64 = 30;
    own_process(SIMULATED, || {
        let (gpu, timing) = (Gpu::new().unwrap(), Timing::new());
        timing.run(|| {
            spin(&gpu, &gpu.stream, FOR_EVER);
            for _ in 1..LAUNCHES {
                sleep(40 * MS);
                spin(&gpu, &gpu.stream, 0);
            }
        });
        let held = sim::cupti_held_bytes();
        assert!((1..=LAUNCHES * 4096).contains(&held), "{held} bytes");
        leave();
    });
}

#[test]
fn untimed_launches_behind_a_kernel_that_stays_take_bounded_memory() {
    own_process(SIMULATED, || {
        attach();
        let gpu = Gpu::new().unwrap();
        let [long, short] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
        spin_untimed(&gpu, &long, FOR_EVER);
        // Their records come to 72 MiB.
        (0..350_000).for_each(|_| spin_untimed(&gpu, &short, 0));
        eventually(|| sim::cupti_held_bytes() == 0);
        leave();
    });
}
