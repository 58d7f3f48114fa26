//! What a benchmark reads, and when it stops.

use std::time::{Duration, Instant};

use gputime::benchmark::{Cache, Stop, named};
use gputime::report::Quality;

use crate::common::*;

#[test]
fn spins_read_within_half_a_microsecond_whether_timed_or_not() {
    let gpu = gpu();
    for launch in [spin_untimed, spin] {
        for ns in [2 * US, 10 * US, 100 * US] {
            undisturbed(|| {
                let found = gputime::bench(&gpu.stream, || launch(&gpu, &gpu.stream, ns)).unwrap();
                assert_eq!(
                    (found.quality, found.stop),
                    (Quality::Measured, Stop::Precise),
                    "{found}"
                );
                assert_within(found.median_ns, ns, 500);
            });
        }
    }
}

#[test]
fn a_steady_kernel_is_done_within_100_ms() {
    let gpu = gpu();
    undisturbed(|| {
        let began = Instant::now();
        let found = gputime::bench(&gpu.stream, || spin_untimed(&gpu, &gpu.stream, 100 * US));
        tolerance(began.elapsed() < Duration::from_millis(100), "it took longer");
        let found = found.unwrap();
        tolerance(found.settled && found.drift.is_none(), &found);
        assert!(found.breakdown.is_none(), "{found}");
    });
}

#[test]
fn host_time_before_the_launch_is_not_read() {
    let gpu = gpu();
    undisturbed(|| {
        let found = gputime::bench(&gpu.stream, || {
            sleep(500 * US);
            spin_untimed(&gpu, &gpu.stream, 50 * US);
        })
        .unwrap();
        tolerance(found.quality == Quality::Measured, &found);
        assert_within(found.median_ns, 50 * US, US);
    });
}

#[test]
fn a_closure_that_syncs_ends_promptly_with_a_bound() {
    let gpu = gpu();
    undisturbed(|| {
        let (mut runs, began) = (0, Instant::now());
        let found = named("syncs").target_percent(20.0).run(&gpu.stream, || {
            runs += 1;
            spin_untimed(&gpu, &gpu.stream, 100 * US);
            gpu.stream.synchronize()
        });
        tolerance(began.elapsed() < runs * Duration::from_millis(2), "a run took longer");
        let found = found.unwrap();
        assert_eq!(found.quality, Quality::Bound);
        assert!(found.median_ns > 99 * US && found.to_string().contains("syncs: ≤"), "{found}");
    });
}

#[test]
fn a_closure_that_loads_modules_does_not_deadlock() {
    let gpu = gpu();
    let settings = named("loads").max_time(Duration::from_millis(20));
    let found = settings.run(&gpu.stream, || Gpu::in_context(gpu.context.clone())).unwrap();
    assert_eq!(found.quality, Quality::Bound);
}

#[test]
fn the_first_call_and_the_warm_up_are_not_samples() {
    let gpu = gpu();
    undisturbed(|| {
        let mut lengths =
            [20 * MS].into_iter().chain((0..40).rev().map(|run| (100 + 5 * run) * US));
        let work = || spin_untimed(&gpu, &gpu.stream, lengths.next().unwrap_or(100 * US));
        let found = gputime::bench(&gpu.stream, work).unwrap();
        assert!(found.first.total_ns >= 20 * MS && found.warm_up_runs >= 40, "{found}");
        assert_within(found.quartiles_ns.1, 100 * US, US);
    });
}

#[test]
fn times_that_keep_rising_are_flagged_and_run_out_of_time() {
    let gpu = gpu();
    undisturbed(|| {
        let mut ns = 100 * US;
        let found = named("rises").max_time(Duration::from_millis(100)).run(&gpu.stream, || {
            ns += US;
            spin_untimed(&gpu, &gpu.stream, ns);
        });
        let found = found.unwrap();
        assert!(found.stop == Stop::OutOfTime && !found.settled && found.drift > Some(0.05));
        let text = found.to_string();
        assert!(text.contains("time ran out") && text.contains("drifted by +"), "{text}");
    });
}

#[test]
fn a_flush_of_the_cache_is_stated_and_not_read() {
    let gpu = gpu();
    undisturbed(|| {
        let settings = named("cold").cache(Cache::Flushed);
        let found = settings.run(&gpu.stream, || spin_untimed(&gpu, &gpu.stream, 50 * US)).unwrap();
        assert_within(found.median_ns, 50 * US, 3 * US);
        assert!(found.to_string().contains("L2 flushed"));
    });
}

#[test]
fn a_sum_is_of_as_many_runs_as_were_asked_for() {
    let gpu = gpu();
    undisturbed(|| {
        let sum = named("sum").sum(&gpu.stream, 20, || spin_untimed(&gpu, &gpu.stream, 100 * US));
        assert_near(sum.unwrap().as_nanos() as u64, 2 * MS);
    });
}
