//! What the collector thread costs, under load and at rest.

use std::fs;
use std::time::{Duration, Instant};

use gputime_testkit::Gpu;

use crate::support::*;

/// The collector's nanoseconds on a core, and how often it has been put on one.
fn collector_usage() -> (f64, f64) {
    let tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    let mut ours =
        tasks.filter(|task| fs::read_to_string(task.join("comm")).unwrap() == "gputime\n");
    // Threads that the driver starts from ours inherit its name, but come later in the list.
    let figures = fs::read_to_string(ours.next().unwrap().join("schedstat")).unwrap();
    let figures: Vec<f64> =
        figures.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
    (figures[0], figures[2])
}

pub fn under_load() {
    heading("The collector at 100,000 timed calls a second, each with one launch");
    let handle = subscribe();
    let gpu = Gpu::new().unwrap();
    let paced = |launches: u32| {
        let began = Instant::now();
        for launch in 0..launches {
            while began.elapsed() < launch * Duration::from_micros(10) {}
            timed_spin(&gpu, &gpu.stream, 0);
        }
        began.elapsed().as_secs_f64()
    };
    paced(20_000);
    let (before, _) = collector_usage();
    let seconds = paced(300_000);
    let share = (collector_usage().0 - before) / seconds / 1e7;
    let lost = handle.report().lost;
    let met = verdict(lost == 0 && share <= 25.0);
    println!(
        "{:.0} a second: {lost} lost, {share:.1}% of a core; target 25%: {met}",
        300_000.0 / seconds
    );

    std::thread::sleep(Duration::from_secs(1));
    let (_, before) = collector_usage();
    std::thread::sleep(Duration::from_secs(1));
    let wakes = collector_usage().1 - before;
    println!("idle: {wakes} wake-ups in a second: {}", verdict(wakes == 0.0));
}
