//! Failures come back as errors, and leave nothing behind.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use gputime::benchmark::{Error, named};
use gputime::report::Quality;

use crate::common::*;

#[test]
fn the_closures_error_is_returned_at_once() {
    let gpu = gpu();
    for failing in [1, 2, 40] {
        let mut runs = 0;
        let found = gputime::bench(&gpu.stream, || {
            runs += 1;
            if runs == failing { Err("mine") } else { Ok(()) }
        });
        assert_eq!((found.unwrap_err(), runs), (Error::Work("mine"), failing));
    }
}

#[test]
fn timing_goes_on_after_the_closure_panics() {
    let gpu = gpu();
    let report = report_of(|| {
        let work = || -> () { panic!("mine") };
        assert!(catch_unwind(AssertUnwindSafe(|| gputime::bench(&gpu.stream, work))).is_err());
        spin(&gpu, &gpu.stream, US);
    });
    assert_eq!(row(&report, "spin").calls, 1);
}

#[test]
fn odd_settings_and_no_work_still_give_a_result() {
    let gpu = gpu();
    let settings = named("").max_time(Duration::ZERO).target_percent(f64::NAN);
    let found = settings.run(&gpu.stream, || ()).unwrap();
    assert!(found.samples_ns.len() >= 5 && found.median_ns >= 500, "{found}");
}

#[test]
fn driver_failures_are_errors_and_leak_no_events() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        let (events, run) = (sim::live_events(), || gputime::bench(&gpu.stream, || ()));
        for (call, skip) in [("cuEventCreate", 1), ("cuLaunchKernel", 5), ("cuEventRecord", 101)] {
            sim::fail(call, 2, skip, 1);
            assert_eq!(run().unwrap_err(), Error::Driver(2), "{call}");
        }
        sim::bad_elapsed(f32::NAN, 3);
        assert!(run().is_ok());
        sim::bad_elapsed(-1.0, u64::MAX);
        assert_eq!(run().unwrap_err(), Error::BadReading);
        assert_eq!(sim::live_events(), events);
    });
}

#[test]
fn blocking_launches_give_a_bound() {
    own_process(&[("CUDA_LAUNCH_BLOCKING", "1")], || {
        let gpu = gpu();
        let settings = named("blocks").max_time(Duration::from_millis(50));
        let found =
            settings.run(&gpu.stream, || spin_untimed(&gpu, &gpu.stream, 100 * US)).unwrap();
        assert!(found.quality == Quality::Bound && found.median_ns >= 100 * US, "{found}");
    });
}
