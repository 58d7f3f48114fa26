//! Where does the GPU's time go in a small pipeline?
//!
//! Each step uploads an image, blurs it, multiplies it by a matrix and downloads the result. A host
//! clock would blame `download`, which is where the host waits. The `gpu` column shows the truth.
//!
//! Without a GPU this runs on a simulated one, which computes nothing, so the result is not checked.

use std::error::Error;

use cudarc::driver::{CudaSlice, DriverError, LaunchConfig, PinnedHostSlice, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::Gpu;

const STEPS: usize = 20;
/// The side of every image and matrix.
const N: usize = 1536;
const RADIUS: usize = 3;
const TAPS: usize = (2 * RADIUS + 1).pow(2);

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());
    let _report = gputime::init();
    if let Err(error) = gputime::calibrate(&gpu.stream) {
        eprintln!("Not calibrated, so kernels read a few µs too long: {error}");
    }

    let mut buffers = Buffers::new(&gpu)?;
    for _ in 0..STEPS {
        step(&gpu, &mut buffers)?;
    }

    if gpu.is_simulated() {
        println!("The simulator runs no kernels, so the result is not checked.");
    } else {
        check(buffers.output.as_slice()?)?;
        println!("The result agrees with the CPU's.");
    }
    Ok(())
}

#[gpu_timed]
fn step(gpu: &Gpu, buffers: &mut Buffers) -> Result<(), DriverError> {
    upload(gpu, buffers)?;
    forward(gpu, buffers)?;
    download(gpu, buffers)
}

#[gpu_timed(bytes = buffers.image.num_bytes())]
fn upload(gpu: &Gpu, buffers: &mut Buffers) -> Result<(), DriverError> {
    gpu.stream.memcpy_htod(&buffers.input, &mut buffers.image)
}

#[gpu_timed]
fn forward(gpu: &Gpu, buffers: &mut Buffers) -> Result<(), DriverError> {
    blur(gpu, buffers)?;
    project(gpu, buffers)
}

#[gpu_timed(flops = 2 * TAPS * N * N)]
fn blur(gpu: &Gpu, buffers: &mut Buffers) -> Result<(), DriverError> {
    let (side, radius) = (N as u32, RADIUS as u32);
    let mut launch = gpu.stream.launch_builder(&gpu.convolve);
    launch.arg(&buffers.image).arg(&buffers.filter).arg(&mut buffers.blurred);
    launch.arg(&side).arg(&side).arg(&radius);
    // SAFETY: the arguments match `convolve`, both images are N by N, and the filter has TAPS.
    unsafe { launch.launch(tiles(16)) }.map(drop)
}

#[gpu_timed(flops = 2 * N * N * N)]
fn project(gpu: &Gpu, buffers: &mut Buffers) -> Result<(), DriverError> {
    let side = N as u32;
    let mut launch = gpu.stream.launch_builder(&gpu.matmul);
    launch.arg(&buffers.blurred).arg(&buffers.weights).arg(&mut buffers.product).arg(&side);
    // SAFETY: the arguments match `matmul`, and all three matrices are N by N.
    unsafe { launch.launch(tiles(32)) }.map(drop)
}

#[gpu_timed(bytes = buffers.product.num_bytes())]
fn download(gpu: &Gpu, buffers: &mut Buffers) -> Result<(), DriverError> {
    gpu.stream.memcpy_dtoh(&buffers.product, &mut buffers.output)?;
    gpu.stream.synchronize()
}

/// The host's buffers are pinned: a copy to or from pageable memory can only be timed as a bound.
struct Buffers {
    input: PinnedHostSlice<f32>,
    image: CudaSlice<f32>,
    filter: CudaSlice<f32>,
    blurred: CudaSlice<f32>,
    weights: CudaSlice<f32>,
    product: CudaSlice<f32>,
    output: PinnedHostSlice<f32>,
}

impl Buffers {
    fn new(gpu: &Gpu) -> Result<Self, DriverError> {
        // SAFETY: `input` is filled below, and `output` by `download`, before either is read.
        let (mut input, output) =
            unsafe { (gpu.context.alloc_pinned(N * N)?, gpu.context.alloc_pinned(N * N)?) };
        input.as_mut_slice()?.copy_from_slice(&matrix(pixel));
        Ok(Self {
            input,
            image: gpu.stream.alloc_zeros(N * N)?,
            filter: gpu.stream.clone_htod(&[1.0 / TAPS as f32; TAPS])?,
            blurred: gpu.stream.alloc_zeros(N * N)?,
            weights: gpu.stream.clone_htod(&matrix(weight))?,
            product: gpu.stream.alloc_zeros(N * N)?,
            output,
        })
    }
}

/// One thread for each element, in square blocks.
fn tiles(side: u32) -> LaunchConfig {
    let blocks = (N as u32).div_ceil(side);
    LaunchConfig { grid_dim: (blocks, blocks, 1), block_dim: (side, side, 1), shared_mem_bytes: 0 }
}

fn matrix(element: fn(usize, usize) -> f32) -> Vec<f32> {
    (0..N * N).map(|index| element(index / N, index % N)).collect()
}

fn pixel(row: usize, column: usize) -> f32 {
    (row + (row * column) % 251) as f32 / N as f32
}

fn weight(row: usize, column: usize) -> f32 {
    (column + (row * column) % 241) as f32 / N as f32
}

/// Compares whole rows, but only a few: cudarc's pinned memory is write-combined, so slow to read.
fn check(output: &[f32]) -> Result<(), String> {
    let near = |at: usize| at.saturating_sub(RADIUS)..N.min(at + RADIUS + 1);
    let blurred = |row, column| {
        let window = near(row).flat_map(|y| near(column).map(move |x| pixel(y, x)));
        window.sum::<f32>() / TAPS as f32
    };
    for row in [0, N / 3, N - 1] {
        let line: Vec<f32> = (0..N).map(|column| blurred(row, column)).collect();
        for column in 0..N {
            let expected: f32 = (0..N).map(|k| line[k] * weight(k, column)).sum();
            let found = output[row * N + column];
            if found.is_nan() || (found - expected).abs() > 1e-3 * expected {
                return Err(format!("at ({row}, {column}) the GPU has {found}, not {expected}"));
            }
        }
    }
    Ok(())
}
