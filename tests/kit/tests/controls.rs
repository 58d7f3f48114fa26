//! The simulator's controls.

mod common;

use std::sync::MutexGuard;
use std::time::Instant;

use common::{MS, force_simulator, mark, query, spin, stream_id, take_turn};
use cudarc::driver::sys::CUresult;
use gputime_testkit::{Gpu, resident_bytes, sim};

fn simulated() -> (MutexGuard<'static, ()>, Gpu) {
    force_simulator();
    let turn = take_turn();
    sim::clear_faults();
    (turn, Gpu::new().unwrap())
}

#[test]
fn a_failure_skips_strikes_and_ends() {
    let (_turn, gpu) = simulated();
    let event = mark(&gpu.stream);
    let before = sim::calls("cuEventQuery");
    sim::fail("cuEventQuery", 999, 1, 2);
    assert_eq!([(); 4].map(|()| query(&event) as u32), [0, 999, 999, 0]);
    assert_eq!(sim::calls("cuEventQuery") - before, 4);
}

#[test]
fn a_failure_can_be_confined_to_threads() {
    let (_turn, gpu) = simulated();
    let event = mark(&gpu.stream);
    let here_and_there = || {
        let there = std::thread::scope(|scope| scope.spawn(|| query(&event)).join().unwrap());
        (query(&event) as u32, there as u32)
    };
    sim::fail_on_other_threads("cuEventQuery", 999, 0, u64::MAX);
    assert_eq!(here_and_there(), (0, 999));
    sim::fail_on_this_thread("cuEventQuery", 999, 0, u64::MAX);
    assert_eq!(here_and_there(), (999, 0));
}

#[test]
fn live_objects_are_counted_and_stream_handles_reused() {
    let (_turn, gpu) = simulated();
    let stream = gpu.context.new_stream().unwrap();
    let (handle, event) = (stream.cu_stream(), mark(&stream));
    assert_eq!((sim::live_streams(), sim::live_events()), (1, 1));
    drop((stream, event));
    assert_eq!((sim::live_streams(), sim::live_events()), (0, 0));
    assert_eq!(gpu.context.new_stream().unwrap().cu_stream(), handle);
}

#[test]
fn a_kernel_runs_after_an_early_stall_and_during_a_late_one() {
    let (_turn, gpu) = simulated();
    let began = Instant::now();
    sim::stall_before_launch(20 * MS, 1);
    spin(&gpu, &gpu.stream, 10);
    gpu.stream.synchronize().unwrap();
    assert!(began.elapsed() >= 30 * MS);
    sim::stall_after_launch(20 * MS, 1);
    spin(&gpu, &gpu.stream, 10);
    assert_eq!(query(&mark(&gpu.stream)), CUresult::CUDA_SUCCESS);
}

#[test]
fn drift_and_bad_readings_show_in_elapsed_time() {
    let (_turn, gpu) = simulated();
    sim::set_drift_ppm(1000.0);
    spin(&gpu, &gpu.stream, 200);
    let start = mark(&gpu.stream);
    spin(&gpu, &gpu.stream, 10);
    let end = mark(&gpu.stream);
    sim::bad_elapsed(f32::NAN, 1);
    assert!(start.elapsed_ms(&end).unwrap().is_nan());
    assert!((start.elapsed_ms(&end).unwrap() - 10.01).abs() < 1e-4);
}

#[test]
fn an_old_driver_has_no_stream_ids() {
    let (_turn, gpu) = simulated();
    sim::set_driver_version(11_080);
    assert_eq!(stream_id(&gpu.stream), Err(CUresult::CUDA_ERROR_NOT_SUPPORTED));
    sim::clear_faults();
    assert!(stream_id(&gpu.stream).is_ok());
}

#[test]
fn memory_stays_flat() {
    let (_turn, gpu) = simulated();
    let before = resident_bytes();
    for _ in 0..200_000 {
        spin(&gpu, &gpu.stream, 0);
        mark(&gpu.stream);
    }
    assert!(resident_bytes() < before + (1 << 20));
}
