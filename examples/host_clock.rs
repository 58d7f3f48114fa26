//! Why does my clock round a launch and a sync disagree with the profiler?
//!
//! The sync waits for everything on the stream: here, for 20 ms of earlier work as well as the 5 ms
//! kernel. `host` is what the clock reads, `wait` is the part spent blocked, and `gpu` is what a
//! profiler shows.

use std::time::{Duration, Instant};

use cudarc::driver::{DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD, enqueue_spin};

#[gpu_timed]
fn launch_and_sync(gpu: &Gpu, ns: u64) -> Result<(), DriverError> {
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }?;
    gpu.stream.synchronize()
}

fn main() -> Result<(), DriverError> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let _report = gputime::init();

    enqueue_spin(&gpu.stream, &gpu.spin, Duration::from_millis(20))?;
    let start = Instant::now();
    launch_and_sync(&gpu, 5_000_000)?;
    println!("A host clock gives the 5 ms kernel {:.1?}.", start.elapsed());
    Ok(())
}
