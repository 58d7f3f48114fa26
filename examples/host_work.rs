//! How do I time a function that does host work between its kernels?
//!
//! It runs a 10 ms kernel, copies back, works on the host for 20 ms, copies in and launches a 5 ms
//! kernel. `gpu` is 15 ms plus the copies. `total` is about 35 ms: it runs to the end of the last
//! kernel, although the function has returned by then.

use std::time::{Duration, Instant};

use cudarc::driver::{CudaSlice, DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};

#[gpu_timed]
fn solve(gpu: &Gpu, state: &mut CudaSlice<f32>) -> Result<(), DriverError> {
    kernel(gpu, 10_000_000)?;
    let mut values = gpu.stream.clone_dtoh(state)?;
    refine(&mut values);
    gpu.stream.memcpy_htod(&values, state)?;
    kernel(gpu, 5_000_000)
}

#[gpu_timed]
fn kernel(gpu: &Gpu, ns: u64) -> Result<(), DriverError> {
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.map(drop)
}

fn refine(values: &mut [f32]) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(20) {
        values.iter_mut().for_each(|value| *value = value.cos());
    }
}

fn main() -> Result<(), DriverError> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let _report = gputime::init();

    solve(&gpu, &mut gpu.stream.alloc_zeros(256)?)
}
