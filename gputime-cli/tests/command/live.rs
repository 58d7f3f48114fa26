//! One real run, seen at once by gputime's layer and by several logs.

use std::fs::{self, File};
use std::sync::LazyLock;
use std::time::Duration;

use cudarc::driver::PushKernelArg;
use gputime::{Report, gpu_timed};
use gputime_testkit::{Gpu, ONE_THREAD};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

pub struct Run {
    pub report: Report,
    pub nested: String,
    pub flattened: String,
    pub info: String,
    pub plain: String,
}

pub static RUN: LazyLock<Run> = LazyLock::new(|| {
    // It warms up with a launch, which CUPTI would report as untimed work.
    let gpu = Gpu::new().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = |name| File::create(folder.path().join(name)).unwrap();
    let (layer, handle) = gputime::builder().group_by("model").layer();
    let info = fmt::layer().json().with_writer(file("info")).with_filter(LevelFilter::INFO);
    tracing_subscriber::registry()
        .with(layer)
        .with(fmt::layer().json().with_writer(file("nested")))
        .with(fmt::layer().json().flatten_event(true).with_writer(file("flattened")))
        .with(info)
        .with(fmt::layer().with_writer(file("plain")))
        .init();

    for round in 0..30 {
        tracing::info!(round, path = "/", gputime = "0.1.0", "a line of the program's own");
        step(&gpu, ["small", "large"][round % 2], 50_000 + 3_000 * round as u64);
    }
    assert!(gputime::flush(Duration::from_secs(30)).complete);
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    Run {
        report: handle.snapshot(),
        nested: read("nested"),
        flattened: read("flattened"),
        info: read("info"),
        plain: read("plain"),
    }
});

#[gpu_timed(fields(model = model))]
fn step(gpu: &Gpu, model: &str, ns: u64) {
    let _input = gpu.stream.clone_htod(&[0f32; 256]).unwrap();
    spin(gpu, ns, 1);
    gpu.stream.synchronize().unwrap();
    on_host();
}

#[gpu_timed(flops = 1000, cpu)]
fn spin(gpu: &Gpu, ns: u64, again: u32) {
    // SAFETY: the kernel takes one `u64`.
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }.unwrap();
    if again > 0 {
        spin(gpu, ns / 2, again - 1);
    }
}

#[gpu_timed]
fn on_host() {}
