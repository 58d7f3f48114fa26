//! What a sampled run costs from end to end, and how well it estimates.

use gputime::gpu_timed;
use gputime_testkit::Gpu;

use crate::support::*;

const KERNELS: u64 = 20;
const KERNEL_NS: u64 = 10_000;

#[gpu_timed]
fn step(gpu: &Gpu) {
    (0..KERNELS).for_each(|_| timed_spin(gpu, &gpu.stream, KERNEL_NS));
}

pub fn steps() {
    heading("Steps of twenty 10 µs kernels with GPUTIME_SAMPLE=64");
    gputime::builder().sample(64).apply();
    let handle = subscribe();
    let gpu = Gpu::new().unwrap();
    gputime::calibrate(&gpu.stream).unwrap();

    let (rounds, steps) = (9, 2000);
    let run = |step: &dyn Fn()| {
        each_takes(1, || {
            (0..steps).for_each(|_| step());
            gpu.stream.synchronize().unwrap();
        })
    };
    let bare_step = || (0..KERNELS).for_each(|_| bare_spin(&gpu, &gpu.stream, KERNEL_NS));
    let [bare, timed] = medians(rounds, || [run(&bare_step), run(&|| step(&gpu))]);
    let slower = 100.0 * (timed / bare - 1.0);
    println!("{slower:+.2}% end to end; target 1%: {}", verdict(slower <= 1.0));

    let report = handle.report();
    let row = report.function("step").unwrap();
    let error = |steps: u64| {
        100.0 * (row.gpu_ns.unwrap() as f64 / (steps * KERNELS * KERNEL_NS) as f64 - 1.0)
    };
    let (per_step, in_all) = (error(row.calls), error(rounds as u64 * steps));
    println!(
        "gpu {per_step:+.2}% a step, {in_all:+.2}% in all; target 2%: {}",
        verdict(per_step.abs().max(in_all.abs()) <= 2.0)
    );
}
