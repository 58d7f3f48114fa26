//! A process may end, fork or reset its device with calls pending.

use cudarc::driver::sys;
use tracing_subscriber::prelude::*;

use crate::common::*;

/// Leaves the collector busy with calls that finish one after another.
fn leave_calls_pending() -> Gpu {
    tracing_subscriber::registry().with(gputime::layer().0).init();
    let gpu = Gpu::new().unwrap();
    (0..200).for_each(|_| spin(&gpu, &gpu.stream, 50 * US));
    sleep(fastrand::u64(..4 * MS));
    gpu
}

/// A real context takes a second to make, so there the default is a few runs.
fn exits_cleanly_every_time(body: impl FnOnce()) {
    if is_child() {
        return body();
    }
    let gpu = gpu();
    let runs = std::env::var("GPUTIME_TEST_EXITS").map(|runs| runs.parse().unwrap());
    let runs: usize = runs.unwrap_or(if gpu.is_simulated() { 100 } else { 4 });
    let name = std::thread::current().name().unwrap().to_owned();
    let workers = std::thread::available_parallelism().unwrap().get().min(8);
    std::thread::scope(|threads| {
        for worker in 0..workers {
            let name = &name;
            threads.spawn(move || {
                (worker..runs).step_by(workers).for_each(|_| _ = run_child(name, &[]))
            });
        }
    });
}

#[test]
fn main_returns() {
    exits_cleanly_every_time(|| std::mem::forget(leave_calls_pending()));
}

#[test]
fn the_process_exits_inside_a_timed_call() {
    exits_cleanly_every_time(|| {
        let gpu = leave_calls_pending();
        let _region = gputime::region!("exits", gpu.stream);
        std::process::exit(0);
    });
}

#[test]
fn the_context_is_dropped() {
    exits_cleanly_every_time(|| {
        drop(leave_calls_pending());
        // Sometimes the exit meets the collector as it lets go of the context.
        sleep(if fastrand::u8(..8) == 0 { fastrand::u64(240 * MS..300 * MS) } else { 0 });
    });
}

#[test]
#[cfg(unix)]
fn the_process_forks() {
    #[gputime::gpu_timed]
    fn host_only() {}

    exits_cleanly_every_time(|| {
        let gpu = leave_calls_pending();
        let region = gputime::region!("forks", gpu.stream);
        let child = unsafe { libc::fork() };
        drop(region);
        host_only();
        assert!(gputime::flush(LONG).complete);
        if child == 0 {
            unsafe { libc::_exit(0) };
        }
        let mut status = -1;
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
    });
}

#[test]
fn timing_goes_on_after_a_flush_and_a_device_reset() {
    exits_cleanly_every_time(|| {
        let timing = Timing::new();
        for _ in 0..2 {
            let gpu = Gpu::new().unwrap();
            timing.run(|| spin(&gpu, &gpu.stream, MS));
            assert!(gputime::flush(LONG).complete);
            unsafe { sys::cuDevicePrimaryCtxReset_v2(gpu.context.cu_device()) }.result().unwrap();
            // Its module went with the context.
            std::mem::forget(gpu);
        }
        let report = timing.report();
        assert_eq!((row(&report, "spin").calls, report.lost), (2, 0));
        assert!(row(&report, "spin").gpu_ns >= Some(19 * MS / 10));
    });
}
