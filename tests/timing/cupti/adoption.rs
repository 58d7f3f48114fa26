//! Work from a library's thread, which has no timed call.

use std::thread;

use gputime::{CallHandle, gpu_timed};

use super::{CUPTI, LATE};
use crate::common::*;
use crate::threads::{install, report};
use crate::visits::elsewhere;

const ADOPT: &[(&str, &str)] = &[LATE[0], ("GPUTIME_ADOPT", "on")];

/// Blocks while a thread of this name launches, as libtorch does for a backward pass.
fn in_library(gpu: &Gpu, name: &str, ns: u64) {
    let launch = || spin_untimed(gpu, &gpu.stream, ns);
    thread::scope(|threads| {
        thread::Builder::new().name(name.to_owned()).spawn_scoped(threads, launch).unwrap();
    });
}

#[gpu_timed]
fn step(work: impl FnOnce()) {
    work();
}

#[gpu_timed]
fn backward(gpu: &Gpu) {
    in_library(gpu, "autograd", 10 * MS);
}

#[test]
fn the_innermost_call_of_the_one_busy_thread_adopts_the_work() {
    own_process(ADOPT, || {
        let gpu = gpu();
        undisturbed(|| {
            let report = report_of(|| {
                step(|| {
                    backward(&gpu);
                    in_library(&gpu, "autograd", MS);
                });
            });
            assert_measured(row(&report, "backward"), 10 * MS);
            assert_near(row(&report, "step").gpu_self_ns, MS);
            assert_eq!((&*report.engine, &*report.untimed_threads), ("cupti", &[][..]));
        });
    });
}

#[test]
fn with_two_active_calls_or_none_nobody_does() {
    own_process(ADOPT, || {
        let (gpu, handle) = (gpu(), install());
        step(|| elsewhere(|| backward(&gpu)));
        in_library(&gpu, "autograd", MS);
        let report = report(&handle);
        assert_eq!([row(&report, "step").gpu_ns, row(&report, "backward").gpu_ns], [None, None]);
        assert_not_short(report.untimed_threads[0].gpu_ns, 11 * MS);
    });
}

#[test]
fn threads_that_work_for_one_call_count_as_one() {
    own_process(ADOPT, || {
        let gpu = gpu();
        let report = report_of(|| {
            step(|| {
                let call = CallHandle::current();
                elsewhere(|| call.in_scope(|| in_library(&gpu, "autograd", MS)));
            });
        });
        assert_not_short(row(&report, "step").gpu_ns, MS);
    });
}

#[test]
fn a_task_adopts_only_while_it_is_polled() {
    #[gpu_timed]
    async fn task(gpu: &Gpu) {
        in_library(gpu, "autograd", US);
        std::future::pending::<()>().await;
    }
    own_process(ADOPT, || {
        let (gpu, timing) = (gpu(), Timing::new());
        timing.run(|| {
            let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
            let mut task = Box::pin(task(&gpu));
            assert!(task.as_mut().poll(context).is_pending());
            in_library(&gpu, "autograd", US);
            backward(&gpu);
        });
        timing.report();
        assert_eq!(timing.events.owners(), ["task", "backward"]);
    });
}

#[test]
fn the_work_of_a_call_that_the_sample_leaves_out_is_left_out_too() {
    own_process(&[ADOPT, &[("GPUTIME_SAMPLE", "4")]].concat(), || {
        let (gpu, handle) = (gpu(), install());
        (0..100).for_each(|_| step(|| in_library(&gpu, "autograd", 100 * US)));
        let report = report(&handle);
        assert!(report.untimed_threads.is_empty(), "{report}");
        assert_not_short(row(&report, "step").gpu_ns, 9 * MS);
    });
}

#[test]
fn otherwise_the_report_names_the_threads_and_the_remedy() {
    own_process(&[CUPTI], || {
        let (gpu, handle) = (gpu(), install());
        // This thread has a timed call, so its other work is no mystery.
        spin(&gpu, &gpu.stream, 30 * MS);
        spin_untimed(&gpu, &gpu.stream, MS);
        in_library(&gpu, "a\u{1b}[31m", MS);
        assert!(!report(&handle).to_string().contains("GPUTIME_ADOPT"));

        (0..2).for_each(|_| backward(&gpu));
        let report = report(&handle);
        let names: Vec<_> = report.untimed_threads.iter().map(|threads| &threads.name).collect();
        assert_eq!(names, ["autograd", "a\u{1b}[31m"]);
        assert_not_short(report.untimed_threads[0].gpu_ns, 20 * MS);
        let text = report.to_string();
        assert!(text.contains("autograd") && text.contains("GPUTIME_ADOPT=on"), "{text}");
        assert!(!text.contains('\u{1b}'));
    });
}
