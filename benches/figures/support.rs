//! What the sections share.

use std::time::{Duration, Instant};

use cudarc::driver::{CudaStream, PushKernelArg};
use gputime::{Handle, gpu_timed};
use gputime_testkit::{Gpu, ONE_THREAD};
use tracing_subscriber::prelude::*;

/// Names the section that this process is to run.
pub const PART: &str = "GPUTIME_BENCH_PART";

pub fn subscribe() -> Handle {
    let (layer, handle) = gputime::layer();
    tracing_subscriber::registry().with(layer).init();
    handle
}

pub fn flush() {
    assert!(gputime::flush(Duration::from_secs(30)).complete);
}

pub fn bare_spin(gpu: &Gpu, stream: &CudaStream, ns: u64) {
    unsafe { stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.unwrap();
}

#[gpu_timed]
pub fn timed_spin(gpu: &Gpu, stream: &CudaStream, ns: u64) {
    unsafe { stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.unwrap();
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn busy_wait(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

/// The nanoseconds that each of `count` runs of `work` takes.
pub fn each_takes(count: u32, mut work: impl FnMut()) -> f64 {
    let began = Instant::now();
    (0..count).for_each(|_| work());
    began.elapsed().as_nanos() as f64 / f64::from(count)
}

/// The median of each figure that `round` gives. Taking turns spreads any drift over all of them.
pub fn medians<const N: usize>(rounds: usize, mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| round()).collect();
    std::array::from_fn(|figure| median(rounds.iter().map(|round| round[figure]).collect()))
}

pub fn heading(title: &str) {
    println!("\n## {title}");
}

pub fn verdict(holds: bool) -> &'static str {
    if holds { "met" } else { "MISSED" }
}
