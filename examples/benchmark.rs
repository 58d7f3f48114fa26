//! How fast is my kernel, and is the speed-up over the CPU fair?
//!
//! Give a file name to save the benchmarks, for `gputime diff`.

use std::error::Error;
use std::time::Instant;

use cudarc::driver::{CudaSlice, DriverError, LaunchConfig, PushKernelArg};
use gputime::benchmark::{self, Cache};
use gputime::gpu_timed;
use gputime_testkit::Gpu;

const LENGTH: u32 = 1 << 20;

#[gpu_timed]
fn saxpy(gpu: &Gpu, x: &CudaSlice<f32>, y: &mut CudaSlice<f32>) -> Result<(), DriverError> {
    let mut launch = gpu.stream.launch_builder(&gpu.saxpy);
    launch.arg(&2.0f32).arg(x).arg(y).arg(&LENGTH);
    // SAFETY: these are the kernel's arguments, and both buffers have `LENGTH` elements.
    unsafe { launch.launch(LaunchConfig::for_num_elems(LENGTH)) }.map(drop)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (host_x, mut host_y) = (vec![1.0f32; LENGTH as usize], vec![0.0f32; LENGTH as usize]);
    let began = Instant::now();
    let gpu = Gpu::new()?;
    let stream = &gpu.stream;
    let (mut x, mut y) = (stream.alloc_zeros(host_x.len())?, stream.alloc_zeros(host_y.len())?);
    let start_up = began.elapsed();
    println!("{}", gpu.banner());

    let elements = u64::from(LENGTH);
    let sized = |name| benchmark::named(name).bytes(12 * elements).flops(2 * elements);
    let warm = sized("saxpy").run(stream, || saxpy(&gpu, &x, &mut y))?;
    let flushed = sized("saxpy from memory").cache(Cache::Flushed).breakdown(false);
    let flushed = flushed.run(stream, || saxpy(&gpu, &x, &mut y))?;
    let transfers = benchmark::named("transfers").bytes(12 * elements).run(stream, || {
        stream.memcpy_htod(&host_x, &mut x)?;
        stream.memcpy_htod(&host_y, &mut y)?;
        stream.memcpy_dtoh(&y, &mut host_y)
    })?;
    let speed_ups = warm.speed_ups(&transfers, start_up, || {
        host_y.iter_mut().zip(&host_x).for_each(|(y, x)| *y += 2.0 * x);
        std::hint::black_box(&host_y);
    });
    println!("{warm}\n{flushed}\n\n{transfers}\n\n{speed_ups}");

    if let Some(path) = std::env::args_os().nth(1) {
        benchmark::save(path, [&warm, &flushed, &transfers])?;
    }
    Ok(())
}
