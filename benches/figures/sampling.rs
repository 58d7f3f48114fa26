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

pub fn budget() {
    heading("The same steps under events: the time added, and what the report says of that");
    for budget in ["", "1%"] {
        let mut part = crate::part("events-cost");
        assert!(
            part.env("GPUTIME_ENGINE", "events")
                .env("GPUTIME_BUDGET", budget)
                .status()
                .unwrap()
                .success()
        );
    }
}

/// A budget goes by the wall time, so the timed steps are not interleaved with the bare ones.
pub fn print_cost_and_claim() {
    let (handle, gpu) = (subscribe(), Gpu::new().unwrap());
    gputime::calibrate(&gpu.stream).unwrap();
    let each = |steps, step: &dyn Fn()| {
        each_takes(steps, || {
            step();
            gpu.stream.synchronize().unwrap();
        })
    };
    let bare =
        || each(4000, &|| (0..KERNELS).for_each(|_| bare_spin(&gpu, &gpu.stream, KERNEL_NS)));
    let (before, timed, after) = (bare(), each(20_000, &|| step(&gpu)), bare());
    let (report, share) = (handle.report(), 1.0 - before.midpoint(after) / timed);
    let cost = report.overhead;
    // Unless it is sampled, the loop goes at the pace of the GPU.
    let claim = if report.sample > 1 { cost.host_ns } else { cost.device_ns } as f64
        / report.wall_ns as f64;
    let is_near = (claim - share).abs() <= 0.01 || (1.0 / 1.5..=1.5).contains(&(claim / share));
    let error = report.gpu_ns.unwrap() as f64 / (20_000 * KERNELS * KERNEL_NS) as f64 - 1.0;
    println!(
        "1 in {}: {:.2}% of the time; the report says {:.2}% ({} ms on the host, {} on the GPU); gpu {:+.2}%: {}",
        report.sample,
        100.0 * share,
        100.0 * claim,
        cost.host_ns / 1_000_000,
        cost.device_ns / 1_000_000,
        100.0 * error,
        verdict(is_near && cost.budget_ppm.is_none_or(|ppm| 1e6 * share <= ppm as f64))
    );
}
