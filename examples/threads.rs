//! How does a function get the credit for work that it hands to other threads?
//!
//! A new thread is in no timed call. A `CallHandle` carries the call there, so the four 5 ms shards
//! appear under `batch`, with a `gpu` of 20 ms.

use std::sync::Arc;
use std::thread;

use cudarc::driver::{CudaStream, DriverError, PushKernelArg};
use gputime::{CallHandle, gpu_timed};
use gputime_testkit::{Gpu, ONE_THREAD};

#[gpu_timed]
fn batch(gpu: &Gpu, streams: &[Arc<CudaStream>]) -> Result<(), DriverError> {
    let call = CallHandle::current();
    thread::scope(|scope| {
        let workers: Vec<_> = streams
            .iter()
            .map(|stream| scope.spawn(|| call.in_scope(|| shard(gpu, stream))))
            .collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
    })
}

#[gpu_timed]
fn shard(gpu: &Gpu, stream: &Arc<CudaStream>) -> Result<(), DriverError> {
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { stream.launch_builder(&gpu.spin).arg(&5_000_000u64).launch(ONE_THREAD) }.map(drop)
}

fn main() -> Result<(), DriverError> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let _report = gputime::init();

    let streams = (0..4).map(|_| gpu.context.new_stream()).collect::<Result<Vec<_>, _>>()?;
    batch(&gpu, &streams)
}
