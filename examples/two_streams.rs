//! How do I time a loop that copies in, launches on two streams and copies out?
//!
//! Every round counts, not only the last. Its two 10 ms kernels overlap, timed or not, so five
//! rounds have a `gpu` of 100 ms but keep the device `busy` for only 50 ms.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, DriverError, PinnedHostSlice, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};

const LENGTH: usize = 1 << 16;
const KERNEL_NS: u64 = 10_000_000;

#[gpu_timed]
fn round(
    gpu: &Gpu,
    streams: &[Arc<CudaStream>; 2],
    host: &mut PinnedHostSlice<f32>,
    device: &mut CudaSlice<f32>,
) -> Result<(), DriverError> {
    streams[0].memcpy_htod(host, device)?;
    for stream in streams {
        // SAFETY: `spin` takes one `u64`, and touches no memory.
        unsafe { stream.launch_builder(&gpu.spin).arg(&KERNEL_NS).launch(ONE_THREAD) }?;
    }
    streams[0].memcpy_dtoh(device, host)?;
    gpu.context.synchronize()
}

fn main() -> Result<(), DriverError> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let _report = gputime::init();

    let streams = [gpu.context.new_stream()?, gpu.context.new_stream()?];
    // SAFETY: the buffer is filled before it is read.
    let mut host = unsafe { gpu.context.alloc_pinned(LENGTH) }?;
    host.as_mut_slice()?.fill(1.0);
    let mut device = streams[0].alloc_zeros(LENGTH)?;
    for _ in 0..5 {
        round(&gpu, &streams, &mut host, &mut device)?;
    }
    Ok(())
}
