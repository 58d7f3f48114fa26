//! The questions that people ask when they first time a GPU.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, PinnedHostSlice, PushKernelArg};
use gputime::gpu_timed;
use gputime::report::OpKind;

use crate::common::*;

#[test]
fn every_iteration_counts_and_overlapping_streams_still_overlap() {
    #[gpu_timed]
    fn rounds(
        gpu: &Gpu,
        streams: &[Arc<CudaStream>; 2],
        host: &mut PinnedHostSlice<f32>,
        device: &mut CudaSlice<f32>,
    ) {
        let ns = 10 * MS;
        for _ in 0..3 {
            streams[0].memcpy_htod(host, device).unwrap();
            for stream in streams {
                unsafe { stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.unwrap();
            }
            streams[0].memcpy_dtoh(device, host).unwrap();
            gpu.context.synchronize().unwrap();
        }
    }
    let gpu = gpu();
    let streams = [(); 2].map(|()| gpu.context.new_stream().unwrap());
    let mut host = unsafe { gpu.context.alloc_pinned(256) }.unwrap();
    let mut device = streams[0].alloc_zeros(256).unwrap();
    undisturbed(|| {
        let report = report_of(|| rounds(&gpu, &streams, &mut host, &mut device));
        let rounds = row(&report, "rounds");
        assert_measured(rounds, 60 * MS);
        assert_near(rounds.busy_ns, 30 * MS);
        assert_near(report.devices[0].busy_ns, 30 * MS);
        let counts: Vec<_> = report.operations.iter().flatten().map(|op| op.count).collect();
        assert_eq!(counts, [6, 3, 3]);
    });
}

#[test]
fn host_wait_and_gpu_explain_what_a_host_clock_reads() {
    #[gpu_timed]
    fn launch_and_sync(gpu: &Gpu) {
        let mut launch = gpu.stream.launch_builder(&gpu.spin);
        launch.arg(&(5 * MS));
        unsafe { launch.launch(ONE_THREAD) }.unwrap();
        gpu.stream.synchronize().unwrap();
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| {
            spin_untimed(&gpu, &gpu.stream, 20 * MS);
            launch_and_sync(&gpu);
        });
        let row = row(&report, "launch_and_sync");
        assert_measured(row, 5 * MS);
        assert_within(row.host_ns, 25 * MS, MS);
        assert_within(row.wait_ns, row.host_ns, MS);
        assert_within(row.queue_ns, 20 * MS, MS);
        assert_near(row.run_ns, 5 * MS);
    });
}

#[test]
fn host_work_between_kernels_is_in_total_but_not_in_gpu() {
    #[gpu_timed]
    fn mixed(gpu: &Gpu, device: &mut CudaSlice<f32>) {
        let stream = &gpu.stream;
        unsafe { stream.launch_builder(&gpu.spin).arg(&(10 * MS)).launch(ONE_THREAD) }.unwrap();
        let host = stream.clone_dtoh(device).unwrap();
        sleep(20 * MS);
        stream.memcpy_htod(&host, device).unwrap();
        unsafe { stream.launch_builder(&gpu.spin).arg(&(5 * MS)).launch(ONE_THREAD) }.unwrap();
    }
    let gpu = gpu();
    let mut device = gpu.stream.alloc_zeros(256).unwrap();
    undisturbed(|| {
        let report = report_of(|| mixed(&gpu, &mut device));
        let mixed = row(&report, "mixed");
        let kinds = &mixed.kinds_ns;
        assert_near(kinds[&OpKind::Kernel], 15 * MS);
        assert_eq!(
            mixed.gpu_ns,
            Some(kinds[&OpKind::Kernel] + kinds[&OpKind::H2d] + kinds[&OpKind::D2h])
        );
        assert_within(mixed.gpu_ns, 15 * MS, MS / 2);
        assert_within(mixed.total_ns, 36 * MS, MS);
    });
}

#[test]
fn cpu_time_holds_the_work_of_the_thread() {
    #[gpu_timed(cpu)]
    fn works() {
        let began = std::time::Instant::now();
        while began.elapsed().as_millis() < 200 {}
    }
    let _turn = take_turn();
    undisturbed(|| assert_within(row(&report_of(works), "works").cpu_ns, 200 * MS, 100 * MS));
}

#[test]
#[cfg_attr(windows, ignore = "Windows counts CPU time in ticks that are too long")]
fn cpu_time_leaves_out_sleep_and_the_first_call_stands_apart() {
    #[gpu_timed(cpu)]
    fn step(gpu: &Gpu, start_up: u64) {
        sleep(start_up);
        spin(gpu, &gpu.stream, MS);
        gpu.stream.synchronize().unwrap();
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| {
            [100 * MS, 0, 0, 0, 0].into_iter().for_each(|start_up| step(&gpu, start_up))
        });
        let step = row(&report, "step");
        assert_cold(step.gpu_ns, 5 * MS);
        assert!(step.first.unwrap().total_ns >= 101 * MS);
        let later = step.latency.as_ref().unwrap();
        assert_eq!(later.count, 4);
        assert_within(later.p50_ns, MS, MS);
        assert!(step.total_ns >= 105 * MS);
        assert!((1..step.host_ns - 90 * MS).contains(&step.cpu_ns.unwrap()));
        assert_eq!(row(&report, "spin").cpu_ns, None);
    });
}

#[test]
fn percentiles_show_the_spread_and_both_copies_have_a_bandwidth() {
    #[gpu_timed]
    fn round_trip(gpu: &Gpu, host: &[u8]) -> Vec<u8> {
        gpu.stream.clone_dtoh(&gpu.stream.clone_htod(host).unwrap()).unwrap()
    }
    let gpu = gpu();
    undisturbed(|| {
        let report = report_of(|| {
            assert_eq!(round_trip(&gpu, &[7; 1 << 20]), [7; 1 << 20]);
            (0..=100)
                .for_each(|call| spin(&gpu, &gpu.stream, if call % 10 == 1 { 3 * MS } else { MS }));
        });
        let spread = row(&report, "spin").gpu_per_call.as_ref().unwrap();
        assert_near(spread.p50_ns, MS);
        assert_near(spread.p95_ns, 3 * MS);
        assert_near(spread.p99_ns, 3 * MS);
        for kind in [OpKind::H2d, OpKind::D2h] {
            let copy = report.operations.iter().flatten().find(|op| op.kind == kind).unwrap();
            assert_eq!(copy.bytes, Some(1 << 20));
            assert!(copy.gpu_ns > US);
        }
        assert_eq!(report.to_string().matches("B/s").count(), 2, "{report}");
    });
}
