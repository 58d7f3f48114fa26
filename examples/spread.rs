//! My runs vary, and the copy back reads 0.0000 ms: which figure do I believe?
//!
//! One kernel in ten takes 3 ms, not 1 ms. A mean would hide that, and the percentiles show it. Both
//! copies are timed on the GPU, so each has a time and a bandwidth however soon its call returns.
//!
//! How many repeats are enough? A benchmark finds that out, and says whether the times drift.

use std::error::Error;
use std::time::Duration;

use cudarc::driver::{CudaSlice, DriverError, PinnedHostSlice, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD, enqueue_spin};

const LENGTH: usize = 1 << 20;

#[gpu_timed]
fn round_trip(
    gpu: &Gpu,
    host: &mut PinnedHostSlice<f32>,
    device: &mut CudaSlice<f32>,
    kernel_ns: u64,
) -> Result<(), DriverError> {
    gpu.stream.memcpy_htod(host, device)?;
    // SAFETY: `spin` takes one `u64`, and touches no memory.
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&kernel_ns).launch(ONE_THREAD) }?;
    gpu.stream.memcpy_dtoh(device, host)?;
    gpu.stream.synchronize()
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let guard = gputime::init();

    // SAFETY: the buffer is filled before it is read.
    let mut host = unsafe { gpu.context.alloc_pinned(LENGTH) }?;
    host.as_mut_slice()?.fill(1.0);
    let mut device = gpu.stream.alloc_zeros(LENGTH)?;
    for run in 1..=100 {
        let kernel_ns = if run % 10 == 0 { 3_000_000 } else { 1_000_000 };
        round_trip(&gpu, &mut host, &mut device, kernel_ns)?;
    }

    let report = guard.handle().ok_or("another subscriber is set")?.report();
    if let Some(runs) = report.function("round_trip").and_then(|row| row.gpu_per_call.as_ref()) {
        let [p50, p95, mean, stddev] =
            [runs.p50_ns, runs.p95_ns, runs.mean_ns, runs.stddev_ns].map(Duration::from_nanos);
        println!(
            "GPU time of a run: p50 {p50:.2?}, p95 {p95:.2?}, mean {mean:.2?} ± {stddev:.2?}."
        );
    }

    let mut run = 0;
    let uneven = gputime::benchmark::named("one in ten is slow").run(&gpu.stream, || {
        run += 1;
        let length = Duration::from_millis(if run % 10 == 0 { 3 } else { 1 });
        enqueue_spin(&gpu.stream, &gpu.spin, length)
    })?;
    let mut length = Duration::from_micros(500);
    let briefly = gputime::benchmark::named("ever slower").max_time(Duration::from_millis(200));
    let drifting = briefly.run(&gpu.stream, || {
        length += Duration::from_micros(2);
        enqueue_spin(&gpu.stream, &gpu.spin, length)
    })?;
    println!("\n{uneven}\n\n{drifting}\n");
    Ok(())
}
