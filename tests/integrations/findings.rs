//! Programs that are limited in each way get their verdict, and the findings that follow from it.

use cudarc::driver::{CudaSlice, LaunchConfig, PushKernelArg};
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

/// Enough for any device.
const FULL: u32 = 256;

#[track_caller]
fn assert_verdict(report: &Report, beginning: &str) {
    let table = report.to_string();
    tolerance(table.lines().nth(2).is_some_and(|line| line.contains(beginning)), table);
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
fn launch_many(gpu: &Gpu, ns: u64, count: u32, blocks: u32) {
    let config = LaunchConfig { grid_dim: (blocks, 1, 1), ..ONE_THREAD };
    for _ in 0..count {
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(config) }.unwrap();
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
fn a_gpu_that_is_kept_busy_is_the_limit_and_its_sync_is_no_finding() {
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| (launch_many(&gpu, 300 * US, 150, FULL), read_back(&gpu)).0);
        assert_verdict(&report, "Limited by the GPU: kernels ran for ");
        assert_findings(&report, &[]);
    });
}

#[test]
fn kernels_that_leave_most_of_the_device_empty_are_found() {
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| launch_many(&gpu, 300 * US, 150, 4));
        assert_verdict(&report, "Limited by the GPU");
        assert_findings(&report, &["Kernels too small to fill the device took "]);
    });
}

#[test]
fn tiny_kernels_are_limited_by_launching_however_many_functions_are_timed() {
    #[gpu_timed]
    fn layers(gpu: &Gpu) {
        (0..500).for_each(|_| launch_many(gpu, 0, 4, 1));
    }
    let gpu = gpu();
    undisturbed(|| {
        for (name, report) in [
            ("launch_many", report_of(|| launch_many(&gpu, 0, 2000, 1))),
            ("layers", report_of(|| layers(&gpu))),
        ] {
            assert_verdict(&report, "Limited by launching: the GPU awaited the next launch for ");
            assert_findings(&report, &[&format!("Launch-bound: {name} took ")]);
        }
    });
}

#[test]
fn host_work_between_syncs_is_the_limit_and_both_are_named() {
    #[gpu_timed]
    fn infer(gpu: &Gpu) {
        spin(gpu, &gpu.stream, 5 * MS);
        read_back(gpu);
        set_up(15 * MS);
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| (0..3).for_each(|_| infer(&gpu)));
        assert_verdict(&report, "imited by other host work");
        assert_findings(
            &report,
            &["Host work: ", "Waiting on a sync: read_back was blocked on the GPU for "],
        );
        tolerance(findings(&report).first().is_some_and(|text| text.contains("set_up")), &report);
    });
}

#[test]
fn copies_are_the_limit_and_only_pageable_ones_are_called_so() {
    #[gpu_timed]
    fn shuffle(gpu: &Gpu, from: &CudaSlice<u8>, to: &mut CudaSlice<u8>) {
        for _ in 0..50 {
            gpu.stream.memcpy_dtod(from, to).unwrap();
        }
    }
    let (gpu, host) = (gpu(), vec![1; 1 << 20]);
    let [from, mut to] = [(); 2].map(|()| gpu.stream.alloc_zeros(256 << 20).unwrap());
    undisturbed(|| {
        let report = report_of(|| shuffle(&gpu, &from, &mut to));
        assert_verdict(&report, "Limited by copies");
        assert_findings(&report, &["Copies dominate"]);
        let report = report_of(|| upload(&gpu, &host));
        let is_found =
            |text: &String| text.starts_with("Pageable copies") && text.contains("upload");
        tolerance(findings(&report).iter().any(is_found), &report);
        assert_verdict(&report, "Limited by copies");
    });
}

#[test]
fn allocation_in_a_hot_loop_is_found_by_the_engine_that_sees_it() {
    #[gpu_timed]
    fn churn(gpu: &Gpu) {
        (0..40).for_each(|_| drop(unsafe { gpu.stream.alloc::<u8>(4096) }.unwrap()));
    }
    #[gpu_timed]
    fn serve(gpu: &Gpu) {
        (0..100).for_each(|_| (churn(gpu), launch_many(gpu, 0, 1, 1)).0);
    }
    own_process(&[("GPUTIME_ENGINE", "cupti"), ("GPUTIME_MEMORY", "on")], || {
        let gpu = gpu();
        undisturbed(|| {
            let report = report_of(|| serve(&gpu));
            let is_found = |text: &String| {
                text.starts_with("Allocation in a hot loop: 4000 allocations")
                    && text.contains("in churn")
            };
            tolerance(findings(&report).iter().any(is_found), &report);
        });
    });
}

#[test]
fn a_region_that_keeps_pace_with_the_host_has_no_verdict_but_one_that_outlasts_it_has() {
    #[gpu_timed(stream = gpu.stream)]
    fn library(gpu: &Gpu, ns: u64, count: u32) {
        (0..count).for_each(|_| spin_untimed(gpu, &gpu.stream, ns));
    }
    let gpu = gpu();
    undisturbed(|| {
        assert_verdict(&report_of(|| library(&gpu, 2 * MS, 10)), "Limited by the GPU");
        let report = report_of(|| library(&gpu, 0, 3000));
        assert_verdict(
            &report,
            if is_cupti(&report) { "Limited by launching" } else { "No verdict: events" },
        );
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
