//! How true and how quick `gputime::bench` is. `benches/peers.py` prints the same for its peers.

use std::time::Instant;

use cudarc::driver::{LaunchConfig, PushKernelArg};
use gputime_testkit::Gpu;

use crate::support::{bare_spin, heading, verdict};

pub fn spins() {
    heading("gputime::bench on spins; target: within 0.5 µs, in under 100 ms once calibrated");
    let gpu = Gpu::new().unwrap();
    let run = |ns| {
        let began = Instant::now();
        let found = gputime::bench(&gpu.stream, || bare_spin(&gpu, &gpu.stream, ns)).unwrap();
        (found, began.elapsed().as_secs_f64() * 1e3)
    };
    let (first, ms) = run(10_000);
    println!("The benchmark that calibrates took {ms:.1} ms; the bias is {} ns.", first.bias_ns);
    println!("{:>8}{:>10}{:>10}{:>9}", "spin µs", "reads µs", "took ms", "samples");
    for us in [2, 10, 100] {
        let (found, ms) = run(us * 1000);
        let (reads, samples) = (found.median_ns as f64 / 1e3, found.samples_ns.len());
        let met = verdict((reads - us as f64).abs() <= 0.5 && ms < 100.0);
        let (quality, stop) = (found.quality, found.stop);
        println!("{us:>8}{reads:>10.2}{ms:>10.1}{samples:>9}  {quality:?}, {stop:?}  {met}");
    }
}

/// For `benches/regressions`: saves a benchmark of `saxpy` to the first argument, and one with 5%
/// more elements to the second.
pub fn save_pair() {
    // Far more than any L2 cache holds, so that time is in proportion to length.
    const LENGTHS: [u32; 2] = [40 << 20, 42 << 20];
    let gpu = Gpu::new().unwrap();
    let [x, mut y] = [(); 2].map(|()| gpu.stream.alloc_zeros::<f32>(LENGTHS[1] as usize).unwrap());
    for (length, path) in LENGTHS.into_iter().zip(std::env::args_os().skip(1)) {
        let found = gputime::benchmark::named("saxpy").run(&gpu.stream, || {
            let mut launch = gpu.stream.launch_builder(&gpu.saxpy);
            launch.arg(&0.5f32).arg(&x).arg(&mut y).arg(&length);
            unsafe { launch.launch(LaunchConfig::for_num_elems(length)) }
        });
        found.unwrap().save(path).unwrap();
    }
}
