//! Windows on demand: what they time.

mod crowded;
mod switching;

use std::time::Duration;

use cudarc::driver::CudaStream;
use gputime::report::{Loss, Quality};
use gputime::{CallHandle, gpu_timed};

use crate::common::*;

const OFF: &[(&str, &str)] = &[("GPUTIME", "off"), ("GPUTIME_ENGINE", "")];
const SHORT: Duration = Duration::from_millis(200);

/// Its kernels are in a helper, so only CUPTI sees them.
#[gpu_timed]
fn step(gpu: &Gpu, stream: &CudaStream, between: impl FnOnce()) {
    spin_untimed(gpu, stream, MS);
    between();
    spin_untimed(gpu, stream, MS);
    stream.synchronize().unwrap();
}

/// A subscriber hears of windows once it has had an event.
fn await_end(timing: &Timing, windows: usize) {
    eventually(|| timing.events.windows().len() >= windows);
}

#[test]
fn only_what_is_in_the_window_is_timed() {
    own_process(OFF, || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            step(&gpu, &gpu.stream, || ());
            gputime::window(SHORT);
            step(&gpu, &gpu.stream, || assert!(gputime::is_enabled()));
            await_end(&timing, 1);
            step(&gpu, &gpu.stream, || assert!(!gputime::is_enabled()));
        });
        let report = timing.report();
        assert_eq!(
            (report.engine.as_str(), tree(&report), report.lost),
            ("cupti", vec!["step 1".into()], 0)
        );
        assert_measured(row(&report, "step"), 2 * MS);
        let windows = report.windows.unwrap();
        assert!(windows.count == 1 && windows.open_ns >= 200 * MS && windows.pause_ns > 0);
        assert!(report.to_string().contains("Switching CUPTI held up the program"), "{report}");
    });
}

#[test]
fn a_call_that_began_in_the_window_is_waited_for_and_so_is_its_handle() {
    #[gpu_timed]
    fn hands_on() -> CallHandle {
        CallHandle::current()
    }
    own_process(OFF, || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            gputime::window(SHORT);
            let handle = hands_on();
            step(&gpu, &gpu.stream, || {
                sleep(300 * MS);
                spin(&gpu, &gpu.stream, MS);
            });
            step(&gpu, &gpu.stream, || ());
            handle.in_scope(|| spin_untimed(&gpu, &gpu.stream, 5 * MS));
        });
        let report = timing.report();
        assert_eq!(tree(&report), ["hands_on 1", "step 1", "step/spin 1"]);
        assert_measured(row(&report, "step"), 3 * MS);
        assert_measured(row(&report, "hands_on"), 5 * MS);
    });
}

#[test]
fn a_call_that_outlasts_the_window_is_marked_and_takes_nothing_from_the_next() {
    own_process(OFF, || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            gputime::window(SHORT);
            step(&gpu, &gpu.stream, || {
                await_end(&timing, 1);
                gputime::window(SHORT);
            });
        });
        let report = timing.report();
        assert_eq!(report.losses, [(Loss::Outlasted, 1)].into());
        assert_eq!(row(&report, "step").quality, Some(Quality::Partial));
        assert_eq!(row(&report, "step").gpu_per_call, None);
        ["step", "(untimed)"]
            .into_iter()
            .for_each(|name| assert_near(row(&report, name).gpu_ns, MS));
        assert!(report.to_string().contains("1 call lost"), "{report}");
    });
}

#[test]
fn a_call_that_began_before_the_window_has_no_row() {
    own_process(OFF, || {
        let gpu = gpu();
        let report = report_of(|| {
            step(&gpu, &gpu.stream, || {
                gputime::window(SHORT);
                spin(&gpu, &gpu.stream, 3 * MS);
            });
        });
        assert_eq!(tree(&report), ["spin 1"]);
        assert_near(row(&report, "(untimed)").gpu_ns, MS);
    });
}

#[test]
fn under_events_each_operation_is_timed_once_by_the_engine_of_its_call() {
    #[gpu_timed]
    fn outer(gpu: &Gpu, timing: &Timing) {
        use cudarc::driver::PushKernelArg;
        spin(gpu, &gpu.stream, MS);
        gputime::window(SHORT);
        spin(gpu, &gpu.stream, MS);
        gputime::region!("part", gpu.stream, || spin(gpu, &gpu.stream, MS));
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&MS).launch(ONE_THREAD) }.unwrap();
        await_end(timing, 1);
        spin(gpu, &gpu.stream, MS);
    }
    own_process(&[("GPUTIME_ENGINE", "")], || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| outer(&gpu, &timing));
        let (report, ops) = (timing.report(), timing.events.ops());
        let engines: Vec<_> = ops.iter().map(|op| op.text("engine")).collect();
        assert_eq!(engines, ["events", "cupti", "cupti", "events", "events"]);
        assert_eq!(
            (report.engine.as_str(), report.lost, report.function("(untimed)")),
            ("mixed", 0, None)
        );
    });
}

#[test]
fn an_engine_that_is_named_is_kept_and_nothing_is_sampled() {
    own_process(
        &[("GPUTIME", "off"), ("GPUTIME_ENGINE", "events"), ("GPUTIME_SAMPLE", "1000")],
        || {
            let gpu = gpu();
            gputime::window(Duration::MAX);
            let report = report_of(|| (0..5).for_each(|_| spin(&gpu, &gpu.stream, MS)));
            assert_eq!((report.engine.as_str(), row(&report, "spin").calls), ("events", 5));
            assert_eq!(report.operations.unwrap()[0].duration.count, 5);
        },
    );
}

#[test]
fn without_cupti_it_says_why_and_uses_events() {
    let child = own_process(&[OFF, &[("GPUTIME_CUPTI", "/no/such")]].concat(), || {
        let gpu = gpu();
        gputime::window(LONG);
        assert_not_short(report_of(|| spin(&gpu, &gpu.stream, MS)).gpu_ns, MS);
    });
    assert!(child.is_none_or(|child| {
        child.stderr.contains("a window uses the events engine, because there is no")
    }));
}

#[test]
fn timing_that_is_switched_on_in_a_window_outlasts_it() {
    own_process(&[("GPUTIME", "off"), super::CUPTI], || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            gputime::window(SHORT);
            gputime::set_enabled(true);
            step(&gpu, &gpu.stream, || ());
            await_end(&timing, 1);
            step(&gpu, &gpu.stream, || ());
        });
        assert_measured(row(&timing.report(), "step"), 4 * MS);
    });
}

#[test]
fn the_time_before_a_window_that_is_still_open_is_not_idle_time_and_nothing_is_a_sample() {
    own_process(&[OFF, &[("GPUTIME_SAMPLE", "64")]].concat(), || {
        let (gpu, timing) = (gpu(), Timing::new());
        gputime::window(SHORT);
        timing.run(|| step(&gpu, &gpu.stream, || ()));
        assert!(!timing.report().to_string().contains("GPUTIME_BUDGET"));
        await_end(&timing, 1);
        gputime::window(LONG);
        timing.run(|| step(&gpu, &gpu.stream, || ()));
        let report = timing.report();
        assert_eq!(
            (report.sample, report.idle.len(), report.windows.unwrap().has_gaps),
            (1, 0, true)
        );
    });
}

#[test]
fn a_call_that_outlasts_a_window_of_events_is_marked_too() {
    own_process(&[("GPUTIME", "off"), ("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        gputime::window(SHORT);
        let report =
            report_of(|| step(&gpu, &gpu.stream, || eventually(|| !gputime::is_enabled())));
        assert_eq!(report.losses, [(Loss::Outlasted, 1)].into());
    });
}

#[test]
fn calibration_in_a_window_is_that_of_its_engine() {
    own_process(OFF, || {
        let gpu = gpu();
        gputime::window(LONG);
        gputime::calibrate(&gpu.stream).unwrap();
        assert!(report_of(|| step(&gpu, &gpu.stream, || ())).operations.unwrap()[0].calibrated);
    });
}

#[test]
fn a_span_that_was_entered_before_the_window_can_be_entered_again_in_it() {
    own_process(&[OFF, &[("GPUTIME_SPANS", "model")]].concat(), || {
        let gpu = gpu();
        let report = report_of(|| {
            let layer = tracing::info_span!(target: "model", "layer");
            let _outer = layer.enter();
            gputime::window(LONG);
            layer.in_scope(|| spin_untimed(&gpu, &gpu.stream, MS));
            spin_untimed(&gpu, &gpu.stream, 5 * MS);
        });
        assert_measured(row(&report, "layer"), MS);
    });
}
