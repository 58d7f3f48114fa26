//! What ran when? Writes a timeline for <https://ui.perfetto.dev>.
//!
//! `cargo run --release --example timeline -- timeline.json`
//!
//! Each step uploads a batch on one stream while the other stream computes on the batch before.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{CudaSlice, CudaStream, DriverError, PinnedHostSlice, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};

const BATCH: usize = 4 << 20;

/// A stream, and the buffers of the batch that it works on.
struct Slot {
    stream: Arc<CudaStream>,
    input: PinnedHostSlice<f32>,
    output: PinnedHostSlice<f32>,
    device: CudaSlice<f32>,
}

impl Slot {
    fn new(gpu: &Gpu) -> Result<Self, DriverError> {
        let stream = gpu.context.new_stream()?;
        // SAFETY: the host never reads these buffers.
        let pinned = || unsafe { gpu.context.alloc_pinned(BATCH) };
        Ok(Self { device: stream.alloc_zeros(BATCH)?, input: pinned()?, output: pinned()?, stream })
    }
}

#[gpu_timed]
fn load_batch() {
    std::thread::sleep(Duration::from_micros(900));
}

#[gpu_timed]
fn submit(gpu: &Gpu, slot: &mut Slot) -> Result<(), DriverError> {
    slot.stream.memcpy_htod(&slot.input, &mut slot.device)?;
    for ns in [1_200_000u64, 700_000] {
        let mut launch = slot.stream.launch_builder(&gpu.spin_on);
        launch.arg(&ns).arg(&mut slot.device);
        // SAFETY: the kernel takes a `u64` and a buffer.
        unsafe { launch.launch(ONE_THREAD) }?;
    }
    slot.stream.memcpy_dtoh(&slot.device, &mut slot.output)
}

#[gpu_timed]
fn wait_for(slot: &Slot) -> Result<(), DriverError> {
    slot.stream.synchronize()
}

#[gpu_timed]
fn step(gpu: &Gpu, slot: &mut Slot) -> Result<(), DriverError> {
    load_batch();
    wait_for(slot)?;
    submit(gpu, slot)
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).unwrap_or_else(|| "timeline.json".into());
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let mut slots = [Slot::new(&gpu)?, Slot::new(&gpu)?];
    // Nothing is timed yet, so start-up costs stay out of the picture.
    slots.iter_mut().try_for_each(|slot| submit(&gpu, slot))?;
    gpu.context.synchronize()?;

    let _report = gputime::builder().trace(&path).init();
    for batch in 0..6 {
        step(&gpu, &mut slots[batch % 2])?;
    }
    slots.iter().try_for_each(wait_for)?;
    println!("Open {} in https://ui.perfetto.dev", path.display());
    Ok(())
}
