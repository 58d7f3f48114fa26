//! The kernels' arithmetic. The simulator runs no PTX, so there these check only that they launch.

use cudarc::driver::{CudaSlice, LaunchConfig, PushKernelArg};
use gputime_testkit::Gpu;

/// Small whole numbers, whose sums are exact in any order.
fn pattern(len: u32, period: u32) -> Vec<f32> {
    (0..len).map(|i| (i % period) as f32).collect()
}

fn tiles(width: u32, height: u32, side: u32) -> LaunchConfig {
    LaunchConfig {
        grid_dim: (width.div_ceil(side), height.div_ceil(side), 1),
        block_dim: (side, side, 1),
        shared_mem_bytes: 0,
    }
}

fn check(gpu: &Gpu, result: &CudaSlice<f32>, expected: impl IntoIterator<Item = f32>) {
    let result = gpu.stream.clone_dtoh(result).unwrap();
    if !gpu.is_simulated() {
        assert_eq!(result, Vec::from_iter(expected));
    }
}

#[test]
fn saxpy_scales_and_adds() {
    let (gpu, n) = (Gpu::new().unwrap(), 3000);
    let (x, y) = (pattern(n, 7), pattern(n, 5));
    let [on_x, mut on_y] = [&x, &y].map(|host| gpu.stream.clone_htod(host).unwrap());
    let mut launch = gpu.stream.launch_builder(&gpu.saxpy);
    launch.arg(&2f32).arg(&on_x).arg(&mut on_y).arg(&n);
    // SAFETY: the arguments match the kernel's, and both buffers hold `n` elements.
    unsafe { launch.launch(LaunchConfig::for_num_elems(n)) }.unwrap();
    check(&gpu, &on_y, x.iter().zip(&y).map(|(x, y)| 2.0 * x + y));
}

#[test]
fn reduce_sum_covers_more_elements_than_threads() {
    let (gpu, n) = (Gpu::new().unwrap(), 10_001);
    let x = pattern(n, 7);
    let on_x = gpu.stream.clone_htod(&x).unwrap();
    let mut out = gpu.stream.alloc_zeros::<f32>(1).unwrap();
    let mut launch = gpu.stream.launch_builder(&gpu.reduce_sum);
    launch.arg(&on_x).arg(&mut out).arg(&n);
    let config = LaunchConfig { grid_dim: (4, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the arguments match the kernel's, and `x` holds `n` elements.
    unsafe { launch.launch(config) }.unwrap();
    check(&gpu, &out, [x.iter().sum()]);
}

#[test]
fn matmul_handles_partial_tiles() {
    let (gpu, n) = (Gpu::new().unwrap(), 45);
    let (a, b) = (pattern(n * n, 7), pattern(n * n, 11));
    let [on_a, on_b] = [&a, &b].map(|host| gpu.stream.clone_htod(host).unwrap());
    let mut c = gpu.stream.alloc_zeros::<f32>(a.len()).unwrap();
    let mut launch = gpu.stream.launch_builder(&gpu.matmul);
    launch.arg(&on_a).arg(&on_b).arg(&mut c).arg(&n);
    // SAFETY: the arguments match the kernel's, and the matrices are `n` by `n`.
    unsafe { launch.launch(tiles(n, n, 32)) }.unwrap();
    let n = n as usize;
    let element = |i: usize| (0..n).map(|k| a[i / n * n + k] * b[k * n + i % n]).sum();
    check(&gpu, &c, (0..n * n).map(element));
}

#[test]
fn convolve_pads_with_zeros() {
    let (gpu, width, height, radius) = (Gpu::new().unwrap(), 37, 19, 2);
    let side = 2 * radius + 1;
    let (image, filter) = (pattern(width * height, 7), pattern(side * side, 4));
    let [on_image, on_filter] = [&image, &filter].map(|host| gpu.stream.clone_htod(host).unwrap());
    let mut out = gpu.stream.alloc_zeros::<f32>(image.len()).unwrap();
    let mut launch = gpu.stream.launch_builder(&gpu.convolve);
    launch.arg(&on_image).arg(&on_filter).arg(&mut out);
    launch.arg(&width).arg(&height).arg(&radius);
    // SAFETY: the arguments match the kernel's, and the buffers have the sizes that they give.
    unsafe { launch.launch(tiles(width, height, 16)) }.unwrap();
    let term = |pixel: u32, tap: u32| {
        let x = (pixel % width + tap % side).checked_sub(radius)?;
        let y = (pixel / width + tap / side).checked_sub(radius)?;
        (x < width && y < height).then(|| image[(y * width + x) as usize] * filter[tap as usize])
    };
    let pixel = |pixel| (0..side * side).filter_map(|tap| term(pixel, tap)).sum();
    check(&gpu, &out, (0..width * height).map(pixel));
}
