//! What a sample makes of a run: the true wall time, and marked figures with ranges.

use std::ops::RangeBounds;
use std::time::{Duration, Instant};

use gputime::{Report, gpu_timed};

use crate::common::*;

#[gpu_timed]
fn request(gpu: &Gpu, kernel_ns: u64, host_ns: u64) {
    spin(gpu, &gpu.stream, kernel_ns);
    gpu.stream.synchronize().unwrap();
    sleep(host_ns);
}

#[track_caller]
fn assert_ranges_hold(report: &Report, truth: u64) {
    let rows = ["request", "spin"].map(|name| row(report, name).gpu_range_ns);
    for range in rows.into_iter().chain([report.gpu_range_ns, report.devices[0].busy_range_ns]) {
        let [low, high] = range.unwrap();
        assert_not_short(high, truth);
        tolerance(low <= truth, report);
    }
    for row in &report.functions {
        assert!([row.host_ns, row.total_ns, report.wall_ns].is_sorted(), "{report}");
    }
}

#[test]
fn ten_requests_have_their_true_wall_time_and_every_scaled_figure_is_marked() {
    own_process(&[("GPUTIME_SAMPLE", "8")], || {
        let gpu = gpu();
        undisturbed(|| {
            let (timing, began) = (Timing::new(), Instant::now());
            timing.run(|| (0..10).for_each(|_| request(&gpu, 3 * MS, 7 * MS)));
            let took = began.elapsed().as_nanos() as u64;
            let report = timing.report();
            let timed = timing.events.calls("request").len() as u64;
            assert_eq!((row(&report, "request").calls, report.skipped), (10, Some(10 - timed)));
            assert_not_short(row(&report, "request").host_ns, 100 * MS);
            assert_within(report.wall_ns, took, took / 10);
            assert_within(report.devices[0].busy_ns, 30 * MS, MS);
            assert_ranges_hold(&report, 30 * MS);

            let table = report.to_string();
            let marks = |start| {
                table.lines().find(|line| line.starts_with(start)).unwrap().matches('~').count()
            };
            assert_eq!([marks("gputime:"), marks("GPU "), marks("└ spin")], [1, 2, 6], "{table}");
            assert!(table.contains("at least") && table.contains("at most"), "{table}");
        });
    });
}

#[test]
fn the_range_holds_when_one_call_in_200_is_a_thousand_times_as_long() {
    own_process(&[("GPUTIME_SAMPLE", "32")], || {
        let gpu = gpu();
        let kernels = || (1..=600).map(|call| if call % 200 == 100 { 20 * MS } else { 20 * US });
        undisturbed(|| {
            let report = report_of(|| kernels().for_each(|ns| request(&gpu, ns, 0)));
            assert_eq!(row(&report, "request").calls, 600);
            assert_ranges_hold(&report, kernels().sum());
        });
    });
}

/// The part of the cost of 20 requests that sampling would leave.
fn cost_that_stays(gpu: &Gpu) -> u64 {
    let timing = Timing::new();
    timing.run(|| (0..20).for_each(|_| request(gpu, MS, 5 * MS)));
    timing.report();
    let costs = timing.events.matching(|event| event.number("skip_ns").is_some());
    costs.iter().filter_map(|cost| cost.number("skip_ns")).sum()
}

#[test]
fn anchors_are_a_cost_that_sampling_leaves() {
    own_process(&[("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        undisturbed(|| {
            let stays = cost_that_stays(&gpu);
            // The first anchor alone records 13 events, and waits for each.
            tolerance(stays >= 20 * US, stays);
        });
    });
}

#[test]
fn a_budget_that_anchors_exceed_names_them() {
    own_process(&[("GPUTIME_BUDGET", "0.001%"), ("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        let report = report_of(|| (0..20).for_each(|_| request(&gpu, MS, 0)));
        assert!(report.to_string().contains("or to follow the GPU's clock"), "{report}");
    });
}

/// Checks what anchors are charged for each of the events that they record. One anchor records 13.
fn assert_toll(stall: fn(Duration, u64), stall_ns: u64, expected: impl RangeBounds<u64>) {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        stall(Duration::from_nanos(stall_ns), u64::MAX);
        undisturbed(|| {
            let before = sim::calls("cuEventRecord");
            let stays = cost_that_stays(&gpu);
            let records = sim::calls("cuEventRecord") - before - 2 * 20;
            tolerance(records >= 13, records);
            let toll = stays / records.max(1);
            tolerance(expected.contains(&toll), toll);
        });
    });
}

#[test]
fn an_anchor_that_vies_for_the_drivers_lock_costs_more() {
    assert_toll(sim::stall_before_record, 30 * US, 25 * US..);
}

#[test]
fn an_anchor_that_was_interrupted_is_not_charged_for_it() {
    assert_toll(sim::stall_before_record, 400 * US, ..=15 * US);
}

#[test]
fn an_anchor_is_not_charged_for_waiting() {
    assert_toll(sim::stall_before_query, 100 * US, ..=30 * US);
}

#[test]
fn steady_work_makes_and_destroys_no_events() {
    own_process(SIMULATOR, || {
        let gpu = gpu();
        undisturbed(|| {
            let timing = Timing::new();
            let counts = || ["cuEventCreate", "cuEventDestroy", "cuEventRecord"].map(sim::calls);
            // A backlog first, so that the pool has all that the steady work needs.
            timing.run(|| (0..40).for_each(|_| spin(&gpu, &gpu.stream, MS)));
            timing.run(|| (0..20).for_each(|_| request(&gpu, MS, 5 * MS)));
            let before = counts();
            timing.run(|| (0..40).for_each(|_| request(&gpu, MS, 5 * MS)));
            let after = counts();
            let [made, destroyed, recorded] = [0, 1, 2].map(|at| after[at] - before[at]);
            tolerance(recorded >= 2 * 40 + 2 * 13, "too few anchors");
            // A host that stalls for long enough makes the collector let go of the context.
            tolerance((made, destroyed) == (0, 0), format!("{made} made, {destroyed} destroyed"));
            timing.report();
        });
    });
}
