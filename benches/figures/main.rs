//! How true and how cheap gputime is on this machine's GPU, beside baselines from the same run.
//!
//! `cargo bench` runs every section; `cargo bench -- accuracy cost` runs some.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a launch or a raw driver call")]

mod accuracy;
mod bench;
mod collector;
mod cost;
mod cupti;
mod readings;
mod sampling;
mod support;
mod truth;

use std::process::{Command, ExitCode};

/// Each runs in a process of its own, because subscribers and calibration are global.
const SECTIONS: &[(&str, fn())] = &[
    ("truth", truth::both_engines),
    ("accuracy", accuracy::spins),
    ("kernels", accuracy::real_kernels),
    ("cost", cost::with_a_launch),
    ("idle-call", cost::with_no_work),
    ("threads", cost::with_threads),
    ("sampling", sampling::steps),
    ("budget", sampling::budget),
    ("collector", collector::under_load),
    ("bench", bench::spins),
    ("cupti", cupti::cost),
    ("cupti-soak", cupti::soak),
];

/// Helpers that a section runs under other settings.
const PARTS: &[(&str, fn())] = &[
    ("truth-of-engine", truth::of_engine),
    ("cupti-kernels", accuracy::print_kernel_medians),
    ("tracer-cost", cupti::print_tracer_cost),
    ("engine-cost", cupti::print_engine_cost),
    ("events-cost", sampling::print_cost_and_claim),
    ("bench-pair", bench::save_pair),
];

fn main() -> ExitCode {
    if let Ok(name) = std::env::var(support::PART) {
        SECTIONS.iter().chain(PARTS).filter(|(known, _)| *known == name).for_each(|(_, run)| run());
        return ExitCode::SUCCESS;
    }
    let gpu = gputime_testkit::Gpu::new().expect("a driver");
    println!("{}", gpu.banner());
    if gpu.is_simulated() || !cfg!(target_os = "linux") {
        println!("Skipped: the benchmarks need a GPU, and Linux.");
        return ExitCode::SUCCESS;
    }
    drop(gpu);

    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let mut code = ExitCode::SUCCESS;
    for (name, _) in
        SECTIONS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|c| c == name))
    {
        if !part(name).status().is_ok_and(|status| status.success()) {
            code = ExitCode::FAILURE;
        }
    }
    code
}

fn part(name: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().expect("our own path"));
    command.env(support::PART, name);
    command
}
