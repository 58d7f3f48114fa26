//! Other threads and other streams make a reading a bound, and never a wrong one.

use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use cudarc::driver::{CudaStream, LaunchArgs, LaunchConfig, PushKernelArg, UnifiedSlice};
use gputime::gpu_timed;
use gputime::report::Quality;

use crate::common::*;

fn streams<const N: usize>(gpu: &Gpu) -> [Arc<CudaStream>; N] {
    [(); N].map(|()| gpu.context.new_stream().unwrap())
}

#[test]
fn no_reading_of_eight_launching_threads_is_short() {
    own_process(&[], || {
        let turn = gpu();
        let gpu: &Gpu = &turn;
        gputime::calibrate(&gpu.stream).unwrap();
        let streams = streams::<8>(gpu);
        for is_tracked in [true, false] {
            if !is_tracked {
                unsafe { gpu.context.disable_event_tracking() };
            }
            if gpu.is_simulated() {
                // As if the launch had then waited for the driver's lock.
                sim::stall_after_launch(std::time::Duration::from_micros(80), 400);
            }
            let timing = Timing::new();
            let work = |stream: &CudaStream| {
                for _ in 0..100 {
                    spin(gpu, stream, 100 * US);
                    stream.synchronize().unwrap();
                }
            };
            std::thread::scope(|threads| {
                for stream in &streams {
                    threads.spawn(|| timing.run(|| work(stream)));
                }
            });
            assert_eq!(timing.report().lost, 0);
            let calls = timing.events.calls("spin");
            assert_eq!(calls.len(), 800);
            calls.iter().for_each(|call| assert_not_short(call.number("gpu_ns"), 100 * US));
        }
    });
}

#[test]
fn a_kernel_that_may_have_waited_for_room_on_the_device_is_a_bound() {
    /// Each multiprocessor holds two of these blocks.
    #[gpu_timed]
    fn fill(gpu: &Gpu, stream: &CudaStream, grid: u32) {
        let config =
            LaunchConfig { grid_dim: (grid, 1, 1), block_dim: (1024, 1, 1), shared_mem_bytes: 0 };
        unsafe { stream.launch_builder(&gpu.spin).arg(&(20 * MS)).launch(config) }.unwrap();
    }
    let gpu = gpu();
    let cores = gpu.context.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).unwrap() as u32;
    let [wide, narrow] = streams(&gpu);
    let beside = |grid| {
        report_of(|| {
            fill(&gpu, &wide, grid);
            sleep(2 * MS);
            spin(&gpu, &narrow, 10 * MS);
        })
    };
    undisturbed(|| {
        let full = beside(4 * cores);
        let spin = row(&full, "spin");
        if spin.quality == Some(Quality::Measured) {
            assert_near(spin.gpu_ns, 10 * MS);
            tolerance(is_cupti(&full), "the kernel was launched too late to wait");
        } else {
            assert_bound(spin, 10 * MS);
        }
        assert_measured(row(&beside(4), "spin"), 10 * MS);
    });
}

#[test]
fn so_is_one_beside_a_region_that_is_still_open() {
    own_process(&[("GPUTIME_ENGINE", "events")], || {
        let gpu = gpu();
        let [other, ours] = streams(&gpu);
        let timing = Timing::new();
        let _region = timing.run(|| gputime::region!("open", other));
        spin_untimed(&gpu, &other, 50 * MS);
        timing.run(|| spin(&gpu, &ours, 10 * MS));
        eventually(|| !timing.events.ops().is_empty());
        let op = &timing.events.ops()[0];
        assert!(op.number("doubt_ns") > Some(9 * MS), "{op:?}");
    });
}

#[test]
fn a_wait_for_unified_memory_is_not_gpu_time_with_tracking_off() {
    #[gpu_timed]
    fn uses(gpu: &Gpu, stream: &CudaStream, memory: &mut UnifiedSlice<f32>, ns: u64) {
        let mut launch = stream.launch_builder(&gpu.spin_on);
        unsafe { launch.arg(&ns).arg(memory).launch(ONE_THREAD) }.unwrap();
    }
    let gpu = gpu();
    unsafe { gpu.context.disable_event_tracking() };
    let [writer, reader] = streams(&gpu);
    let mut memory = unsafe { gpu.context.alloc_unified(4, true) }.unwrap();
    undisturbed(|| {
        let timing = Timing::new();
        timing.run(|| {
            uses(&gpu, &writer, &mut memory, 20 * MS);
            uses(&gpu, &reader, &mut memory, MS);
        });
        assert_eq!(timing.report().lost, 0);
        let second = &timing.events.calls("uses")[1];
        assert_near(second.number("gpu_ns"), MS);
        tolerance(second.number("queue_ns") > Some(15 * MS), "it did not wait");
    });
}

#[test]
fn nor_is_it_measured_when_a_helper_adds_that_memory() {
    fn add<'a>(launch: &mut LaunchArgs<'a>, memory: &'a mut UnifiedSlice<f32>) {
        launch.arg(memory);
    }
    #[gpu_timed]
    fn uses(gpu: &Gpu, stream: &CudaStream, memory: &mut UnifiedSlice<f32>, ns: u64) {
        let mut launch = stream.launch_builder(&gpu.spin_on);
        launch.arg(&ns);
        add(&mut launch, memory);
        unsafe { launch.launch(ONE_THREAD) }.unwrap();
    }
    let gpu = gpu();
    unsafe { gpu.context.disable_event_tracking() };
    let [writer, reader] = streams(&gpu);
    let mut memory = unsafe { gpu.context.alloc_unified(4, true) }.unwrap();
    uses(&gpu, &writer, &mut memory, 50 * MS);
    let report = report_of(|| uses(&gpu, &reader, &mut memory, MS));
    let row = row(&report, "uses");
    assert_not_short(row.gpu_ns, MS);
    assert!(row.quality == Some(Quality::Bound) || row.gpu_ns < Some(10 * MS), "{report}");
}
