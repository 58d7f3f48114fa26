//! How do I profile one function's kernels in Nsight? Timed calls become NVTX ranges.
//!
//! ```sh
//! cargo build --release --features nvtx --example nvtx
//! ncu --nvtx --nvtx-include "attention/" target/release/examples/nvtx
//! ```
//!
//! Nsight Compute then profiles the two launches of `spin_on`, and none of `spin`.

use std::error::Error;

use cudarc::driver::{CudaSlice, DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};
use tracing_subscriber::prelude::*;

const KERNEL_NS: u64 = 100_000;

#[gpu_timed]
fn embed(gpu: &Gpu) -> Result<(), DriverError> {
    // SAFETY: the kernel takes one `u64`.
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&KERNEL_NS).launch(ONE_THREAD) }?;
    Ok(())
}

#[gpu_timed]
fn attention(gpu: &Gpu, state: &mut CudaSlice<f32>) -> Result<(), DriverError> {
    let mut launch = gpu.stream.launch_builder(&gpu.spin_on);
    launch.arg(&KERNEL_NS).arg(state);
    // SAFETY: the kernel takes a `u64` and a buffer.
    unsafe { launch.launch(ONE_THREAD) }?;
    Ok(())
}

#[gpu_timed]
fn forward(gpu: &Gpu, state: &mut CudaSlice<f32>) -> Result<(), DriverError> {
    embed(gpu)?;
    attention(gpu, state)
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let (timing, handle) = gputime::layer();
    tracing_subscriber::registry().with(timing).with(gputime::nvtx_layer()).init();

    let mut state = gpu.stream.alloc_zeros(1024)?;
    for _ in 0..2 {
        forward(&gpu, &mut state)?;
    }
    print!("{}", handle.report());
    Ok(())
}
