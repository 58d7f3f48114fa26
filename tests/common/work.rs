//! GPU work of known length.

use cudarc::driver::{CudaStream, PushKernelArg};
use gputime::gpu_timed;

use super::{Gpu, ONE_THREAD};

/// Queues a kernel of `ns` nanoseconds, and returns.
#[gpu_timed]
pub fn spin(gpu: &Gpu, stream: &CudaStream, ns: u64) {
    // SAFETY: the kernel takes one `u64`.
    unsafe { stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.unwrap();
}

/// The same, where the attribute cannot see it.
pub fn spin_untimed(gpu: &Gpu, stream: &CudaStream, ns: u64) {
    super::enqueue_spin(stream, &gpu.spin, std::time::Duration::from_nanos(ns)).unwrap();
}
