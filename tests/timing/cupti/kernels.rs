//! What is seen of kernels and copies, and what they are called.

use std::time::Duration;

use cudarc::driver::{CudaFunction, PushKernelArg, sys};
use cudarc::nvrtc::Ptx;
use gputime::report::Quality;
use gputime::{Report, gpu_timed};
use gputime_testkit::Control;

use super::{CUPTI, SIMULATED, SPLIT, attach};
use crate::capture::{begin, end};
use crate::common::*;

#[test]
fn hidden_launches_and_syncs_are_seen_and_the_rest_is_untimed() {
    fn helper(gpu: &Gpu) {
        let config = cudarc::driver::LaunchConfig {
            grid_dim: (3, 2, 1),
            block_dim: (32, 1, 1),
            ..ONE_THREAD
        };
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&(5 * MS)).launch(config) }.unwrap();
        gpu.stream.synchronize().unwrap();
    }
    #[gpu_timed]
    fn opaque(gpu: &Gpu) {
        helper(gpu);
    }
    own_process(&[CUPTI], || {
        let gpu = gpu();
        undisturbed(|| {
            let report = report_of(|| {
                opaque(&gpu);
                spin_untimed(&gpu, &gpu.stream, 2 * MS);
            });
            assert_measured(row(&report, "opaque"), 5 * MS);
            assert_within(row(&report, "opaque").wait_ns, 5 * MS, MS);
            assert_measured(row(&report, "(untimed)"), 2 * MS);
            assert_eq!(report.gpu_ns, Some(report.devices[0].gpu_ns));
            let kernel = &report.operations.as_ref().unwrap()[0];
            assert_eq!(
                (kernel.grid.as_deref(), kernel.block.as_deref()),
                (Some("3x2x1"), Some("32x1x1"))
            );
        });
    });
}

/// `spin` under another name, in a module that is unloaded when the result is dropped.
fn renamed_spin(gpu: &Gpu, name: &str) -> CudaFunction {
    let ptx = include_str!("../../../kernels/timing.ptx");
    let ptx = ptx.replace("entry spin(", &format!("entry {name}("));
    gpu.context.load_module(Ptx::from_src(ptx)).unwrap().load_function(name).unwrap()
}

/// Each of 20 kernels has its own name, and spins for as many times 100 µs as that says.
fn each_keeps_its_name(run: impl Fn(&Gpu, &CudaFunction, u64)) {
    let gpu = gpu();
    let report: Report = report_of(|| {
        let _region = gputime::region!("loads", gpu.stream);
        for number in 1..=20 {
            run(&gpu, &renamed_spin(&gpu, &format!("spin{number}")), number * 100 * US);
        }
    });
    let operations = report.operations.as_ref().unwrap();
    assert_eq!(operations.len(), 20, "{report}");
    for op in operations {
        let number: u64 = op.name.strip_prefix("spin").expect(&op.name).parse().unwrap();
        assert_within(op.gpu_ns, number * 100 * US, 20 * US);
    }
}

#[test]
fn kernels_of_modules_that_come_and_go_keep_their_names() {
    own_process(&[CUPTI], || {
        each_keeps_its_name(|gpu, kernel, ns| {
            unsafe { gpu.stream.launch_builder(kernel).arg(&ns).launch(ONE_THREAD) }.unwrap();
            gpu.stream.synchronize().unwrap();
        });
    });
}

#[test]
fn so_do_the_nodes_of_their_graphs() {
    own_process(&[CUPTI, SPLIT], || {
        each_keeps_its_name(|gpu, kernel, ns| {
            let stream = gpu.context.new_stream().unwrap();
            begin(&stream);
            unsafe { stream.launch_builder(kernel).arg(&ns).launch(ONE_THREAD) }.unwrap();
            let graph = end(&stream);
            graph.launch().unwrap();
            stream.synchronize().unwrap();
        });
    });
}

#[test]
fn a_kernel_that_overlaps_the_one_before_it_is_a_bound() {
    own_process(&[CUPTI], || {
        let gpu = gpu();
        let (stream, control) = (gpu.context.new_stream().unwrap(), Control::new(&gpu.context));
        control.produce(&stream, 0);
        control.consume(&stream, 0);
        undisturbed(|| {
            let report = report_of(|| {
                gputime::region!("producer", stream, || control.produce(&stream, 10 * MS));
                gputime::region!("consumer", stream, || control.consume(&stream, MS));
                spin(&gpu, &stream, MS);
            });
            assert_measured(row(&report, "producer"), 10 * MS);
            assert_measured(row(&report, "spin"), MS);
            let consumer = row(&report, "consumer");
            // It overlaps nothing if the host was held up between the two launches.
            if consumer.quality == Some(Quality::Measured) {
                assert!(consumer.gpu_ns.unwrap() < MS + MS / 50, "{consumer:?}");
                tolerance(false, "the launches did not overlap");
            } else {
                assert_bound(consumer, MS);
            }
        });
    });
}

#[test]
fn calibration_takes_off_what_an_empty_kernel_reads_and_is_not_reported() {
    own_process(SIMULATED, || {
        attach();
        let gpu = gpu();
        sim::pad_records(Duration::from_nanos(900));
        let gpu_ns = |calibrates: bool| {
            let report = report_of(|| {
                let _region = gputime::region!("step", gpu.stream);
                if calibrates {
                    assert_eq!(gputime::calibrate(&gpu.stream).unwrap().idle.as_nanos(), 900);
                }
                spin(&gpu, &gpu.stream, 20 * US);
            });
            row(&report, "step").gpu_ns
        };
        assert_eq!([false, true].map(gpu_ns), [Some(20_900), Some(20_000)]);
    });
}

#[test]
fn it_may_come_before_anything_else() {
    own_process(SIMULATED, || {
        let gpu = gpu();
        sim::pad_records(Duration::from_nanos(900));
        gputime::calibrate(&gpu.stream).unwrap();
        assert_eq!(report_of(|| spin(&gpu, &gpu.stream, 20 * US)).gpu_ns, Some(20_000));
    });
}

#[test]
fn a_copy_within_the_host_is_no_gpu_work() {
    own_process(&[CUPTI], || {
        let gpu = gpu();
        let pinned = || unsafe { gpu.context.alloc_pinned::<u8>(1 << 20) }.unwrap();
        let (mut to, from) = (pinned(), pinned());
        let addresses = [to.as_mut_ptr().unwrap().addr(), from.as_ptr().unwrap().addr()];
        let [to, from] = addresses.map(|address| address as u64);
        let report = report_of(|| {
            let _region = gputime::region!("copies", gpu.stream);
            let stream = gpu.stream.cu_stream();
            unsafe { sys::cuMemcpyAsync(to, from, 1 << 20, stream) }.result().unwrap();
            gpu.stream.synchronize().unwrap();
        });
        assert_eq!((row(&report, "copies").gpu_ns, report.lost), (None, 0));
    });
}
