//! The table closes with what the numbers support, and with nothing else.

use cudarc::driver::PushKernelArg;
use gputime::{Report, gpu_timed};

use crate::common::*;

/// Each on one line.
fn findings(report: &Report) -> Vec<String> {
    let table = report.to_string();
    let joined = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    table.split("\n→ ").skip(1).map(joined).collect()
}

#[track_caller]
fn assert_findings(report: &Report, beginnings: &[&str]) {
    let found = findings(report);
    let begin = found.iter().zip(beginnings).all(|(found, beginning)| found.starts_with(beginning));
    tolerance(found.len() == beginnings.len() && begin, report);
}

#[gpu_timed]
fn read_back(gpu: &Gpu) {
    gpu.stream.synchronize().unwrap();
}

#[gpu_timed]
fn set_up(ns: u64) {
    sleep(ns);
}

#[gpu_timed]
fn step(start_up: u64) {
    set_up(start_up);
    sleep(MS);
}

#[gpu_timed]
fn launch_many(gpu: &Gpu, ns: u64, count: u32) {
    for _ in 0..count {
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.unwrap();
    }
}

#[gpu_timed]
fn upload(gpu: &Gpu, host: &[u8]) {
    let mut buffer = gpu.stream.clone_htod(host).unwrap();
    for _ in 0..200 {
        gpu.stream.memcpy_htod(host, &mut buffer).unwrap();
    }
}

#[test]
fn a_gpu_that_is_kept_busy_gives_no_finding() {
    let gpu = gpu();
    undisturbed(|| assert_findings(&report_of(|| launch_many(&gpu, 300 * US, 150)), &[]));
}

#[test]
fn a_wait_is_found_where_the_sync_is() {
    #[gpu_timed]
    fn infer(gpu: &Gpu) {
        spin(gpu, &gpu.stream, 20 * MS);
        read_back(gpu);
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| infer(&gpu));
        assert_findings(&report, &["Waiting on a sync: read_back was blocked on the GPU for "]);
    });
}

#[test]
fn a_slow_first_call_is_traced_to_the_callee() {
    let _gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| [50 * MS, 0, 0, 0, 0].into_iter().for_each(step));
        assert_findings(&report, &["A slow first call: set_up took 5"]);
    });
}

#[test]
fn copies_that_dominate_are_found() {
    let (gpu, host) = (gpu(), vec![1; 1 << 20]);
    undisturbed(|| {
        let report = report_of(|| upload(&gpu, &host));
        tolerance(
            findings(&report).iter().any(|text| text.starts_with("Copies dominate")),
            &report,
        );
    });
}

/// Real launches of an unoptimised build cost what the machine decides, so the figures are set.
fn tiny_kernels(gpu: &Gpu, host_ns: u64) -> Report {
    let mut report = report_of(|| launch_many(gpu, 0, 1000));
    report.wall_ns = host_ns;
    let row = report.functions.iter_mut().find(|row| row.name == "launch_many").unwrap();
    (row.host_ns, row.gpu_ns, row.gpu_self_ns) = (host_ns, Some(2 * MS), Some(2 * MS));
    (row.wait_ns, row.doubt_ns, row.quality) = (0, 0, Some(gputime::report::Quality::Measured));
    report
}

#[test]
fn tiny_kernels_are_launch_bound_only_if_launching_is_what_takes_the_time() {
    let gpu = gpu();
    let expected = "Launch-bound: launch_many took 8.000 µs of host time for each of 1000 launches, \
                    and gave the GPU 2.000 µs";
    assert_findings(&tiny_kernels(&gpu, 8 * MS), &[expected]);
    assert_findings(&tiny_kernels(&gpu, 900 * MS), &[]);
}

#[test]
fn a_finding_carries_the_marks_of_its_figures() {
    let mut report = tiny_kernels(&gpu(), 8 * MS);
    report.sample = 8;
    report.functions.iter_mut().for_each(|row| row.doubt_ns = MS);
    let expected = "Launch-bound: launch_many took ~8.000 µs of host time for each of ~1000 launches, \
                    and gave the GPU ~≤2.000 µs";
    assert_findings(&report, &[expected]);
}

#[test]
fn only_the_three_largest_are_given() {
    let gpu = gpu();
    let mut report = report_of(|| {
        launch_many(&gpu, 0, 1000);
        upload(&gpu, &[0; 8]);
        read_back(&gpu);
        (0..5).for_each(|_| set_up(0));
    });
    (report.wall_ns, report.gpu_ns) = (20 * MS, Some(11 * MS));
    for row in report.functions.iter_mut().chain(&mut report.paths) {
        row.wait_ns = 0;
        match row.name.as_str() {
            "launch_many" => {
                (row.host_ns, row.gpu_ns, row.gpu_self_ns) = (8 * MS, Some(0), Some(0))
            }
            "read_back" => (row.host_ns, row.wait_ns) = (5 * MS, 5 * MS),
            "set_up" => row.first.as_mut().unwrap().total_ns = 100 * MS,
            _ => {}
        }
    }
    let mut operations = report.operations.iter_mut().flatten();
    operations.find(|op| op.kind == gputime::report::OpKind::H2d).unwrap().gpu_ns = 9 * MS;
    assert_findings(&report, &["A slow first call", "Copies dominate", "Launch-bound"]);
}

#[test]
fn only_the_cupti_engine_calls_a_device_idle() {
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| {
            spin(&gpu, &gpu.stream, MS);
            read_back(&gpu);
            set_up(30 * MS);
            spin(&gpu, &gpu.stream, MS);
        });
        if is_cupti(&report) {
            tolerance(report.idle[0].function.ends_with("set_up"), &report);
            assert_near(report.idle[0].idle_ns, row(&report, "set_up").host_ns);
        } else {
            assert!(report.idle.is_empty() && !report.to_string().contains("idle"), "{report}");
        }
    });
}
