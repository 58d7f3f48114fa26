//! A run under a budget, which needs a process of its own, goes through the command.

#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "command/common.rs"]
mod common;

use std::fs::{self, File};
use std::time::{Duration, Instant};

use common::{Folder, assert_has, line};
use cudarc::driver::PushKernelArg;
use gputime::report::Quality;
use gputime::{Engine, Report, gpu_timed};
use gputime_testkit::{Gpu, ONE_THREAD, sim};
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

const LONG: Duration = Duration::from_secs(120);

#[gpu_timed]
fn step(gpu: &Gpu) {
    // SAFETY: the kernel takes one `u64`.
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&400_000u64).launch(ONE_THREAD) }.unwrap();
    gpu.stream.synchronize().unwrap();
}

/// Runs for three windows, with its log in the file `log`.
fn run_in(folder: &Folder) -> Report {
    // SAFETY: this is the only test in the process, and it has started no thread.
    unsafe {
        std::env::set_var("GPUTIME_TEST_DRIVER", "sim");
        // It would override the builder's.
        std::env::remove_var("GPUTIME_ENGINE");
    }
    // Timing everything must not fit in the budget.
    sim::slow_cupti(Duration::from_micros(100), Duration::from_micros(100));
    let gpu = Gpu::new().unwrap();
    let (layer, handle) = gputime::builder().engine(Engine::Cupti).budget(20.0).layer();
    let log = fmt::layer().json().with_writer(File::create(folder.0.path().join("log")).unwrap());
    tracing_subscriber::registry().with(layer).with(log).init();
    let began = Instant::now();
    while handle.snapshot().windows.is_none_or(|windows| windows.count < 3) {
        assert!(began.elapsed() < LONG, "{}", handle.snapshot());
        (0..100).for_each(|_| step(&gpu));
    }
    gputime::set_enabled(false);
    // A window that has opened meanwhile has events to come.
    loop {
        assert!(gputime::flush(LONG).complete);
        let mut live = handle.snapshot();
        (live.driver, live.pending, live.off) = (None, 0, false);
        let rebuilt = folder.run("report log -f json").parsed();
        if rebuilt == live || began.elapsed() > LONG {
            assert_eq!(rebuilt, live);
            return live;
        }
    }
}

#[test]
fn its_log_gives_its_report_and_that_merges_and_compares_as_an_estimate() {
    let folder = Folder::new();
    let live = run_in(&folder);
    assert_eq!(live.overhead.budget_ppm, Some(200_000));
    fs::write(folder.0.path().join("saved"), live.to_json()).unwrap();

    let ran = folder.run("merge saved log -f json");
    assert!(!ran.err.contains("different rates"), "{ran:#?}");
    let merged = ran.parsed();
    let sums = |report: &Report| {
        let ([low, high], windows) = (report.gpu_range_ns.unwrap(), report.windows.unwrap());
        let row = report.function("step").unwrap();
        [row.calls, row.gpu_ns.unwrap(), low, high, windows.count, windows.pause_ns]
    };
    assert_eq!(sums(&merged), sums(&live).map(|figure| 2 * figure));
    assert_eq!(merged.function("step").unwrap().quality, Some(Quality::Estimate));
    assert_eq!(merged.overhead, live.overhead);

    // Its calls are only as many samples as it has windows.
    assert!(live.function("step").unwrap().gpu_per_call.as_ref().unwrap().count >= 5);
    let verdict = |windows| {
        let mut report = live.clone();
        report.windows.as_mut().unwrap().count = windows;
        let folder = Folder::new().with("a", report.to_json()).with("b", report.to_json());
        line(&folder.run("diff a b --fail-above 50%").ok(), "step  ").to_owned()
    };
    assert_has(&verdict(4), &["too few samples"]);
    assert!(verdict(40).ends_with("ok"), "{}", verdict(40));
}
