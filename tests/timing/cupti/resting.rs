//! Records are off while nothing wants them, and the report knows what CUPTI costs all the same.

use std::time::{Duration, Instant};

use cudarc::driver::CudaStream;
use gputime::gpu_timed;
use gputime_testkit::{Executable, Graph};

use super::{CUPTI, SIMULATED, SPLIT, attach};
use crate::common::*;

#[gpu_timed]
fn launches(gpu: &Gpu, count: u64) {
    (0..count).for_each(|_| spin_untimed(gpu, &gpu.stream, US));
    gpu.stream.synchronize().unwrap();
}

#[test]
fn a_pause_switches_records_off_and_loses_nothing_round_it() {
    own_process(SIMULATED, || {
        let gpu = gpu();
        let report = report_of(|| {
            launches(&gpu, 10);
            gputime::set_enabled(false);
            launches(&gpu, 10_000);
            assert!(!sim::cupti_is_recording());
            gputime::set_enabled(true);
            launches(&gpu, 10);
        });
        assert_eq!((report.gpu_ns, report.lost), (Some(20 * US), 0));
    });
}

type Launch = fn(&Gpu, &CudaStream, u64);

/// Repeats `work` for the second that another thread spends in `launch`, and says how often.
fn beside(launch: Launch, gpu: &Gpu, mut work: impl FnMut()) -> u64 {
    const STALL: Duration = Duration::from_secs(1);
    let (other, earlier) = (gpu.context.new_stream().unwrap(), sim::calls("cuLaunchKernel"));
    sim::stall_after_launch(STALL, 1);
    let (began, mut times) = (Instant::now(), 0);
    std::thread::scope(|scope| {
        scope.spawn(with_this_subscriber(move || launch(gpu, &other, US)));
        eventually(|| sim::calls("cuLaunchKernel") > earlier);
        while began.elapsed() < STALL {
            work();
            times += 1;
            assert!(sim::cupti_is_recording() || began.elapsed() >= STALL);
        }
    });
    times
}

#[test]
fn records_stay_on_until_another_threads_launch_has_returned() {
    own_process(SIMULATED, || {
        let gpu = gpu();
        report_of(|| {
            launches(&gpu, 10);
            gputime::set_enabled(false);
            beside(spin_untimed, &gpu, || launches(&gpu, 100));
            launches(&gpu, 10_000);
            assert!(!sim::cupti_is_recording());
            gputime::set_enabled(true);
        });
    });
}

#[test]
fn a_call_that_is_left_out_switches_them_off_and_untimed_work_is_still_whole() {
    own_process(&[SIMULATED, &[("GPUTIME_SAMPLE", "4000000000")]].concat(), || {
        let gpu = gpu();
        let report = report_of(|| {
            launches(&gpu, 1);
            for _ in 0..3 {
                launches(&gpu, 10_000);
                assert!(!sim::cupti_is_recording());
                spin_untimed(&gpu, &gpu.stream, MS);
            }
        });
        assert_eq!((row(&report, "(untimed)").gpu_ns, report.lost), (Some(3 * MS), 0));
    });
}

#[gpu_timed]
fn replay(graph: &Executable, stream: &CudaStream, waits: bool) {
    graph.launch(stream);
    if waits {
        stream.synchronize().unwrap();
    }
}

#[test]
fn sampled_replays_are_not_spoilt_by_those_that_follow() {
    own_process(&[CUPTI, SPLIT, ("GPUTIME_SAMPLE", "8")], || {
        attach();
        let (gpu, timing) = (gpu(), Timing::new());
        let gpu = &*gpu;
        // cudarc syncs the context for a stream that is the only one, and that would end a capture.
        let _first = gpu.context.new_stream().unwrap();
        let replays = |waits| {
            let stream = gpu.context.new_stream().unwrap();
            let kernels = || (0..50).for_each(|_| spin_untimed(gpu, &stream, 20 * US));
            let graph = Graph::capture(&stream, kernels).instantiate();
            timing.run(|| (0..200).for_each(|_| replay(&graph, &stream, waits)));
            stream.synchronize().unwrap();
        };
        [true, false].into_iter().for_each(replays);
        std::thread::scope(|scope| (0..4).for_each(|n| _ = scope.spawn(move || replays(n < 2))));
        let report = timing.report();
        let kernels = &report.operations.as_ref().unwrap()[0].duration;
        assert_eq!(
            (report.lost, kernels.count),
            (0, 50 * timing.events.calls("replay").len() as u64)
        );
        assert!(kernels.min_ns >= 19 * US && kernels.max_ns < 30 * US, "{kernels:?}");
    });
}

/// Far above what a launch takes, so that the figures are known.
const TOLL: [u64; 2] = [200 * US, 100 * US];

fn slowed_gpu() -> Turn {
    sim::slow_cupti(Duration::from_nanos(TOLL[0]), Duration::from_nanos(TOLL[1]));
    attach();
    gpu()
}

#[track_caller]
fn assert_roughly(found: u64, expected: u64) {
    assert_within(found, expected, expected / 3);
}

#[test]
fn the_cost_is_this_machines_and_the_advice_is_not_to_sample() {
    own_process(SIMULATED, || {
        let gpu = slowed_gpu();
        undisturbed(|| {
            let report = report_of(|| (0..200).for_each(|_| launches(&gpu, 10)));
            assert_roughly(report.overhead.host_ns, 2000 * (TOLL[0] + TOLL[1]));
            assert_roughly(report.overhead.attached_ns.unwrap(), 2000 * TOLL[0]);
            let table = report.to_string();
            assert!(
                table.contains("GPUTIME_BUDGET=1%") && !table.contains("GPUTIME_SAMPLE"),
                "{table}"
            );
        });
    });
}

#[test]
fn the_cost_of_a_sampled_or_a_paused_run_holds_what_cupti_takes_while_idle() {
    own_process(&[SIMULATED, &[("GPUTIME_SAMPLE", "64")]].concat(), || {
        let gpu = slowed_gpu();
        undisturbed(|| {
            let report = report_of(|| {
                (0..200).for_each(|_| launches(&gpu, 10));
                gputime::set_enabled(false);
                launches(&gpu, 2000);
                gputime::set_enabled(true);
            });
            assert_roughly(report.overhead.host_ns, 2000 * TOLL[0]);
            assert_roughly(report.overhead.off_ns.unwrap()[0], 2000 * TOLL[0]);
            assert!(report.to_string().contains("`gputime::window`"), "{report}");
        });
    });
}

/// `work` makes one launch or replay, in a pause during which records cannot go off.
fn assert_the_pause_pays_for_records(gpu: &Gpu, work: impl Fn()) {
    undisturbed(|| {
        let mut times = 0;
        let report = report_of(|| {
            launches(gpu, 1);
            gputime::set_enabled(false);
            times = beside(spin_untimed, gpu, &work);
            gputime::set_enabled(true);
        });
        let (cost, records) = (report.overhead, times * TOLL[1]);
        assert_roughly(cost.off_ns.unwrap()[0], times * TOLL[0] + records);
        tolerance(cost.host_ns < records / 4, format_args!("{cost:?}"));
    });
}

#[test]
fn records_that_cannot_go_off_are_a_cost_of_the_pause() {
    own_process(SIMULATED, || {
        let gpu = slowed_gpu();
        assert_the_pause_pays_for_records(&gpu, || launches(&gpu, 1));
    });
}

#[test]
fn so_are_those_of_replays() {
    own_process(&[SIMULATED, &[SPLIT]].concat(), || {
        let gpu = slowed_gpu();
        let stream = gpu.context.new_stream().unwrap();
        let graph = Graph::capture(&stream, || spin_untimed(&gpu, &stream, US)).instantiate();
        assert_the_pause_pays_for_records(&gpu, || replay(&graph, &stream, true));
    });
}

/// Of the cost of each launch that is left out beside `launch`, sampling should leave `stays`.
fn assert_sampling_leaves(launch: Launch, stays: u64) {
    let (gpu, each) = (slowed_gpu(), TOLL[0] + TOLL[1]);
    undisturbed(|| {
        let mut times = 0;
        let report = report_of(|| {
            // The first call of each is timed.
            spin(&gpu, &gpu.stream, US);
            launches(&gpu, 1);
            times = beside(launch, &gpu, || launches(&gpu, 1));
        });
        let cost = report.overhead;
        assert_roughly(cost.host_ns, times * each);
        assert_within(cost.attached_ns.unwrap(), cost.host_ns * stays / each, cost.host_ns / 10);
    });
}

#[test]
fn records_that_cannot_go_off_are_a_cost_that_sampling_leaves() {
    own_process(&[SIMULATED, &[("GPUTIME_SAMPLE", "4000000000")]].concat(), || {
        assert_sampling_leaves(spin, TOLL[0] + TOLL[1])
    });
}

#[test]
fn those_that_wanted_work_holds_on_are_not() {
    own_process(&[SIMULATED, &[("GPUTIME_SAMPLE", "4000000000")]].concat(), || {
        assert_sampling_leaves(spin_untimed, TOLL[0])
    });
}

/// The simulator starts a replay only once CUPTI has taken its toll, of which `each` is expected.
fn replays_cost(each: u64) {
    let gpu = slowed_gpu();
    let stream = gpu.context.new_stream().unwrap();
    let graph = Graph::capture(&stream, || spin_untimed(&gpu, &stream, US)).instantiate();
    let report = || report_of(|| (0..320).for_each(|_| replay(&graph, &stream, true)));
    report();
    undisturbed(|| {
        let report = report();
        assert_roughly(report.overhead.host_ns, 320 * each);
        assert!(report.to_string().contains("Timing cost about"), "{report}");
    });
}

#[test]
fn what_a_replays_work_has_waited_for_is_a_certain_cost() {
    own_process(&[SIMULATED, &[SPLIT]].concat(), || replays_cost(TOLL[0] + TOLL[1]));
}

#[test]
fn replays_that_are_left_out_are_taken_to_wait_as_the_others_do() {
    own_process(&[SIMULATED, &[SPLIT, ("GPUTIME_SAMPLE", "16")]].concat(), || {
        replays_cost(TOLL[0] + TOLL[1] / 8)
    });
}

#[test]
fn a_cost_that_could_not_be_measured_is_said_to_be_missing() {
    own_process(SIMULATED, || {
        let gpu = gpu();
        sim::fail("cuModuleLoadData", 2, 0, 1);
        let report = report_of(|| launches(&gpu, 10));
        assert_eq!((report.gpu_ns, report.overhead.partial), (Some(10 * US), true));
        assert!(report.to_string().contains("could not be"), "{report}");
    });
}
