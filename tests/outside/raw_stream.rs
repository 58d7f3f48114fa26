//! A cudarc that gputime does not know, timed through the stream's handle.

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

#[gputime::gpu_timed(stream = unsafe { gputime::RawStream::new(stream.cu_stream().cast()) })]
fn step(stream: &CudaStream, kernel: &CudaFunction, ns: u64) {
    let config = LaunchConfig::for_num_elems(1);
    unsafe { stream.launch_builder(kernel).arg(&ns).launch(config) }.unwrap();
}

fn main() {
    let context = CudaContext::new(0).unwrap();
    let module = context.load_module(Ptx::from_src(include_str!("timing.ptx"))).unwrap();
    let (stream, kernel) = (context.default_stream(), module.load_function("spin").unwrap());
    // Dropped first, so that it flushes while the context lives.
    let _report = gputime::init();
    (0..3).for_each(|_| step(&stream, &kernel, 2_000_000));
}
