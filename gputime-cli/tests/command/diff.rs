//! Regressions, and what is not one.

use serde_json::{Value, json};

use crate::common::{Folder, Ran, assert_has, bare_report, bare_row, line, log, overlay};

const PAIRS: usize = 200;

fn diff(old: &str, new: &str, options: &str) -> Ran {
    Folder::new().with("old", old).with("new", new).run(&format!("diff old new {options}"))
}

fn steady(ns: u64, more: Value) -> String {
    log("app::f", [ns; 20], more)
}

#[track_caller]
fn assert_verdict(ran: Ran, code: i32, verdict: &str) {
    assert_eq!(ran.code, Some(code), "{ran:#?}");
    assert!(line(&ran.out, "f  ").ends_with(verdict), "{}", ran.out);
}

/// A run of many steady kernels: 1% of jitter, a slow outlier in twenty, and a level that is off by
/// up to 0.3% for the whole run.
fn seeded_run(seed: u64, samples: usize, factor: f64, exact: bool) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut kernel = |index: usize| {
        // Steps of 3% from 2 µs, which fall on every part of a bucket.
        let level = 2000.0 * 1.03f64.powi(index as i32) * factor;
        let level = level * (0.997 + 0.006 * random.f64());
        let sample = |_| {
            let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
            let outlier = if random.u8(..20) == 0 { 1.0 + random.f64() } else { 1.0 };
            (level * (1.0 + 0.01 * normal) * outlier) as u64
        };
        (format!("k{index}"), Vec::from_iter((0..samples).map(sample)))
    };
    let kernels = (0..PAIRS).map(&mut kernel);
    if exact {
        return bare_report(kernels.map(|(id, samples)| benchmark_row(&id, samples)));
    }
    let call = |id: &str, (at, ns)| {
        format!(
            r#"{{"gputime":"call","path":"{id}","start_ns":{at},"gpu_ns":{ns},"total_ns":1,"host_ns":1}}"#
        ) + "\n"
    };
    kernels.map(|(id, ns)| String::from_iter((0..).zip(ns).map(|one| call(&id, one)))).collect()
}

fn benchmark_row(id: &str, mut samples: Vec<u64>) -> Value {
    samples.sort_unstable();
    let (count, middle) = (samples.len(), samples[samples.len() / 2]);
    let distribution = json!({
        "count": count, "min_ns": samples[0], "p50_ns": middle, "p95_ns": middle, "p99_ns": middle,
        "max_ns": samples[count - 1], "mean_ns": middle, "stddev_ns": 0,
        "buckets": Vec::from_iter(samples.chunk_by(u64::eq).map(|same| (same[0], same.len()))),
    });
    let row = bare_row(id, count as u64, Some(samples.iter().sum()));
    overlay(row, &json!({ "gpu_per_call": distribution }))
}

#[test]
fn a_threshold_of_2_percent_raises_no_false_alarm_and_always_catches_5() {
    for (samples, exact) in [(30, true), (1000, true), (40, false), (200, false)] {
        let old = seeded_run(1, samples, 1.0, exact);
        let slower = |factor| {
            let ran = diff(&old, &seeded_run(2, samples, factor, exact), "--fail-above 2%");
            ran.out.lines().filter(|line| line.ends_with("slower")).count()
        };
        assert_eq!((slower(1.0), slower(1.05)), (0, PAIRS), "{samples} samples, exact: {exact}");
    }
}

#[test]
fn the_exit_status_follows_the_threshold() {
    let (old, new) = (steady(100_000, json!({})), steady(104_000, json!({})));
    assert_verdict(diff(&old, &new, "--fail-above 3%"), 1, "slower");
    assert_verdict(diff(&old, &new, "--fail-above 5% --strict"), 0, "ok");
    assert_verdict(diff(&new, &old, "--fail-above 3%"), 0, "faster");
    diff(&old, &new, "--fail-above 0.05").refused(&["5%"]);
    diff(&old, "hello", "").refused(&["new:1:"]);
    Folder::new().run("diff - -").refused(&["only once"]);
}

#[test]
fn more_calls_are_not_slower_calls() {
    let more = log("app::f", [1000; 200], json!({}));
    assert_verdict(diff(&steady(1000, json!({})), &more, ""), 0, "ok");
}

#[test]
fn latency_is_compared_on_request() {
    let (old, new) = (steady(1000, json!({})), steady(1000, json!({ "total_ns": 9000 })));
    assert_verdict(diff(&old, &new, ""), 0, "ok");
    assert_verdict(diff(&old, &new, "--metric latency"), 1, "slower");
}

#[test]
fn a_step_to_the_next_bucket_is_not_a_regression() {
    let run = |ns| log("app::f", [1, 1000, 900_000].into_iter().chain([ns; 50]), json!({}));
    assert_verdict(diff(&run(66_047), &run(66_048), "--fail-above 0.5%"), 0, "unclear (noise)");
}

#[test]
fn only_the_windows_of_a_budget_limit_the_samples() {
    for (budget, verdict) in [(false, "ok"), (true, "unclear (too few samples)")] {
        let window = json!({ "gputime": "window", "start_ns": 1, "end_ns": 2, "budget": budget });
        let run = format!("{}{window}\n", steady(1000, json!({ "weight": 8, "sample": 8 })));
        assert_verdict(diff(&run, &run, ""), 0, verdict);
    }
}

#[test]
fn what_could_hide_a_regression_is_unclear() {
    let clean = steady(1000, json!({}));
    let noisy = |from: u64| log("app::f", (0..20).map(|n| from + 100 * n), json!({}));
    let waits_for_unseen_work = steady(1000, json!({ "host_ns": 9_000_000, "wait_ns": 9_000_000 }));
    let cases = [
        (noisy(1000), noisy(1200), "unclear (noise)"),
        (clean.clone(), log("app::f", [5000; 3], json!({})), "unclear (too few samples)"),
        (clean.clone(), steady(1500, json!({ "doubt_ns": 700 })), "unclear (bound)"),
        (clean.clone(), steady(1000, json!({ "lost": 1 })), "(partial; means, noise unknown)"),
        (
            clean.clone(),
            steady(1000, json!({ "quality": "replayed" })),
            "unclear (unknown quality)",
        ),
        (clean.clone(), waits_for_unseen_work, "unclear (unseen work)"),
        (clean.clone(), bare_report([bare_row("app::f", 9, None)]), "unclear (no new figure)"),
    ];
    for (old, new, verdict) in cases {
        assert_has(&diff(&old, &new, "").out, &["1 unclear"]);
        assert_verdict(diff(&old, &new, ""), 0, verdict);
        assert_verdict(diff(&old, &new, "--strict"), 1, verdict);
    }
}

#[test]
fn a_bound_that_rises_is_a_regression() {
    let bound = |ns| steady(ns, json!({ "doubt_ns": 500 }));
    assert_verdict(diff(&bound(1000), &bound(1200), ""), 1, "slower (bound)");
    assert_verdict(diff(&steady(1000, json!({})), &bound(3000), ""), 1, "slower (bound)");
}

#[test]
fn doubt_is_an_interval() {
    let launches = |ns, doubt_ns: u64| steady(ns, json!({ "doubt_ns": doubt_ns }));
    for (old, new, code, verdict) in [
        (launches(100_000, 3000), launches(100_000, 3000), 0, "ok (bound)"),
        (launches(100_000, 3000), launches(110_000, 3000), 1, "slower (bound)"),
        (launches(100_000, 3000), launches(90_000, 3000), 0, "faster (bound)"),
        (launches(100_000, 0), launches(103_000, 50_000), 0, "ok (bound)"),
        (launches(100_000, 3000), launches(110_000, 13_000), 0, "unclear (bound)"),
        (launches(100_000, 20_000), launches(90_000, 0), 0, "unclear (bound)"),
    ] {
        assert_verdict(diff(&old, &new, ""), code, verdict);
    }
    let same = launches(100_000, 3000);
    assert_has(&diff(&same, &same, "").out, &["≈+0.0%", "-3.0% to +3.1%"]);
}

#[test]
fn doubt_in_a_few_slow_calls_leaves_the_median_certain() {
    let stalled = log("app::f", [900_000; 2], json!({ "doubt_ns": 899_000 }));
    let run = steady(1000, json!({})) + &stalled;
    assert_verdict(diff(&run, &run, "--strict"), 0, "ok (bound)");
    let merged = Folder::new()
        .with("a", &run)
        .with("b", steady(1000, json!({})))
        .run("merge a b -f json")
        .ok();
    assert_verdict(diff(&merged, &run, "--strict"), 0, "ok (bound)");
}

#[test]
fn steady_replays_that_are_timed_as_regions_get_a_verdict() {
    let region = |ns: u64, doubt_ns: u64, host_ns: u64, wait_ns: u64| {
        let more = json!({
            "kind": "region", "region_ns": ns, "doubt_ns": doubt_ns, "host_ns": host_ns, "wait_ns": wait_ns,
        });
        steady(ns, more)
    };
    let queued = |ns| region(ns, ns, 8000, 0);
    let synced = |ns| region(ns, ns - 3000, ns, ns - 8000);
    let launch_bound = |ns| region(ns, ns, ns, 0);
    for replay in [&queued as &dyn Fn(u64) -> String, &synced] {
        let old = replay(100_000);
        assert_verdict(diff(&old, &replay(101_000), "--strict"), 0, "ok (bound)");
        assert_verdict(diff(&old, &replay(110_000), ""), 1, "slower (bound)");
        assert_verdict(diff(&old, &replay(90_000), ""), 0, "faster (bound)");
    }
    assert_verdict(diff(&region(100_000, 0, 8000, 0), &queued(110_000), ""), 1, "slower (bound)");
    let old = launch_bound(100_000);
    assert_verdict(diff(&old, &old, ""), 0, "unclear (bound)");
    assert_verdict(diff(&old, &launch_bound(110_000), ""), 1, "slower (bound)");
}

#[test]
fn sums_stand_in_for_distributions() {
    let sums = |calls, ns| bare_report([bare_row("f", calls, Some(ns))]);
    assert_verdict(diff(&sums(10, 1000), &sums(20, 2400), ""), 1, "slower (means, noise unknown)");
    assert_verdict(diff(&sums(10, 1000), &sums(20, 2000), ""), 0, "ok (means, noise unknown)");
}

#[test]
fn other_conditions_are_warned_of_in_the_markdown_too() {
    let old = steady(1000, json!({}));
    for (more, what) in [
        (json!({ "device_name": "B" }), "device differs: A in the old run, B in the new"),
        (json!({ "engine": "cupti" }), "engine differs"),
        (json!({ "calibrated": true }), "calibration differs"),
    ] {
        let ran = diff(&old, &steady(2000, more), "-f markdown");
        assert_has(&ran.err, &[what]);
        assert_has(&ran.out, &[what, "| `f` | 1.000 µs | 2.000 µs | +100.0% |", "**slower**"]);
    }
    assert_eq!(diff(&old, &old, "").err, "");
}

#[test]
fn added_and_removed_functions_are_listed() {
    let [old, new] = ["app::gone", "app::fresh"].map(|id| log(id, [1000; 9], json!({})));
    let text = diff(&old, &new, "").ok();
    let (added, removed) = text.split_once("removed").unwrap();
    assert_has(added, &["Nothing was compared", "added", "app::fresh"]);
    assert_has(removed, &["app::gone"]);
    assert_eq!(diff(&old, &new, "--strict").code, Some(1));
}
