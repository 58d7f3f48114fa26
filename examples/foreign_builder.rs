//! Why is my launch counted as lost when a helper makes its builder?
//!
//! cudarc's builder hides its stream, so the attribute must see `launch_builder` to know where the
//! events go. Where it cannot, name the stream with a region. Both functions launch a 5 ms kernel.

use cudarc::driver::{DriverError, LaunchArgs, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};

fn prepare(gpu: &Gpu) -> LaunchArgs<'_> {
    let mut launch = gpu.stream.launch_builder(&gpu.spin);
    launch.arg(&5_000_000u64);
    launch
}

#[gpu_timed]
fn without_region(gpu: &Gpu) -> Result<(), DriverError> {
    let mut launch = prepare(gpu);
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { launch.launch(ONE_THREAD) }.map(drop)
}

#[gpu_timed]
fn with_region(gpu: &Gpu) -> Result<(), DriverError> {
    let mut launch = prepare(gpu);
    let _region = gputime::region!("prepared", gpu.stream);
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { launch.launch(ONE_THREAD) }.map(drop)
}

fn main() -> Result<(), DriverError> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let _report = gputime::init();

    without_region(&gpu)?;
    with_region(&gpu)
}
