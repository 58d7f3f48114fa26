//! Under a budget, calls that are too long to be drawn: they count as lost, and hide nothing.

use gputime::report::{Loss, Quality};
use gputime::{CallHandle, gpu_timed};

use super::budget::{budgeted, slowed_gpu, step, until_windows};
use crate::common::*;

#[gpu_timed]
fn serve<T>(work: impl FnOnce() -> T) -> T {
    work()
}

fn on_another_thread<T: Send>(timing: &Timing, work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| timing.run(work)).join().unwrap())
}

/// The first second of the call may be lost.
fn served(in_a_gap: bool) {
    let (gpu, timing) = (slowed_gpu(), Timing::new());
    let gpu = &*gpu;
    let mut steps = timing.run(|| until_windows(&timing, in_a_gap.into(), || step(gpu)));
    steps += timing.run(|| serve(|| until_windows(&timing, 9, || step(gpu))));
    let report = timing.report();
    assert_eq!(row(&report, "serve").quality, Some(Quality::Partial), "{report}");
    assert!((steps / 3..=steps).contains(&row(&report, "step").calls), "{steps} in\n{report}");
}

#[test]
fn one_that_began_in_a_window_gives_way_to_its_callees() {
    let child = own_process(&budgeted("20%"), || served(false));
    assert!(
        child.is_none_or(|child| child.stderr.contains("`serve` takes too long for the budget"))
    );
}

#[test]
fn so_does_one_that_was_left_out() {
    own_process(&budgeted("20%"), || served(true));
}

#[test]
fn so_does_its_handle() {
    own_process(&budgeted("20%"), || {
        let (gpu, timing) = (slowed_gpu(), Timing::new());
        let gpu = &*gpu;
        let mut steps = timing.run(|| until_windows(&timing, 1, || step(gpu)));
        let handle = timing.run(|| serve(CallHandle::current));
        steps += on_another_thread(&timing, || {
            handle.in_scope(|| until_windows(&timing, 9, || step(gpu)))
        });
        let report = timing.report();
        assert!((steps / 3..=steps).contains(&row(&report, "step").calls), "{steps} in\n{report}");
    });
}

#[test]
fn it_adopts_no_more_work() {
    own_process(&[&budgeted("20%")[..], &[("GPUTIME_ADOPT", "on")]].concat(), || {
        let (gpu, timing) = (slowed_gpu(), Timing::new());
        let gpu = &*gpu;
        let launch = || {
            spin_untimed(gpu, &gpu.stream, 400 * US);
            gpu.stream.synchronize().unwrap();
        };
        timing.run(|| serve(|| on_another_thread(&timing, || until_windows(&timing, 3, launch))));
        assert_eq!(row(&timing.report(), "(untimed)").quality, Some(Quality::Estimate));
    });
}

#[test]
fn each_is_counted_among_the_short_calls_of_its_function() {
    own_process(&budgeted("20%"), || {
        let (gpu, timing) = (slowed_gpu(), Timing::new());
        timing.run(|| {
            until_windows(&timing, 1, || serve(|| step(&gpu)));
            serve(|| until_windows(&timing, 6, || step(&gpu)));
            serve(|| {
                (0..2500).for_each(|_| {
                    step(&gpu);
                    sleep(100 * US);
                })
            });
        });
        let report = timing.report();
        assert_eq!(
            (row(&report, "serve").lost, report.losses[&Loss::Outlasted]),
            (2, 2),
            "{report}"
        );
    });
}

#[test]
fn under_events_one_does_not_spend_the_budget_for_ever() {
    own_process(&[("GPUTIME_BUDGET", "1%"), ("GPUTIME_ENGINE", "events")], || {
        let (gpu, launches) = (gpu(), 60_000);
        let report = report_of(|| {
            serve(|| (0..launches).for_each(|_| spin(&gpu, &gpu.stream, 50 * US)));
            gpu.stream.synchronize().unwrap();
        });
        assert_eq!((row(&report, "spin").calls, report.lost), (launches, 1), "{report}");
        assert!(report.operations.unwrap()[0].duration.count < launches / 2);
    });
}
