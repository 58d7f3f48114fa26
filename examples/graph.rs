//! How do I time a CUDA graph?
//!
//! Nothing runs during a capture, so `enqueue` is marked as captured and has no GPU time. The time
//! belongs to the replays, which `stream =` covers: ten of them, of three 1 ms kernels each.

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::sys::{CUgraphInstantiate_flags as Flags, CUstreamCaptureMode as Mode};
use cudarc::driver::{CudaGraph, CudaStream, DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};

#[gpu_timed]
fn enqueue(gpu: &Gpu, stream: &Arc<CudaStream>) -> Result<(), DriverError> {
    for _ in 0..3 {
        // SAFETY: `spin` takes one `u64`, and touches no memory.
        unsafe { stream.launch_builder(&gpu.spin).arg(&1_000_000u64).launch(ONE_THREAD) }?;
    }
    Ok(())
}

/// `stream` is the one that was captured, which is where cudarc launches the graph.
#[gpu_timed(stream = stream)]
fn replay(stream: &Arc<CudaStream>, graph: &CudaGraph) -> Result<(), DriverError> {
    graph.launch()
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let _report = gputime::init();

    // The default stream cannot be captured.
    let stream = gpu.context.new_stream()?;
    stream.begin_capture(Mode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    enqueue(&gpu, &stream)?;
    let graph = stream.end_capture(Flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?;
    let graph = graph.ok_or("the capture gave no graph")?;

    for _ in 0..10 {
        replay(&stream, &graph)?;
    }
    Ok(stream.synchronize()?)
}
