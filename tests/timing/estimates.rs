//! What a sample makes of a run: the true wall time, and marked figures with ranges.

use std::time::Instant;

use gputime::{Report, gpu_timed};

use crate::common::*;

#[gpu_timed]
pub fn request(gpu: &Gpu, kernel_ns: u64, host_ns: u64) {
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
