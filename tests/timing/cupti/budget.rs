//! A budget, held by windows under CUPTI and by sampling under events.

use std::time::{Duration, Instant};

use gputime::report::{Loss, Quality};
use gputime::{Report, gpu_timed};

use super::SIMULATED;
use crate::common::*;

/// Large, so that a short test has many windows. Without a toll the simulator might fit in it.
pub(super) fn budgeted(percent: &'static str) -> Vec<(&'static str, &'static str)> {
    [SIMULATED, &[("GPUTIME_ENGINE", ""), ("GPUTIME_BUDGET", percent)]].concat()
}

pub(super) fn slowed_gpu() -> Turn {
    sim::slow_cupti(Duration::from_micros(100), Duration::from_micros(100));
    gpu()
}

#[gpu_timed]
fn light(gpu: &Gpu) {
    spin_untimed(gpu, &gpu.stream, 100 * US);
}

#[gpu_timed]
pub(super) fn step(gpu: &Gpu) {
    light(gpu);
    spin_untimed(gpu, &gpu.stream, 300 * US);
    gpu.stream.synchronize().unwrap();
}

/// Repeats `work` until so many windows have ended, and returns how often.
pub(super) fn until_windows(timing: &Timing, windows: u64, mut work: impl FnMut()) -> u64 {
    let (began, mut count) = (Instant::now(), 0);
    while timing.handle.snapshot().windows.is_none_or(|ended| ended.count < windows) {
        assert!(began.elapsed() < 2 * LONG, "too few windows in\n{}", timing.report());
        (0..100).for_each(|_| work());
        count += 100;
    }
    count
}

#[track_caller]
fn assert_in_range(report: &Report, truth: u64) {
    let [low, high] = report.gpu_range_ns.unwrap();
    assert!((low..=high).contains(&truth), "{truth} ns in\n{report}");
}

#[test]
fn windows_stand_for_the_whole_run_and_keep_within_the_budget() {
    own_process(&budgeted("20%"), || {
        let (gpu, timing) = (slowed_gpu(), Timing::new());
        let steps = timing.run(|| until_windows(&timing, 8, || step(&gpu)));
        let report = timing.report();
        assert_eq!(
            (tree(&report), report.lost),
            (vec![format!("step {steps}"), format!("step/light {steps}")], 0)
        );
        assert_within(report.gpu_ns, steps * 400 * US, US);
        assert_within(row(&report, "light").gpu_ns, steps * 100 * US, US);
        assert_in_range(&report, steps * 400 * US);
        assert!(report.functions.iter().all(|row| row.quality == Some(Quality::Estimate)));
        assert!(sim::calls("cuptiFinalize") >= 8 && report.sample > 1);

        // The simulator's toll, for the launches that were timed.
        let calls = timing.events.calls("step");
        let spent = calls.len() as u64 * 400 * US;
        assert!(spent < report.wall_ns / 5 + 200 * MS, "{spent} ns in\n{report}");
        // A counter adds up the weights, and is behind by no more than the calls since a window or two.
        let weights: u64 = calls.iter().filter_map(|call| call.number("weight")).sum();
        assert!((steps / 2..=steps).contains(&weights), "{weights} of {steps}");
    });
}

#[test]
fn a_program_that_is_cheap_to_time_is_timed_whole() {
    own_process(&[("GPUTIME_BUDGET", "50%"), ("GPUTIME_ENGINE", "")], || {
        let gpu = gpu();
        let report = report_of(|| {
            (0..40).for_each(|_| {
                spin(&gpu, &gpu.stream, 10 * MS);
                gpu.stream.synchronize().unwrap();
            })
        });
        assert_eq!(
            (report.engine.as_str(), report.sample, report.windows.unwrap().count),
            ("cupti", 1, 0)
        );
        assert_measured(row(&report, "spin"), 400 * MS);
    });
}

#[test]
fn a_function_that_no_window_meets_is_counted_as_lost() {
    own_process(&budgeted("0.1%"), || {
        let (gpu, timing) = (slowed_gpu(), Timing::new());
        timing.run(|| {
            until_windows(&timing, 1, || step(&gpu));
            (0..3).for_each(|_| spin(&gpu, &gpu.stream, MS));
        });
        let report = timing.report();
        assert_eq!(report.losses, [(Loss::NeverDrawn, 3)].into());
        let missed = row(&report, "spin");
        assert_eq!(
            (missed.calls, missed.gpu_ns, missed.quality),
            (3, None, Some(Quality::Partial))
        );
        // The first window stood for itself, and is now all that is known.
        assert_eq!(row(&report, "step").quality, Some(Quality::Estimate));
    });
}

#[test]
fn work_outside_any_call_is_scaled_by_time() {
    own_process(&budgeted("20%"), || {
        let (gpu, timing) = (slowed_gpu(), Timing::new());
        let launch = || {
            spin_untimed(&gpu, &gpu.stream, 400 * US);
            gpu.stream.synchronize().unwrap();
        };
        timing.run(|| until_windows(&timing, 1, launch));
        undisturbed(|| {
            let timing = Timing::new();
            let truth = 400 * US * timing.run(|| until_windows(&timing, 8, launch));
            let report = timing.report();
            assert_eq!(row(&report, "(untimed)").quality, Some(Quality::Estimate));
            assert_within(report.gpu_ns, truth, truth / 4);
            assert!(
                report
                    .gpu_range_ns
                    .is_some_and(|[low, high]| low < truth && high > report.wall_ns / 2)
            );
        });
    });
}

#[test]
fn calibration_and_benchmarks_work_between_windows() {
    own_process(&budgeted("0.1%"), || {
        let (gpu, timing) = (slowed_gpu(), Timing::new());
        timing.run(|| until_windows(&timing, 1, || step(&gpu)));
        gputime::calibrate(&gpu.stream).unwrap();
        let result = gputime::bench(&gpu.stream, || light(&gpu)).unwrap();
        assert!(result.to_string().contains("light"), "{result}");
        // They may have shared a window, or had one each.
        eventually(|| {
            timing.run(|| step(&gpu));
            !sim::cupti_has_subscriber()
        });
        assert!(sim::calls("cuptiFinalize") >= 2);
    });
}

#[test]
fn under_events_the_sampling_adapts() {
    own_process(&[("GPUTIME_BUDGET", "1%"), ("GPUTIME_ENGINE", "events")], || {
        #[gpu_timed]
        fn batch(gpu: &Gpu) {
            (0..20).for_each(|_| spin(gpu, &gpu.stream, 50 * US));
            gpu.stream.synchronize().unwrap();
        }
        let (gpu, timing) = (gpu(), Timing::new());
        gputime::calibrate(&gpu.stream).unwrap();
        timing.run(|| (0..3000).for_each(|_| batch(&gpu)));
        let report = timing.report();
        assert_eq!(
            (report.engine.as_str(), row(&report, "batch").calls, report.lost),
            ("events", 3000, 0)
        );
        assert!(report.sample > 2 && report.overhead.budget_ppm == Some(10_000), "{report}");
        assert_in_range(&report, 3000 * MS);
        assert!(!report.to_string().contains("GPUTIME_SAMPLE"), "{report}");
    });
}

#[test]
fn a_budget_without_its_sign_or_that_comes_too_late_is_refused() {
    let child = own_process(&[("GPUTIME_BUDGET", "0.01")], || {
        let gpu = gpu();
        gputime::builder().budget(f64::NAN).apply();
        report_of(|| spin(&gpu, &gpu.stream, US));
        gputime::builder().budget(1.0).apply();
        assert_eq!(report_of(|| spin(&gpu, &gpu.stream, US)).overhead.budget_ppm, None);
    });
    for complaint in [
        "GPUTIME_BUDGET=\"0.01\": expected a percentage",
        "a budget of NaN%",
        "the engine has started",
    ] {
        assert!(child.as_ref().is_none_or(|child| child.stderr.contains(complaint)), "{child:?}");
    }
}

#[test]
fn spans_that_go_by_between_windows_are_all_counted_and_keep_their_tree() {
    // `init` keeps them from its registry too.
    for is_alone in ["", "1"] {
        let more = [("GPUTIME_SPANS", "model"), ("IS_ALONE", is_alone)];
        let child = own_process(&[&budgeted("20%")[..], &more].concat(), || {
            let (gpu, mut timing) = (slowed_gpu(), Timing::new());
            let guard =
                (std::env::var_os("IS_ALONE").is_some_and(|it| !it.is_empty())).then(gputime::init);
            if let Some(guard) = &guard {
                timing.handle = guard.handle().unwrap().clone();
                timing.dispatch = tracing::dispatcher::get_default(Clone::clone);
            }
            let steps = timing.run(|| {
                let outer = tracing::info_span!(target: "model", "outer");
                let inner = tracing::info_span!(target: "model", "inner");
                let steps = until_windows(&timing, 4, || {
                    let (first, second) = (outer.enter(), inner.enter());
                    inner.in_scope(|| spin_untimed(&gpu, &gpu.stream, 100 * US));
                    gpu.stream.synchronize().unwrap();
                    drop((first, second));
                });
                assert!(tracing::Span::current().is_none());
                steps
            });
            let report = timing.report();
            assert_eq!((row(&report, "outer").calls, report.paths.len()), (steps, 2));
            // A window may be shut between the two exits, since the outer call is left first.
            assert!(report.losses.keys().all(|loss| *loss == Loss::Outlasted), "{report}");
            assert_within(report.gpu_ns, steps * 100 * US, US);
        });
        let Some(child) = child else { return };
        assert!(!child.stderr.contains("did not enter it"), "{}", child.stderr);
    }
}

#[test]
fn the_range_allows_for_work_outside_any_call_that_no_window_has_met() {
    own_process(&budgeted("0.1%"), || {
        let (gpu, timing) = (slowed_gpu(), Timing::new());
        let steps = timing.run(|| {
            let steps = until_windows(&timing, 1, || step(&gpu));
            spin_untimed(&gpu, &gpu.stream, 900 * MS);
            gpu.stream.synchronize().unwrap();
            step(&gpu);
            steps + 1
        });
        assert_in_range(&timing.report(), steps * 400 * US + 900 * MS);
    });
}

#[test]
fn a_window_on_demand_does_not_put_off_the_budgets_next() {
    own_process(&budgeted("20%"), || {
        let (gpu, timing) = (slowed_gpu(), Timing::new());
        gputime::window(Duration::from_secs(6));
        timing.run(|| until_windows(&timing, 2, || step(&gpu)));
        let windows = timing.events.windows();
        // To pay for the six seconds would take at least eleven.
        let gap = windows[1].number("start_ns").unwrap() - windows[0].number("end_ns").unwrap();
        assert!(gap < 8000 * MS, "{gap}");
    });
}
