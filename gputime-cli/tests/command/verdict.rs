//! The verdict of runs whose every figure is set.

use serde_json::{Value, json};

use crate::common::{Folder, assert_has, overlay, report};

const US: u64 = 1000;

/// A call of `app::step` with so many operations, which each run for `ns` and are followed by a `gap`.
fn run(count: u64, ns: u64, gap: u64, op: Value, call: Value) -> String {
    let (start, host_ns) = (1_000_000_000, count * (ns + gap));
    let both =
        json!({ "path": "app::step", "engine": call.get("engine").unwrap_or(&json!("cupti")) });
    let ops = (0..count).map(|place| start + place * (ns + gap)).map(|at| {
        let times = json!({ "gputime": "op", "name": "k", "kind": "kernel", "start_ns": at, "end_ns": at + ns, "gpu_ns": ns });
        overlay(times, &op)
    });
    let sums = json!({
        "gputime": "call", "start_ns": start, "host_ns": host_ns, "total_ns": host_ns, "ops": count,
        "gpu_ns": count * ns, "gpu_self_ns": count * ns, "launches": count, "host_self_ns": host_ns,
    });
    let events = ops.chain([overlay(sums, &call)]);
    events.map(|event| format!("{}\n", json!({ "fields": overlay(event, &both) }))).collect()
}

/// On one line.
fn table(log: &str, options: &str) -> String {
    Vec::from_iter(report(log, options).ok().split_whitespace()).join(" ")
}

#[track_caller]
fn assert_says(log: String, parts: &[&str]) {
    assert_has(&table(&log, ""), parts);
}

#[test]
fn each_limit_has_its_evidence_and_the_most_that_a_fix_could_gain() {
    let plain = |ns, gap| run(1000, ns * US, gap * US, json!({}), json!({}));
    assert_says(
        plain(98, 2),
        &[
            "Limited by the GPU: kernels ran for 98% of the time. Only faster kernels can save more than 2.000 ms (2.0%).",
        ],
    );
    assert_says(
        plain(4, 6),
        &[
            "Limited by launching: the GPU awaited the next launch for 60% of the time. Keeping it fed would save at most 6.000 ms (60%).",
            "Launch-bound: step took 10.00 µs of host time for each of 1000 launches, and gave the GPU 4.000 µs",
        ],
    );
    assert_says(
        plain(100, 900),
        &["Limited by other host work: the GPU had no work for 88% of the time", "900.0 ms (90%)"],
    );
    let copies = run(1000, 90 * US, 10 * US, json!({ "kind": "h2d" }), json!({}));
    assert_says(
        copies,
        &[
            "Limited by copies: they alone occupied the GPU for 90% of the time. Hiding them would save at most 90.00 ms",
        ],
    );
}

#[test]
fn the_staging_of_pageable_copies_is_not_other_host_work() {
    for kind in ["h2d", "d2h"] {
        let op = json!({ "kind": kind, "pageable": true, "staging_ns": 70 * US, "bytes": 1 << 20 });
        assert_says(
            run(1000, 20 * US, 80 * US, op, json!({})),
            &["Limited by copies", "for 90%", "Pageable copies took 90.00 ms"],
        );
    }
}

#[test]
fn timing_more_functions_does_not_change_it() {
    let steps = run(100, 700 * US, 300 * US, json!({}), json!({ "wait_ns": 70_000 * US }));
    let loader =
        run(0, 0, 0, json!({}), json!({ "host_ns": 100_000 * US })).replace("step", "load");
    for log in [steps.clone(), steps + &loader.repeat(4)] {
        assert_says(log, &["Limited by the GPU: kernels ran for 70%"]);
    }
}

#[test]
fn several_gpus_have_a_verdict_on_the_host_only_if_they_are_idle_together() {
    let on = |device: u64, late: u64| {
        let start = 1_000_000_000 + late * device * 10_000 * US;
        let op = json!({ "device": device, "start_ns": start, "end_ns": start + 10_000 * US });
        run(1, 10_000 * US, 30_000 * US, op, json!({}))
    };
    let four = |late| String::from_iter((0..4).map(|device| on(device, late)));
    assert_says(four(1), &["No verdict: the GPUs take turns"]);
    assert_says(
        four(0),
        &["Limited by other host work", "the 4 GPUs were idle for 120.0 ms in all"],
    );
}

#[test]
fn a_merge_has_one_only_if_its_processes_ran_for_as_long() {
    let [short, long] = [
        run(100, 990 * US, 10 * US, json!({}), json!({})),
        run(1, US, 300_000 * US, json!({}), json!({})),
    ];
    let folder = Folder::new().with("short", short).with("long", long);
    assert_has(&folder.run("merge short short").ok(), &["Limited by the GPU"]);
    assert_has(
        &folder.run("merge short long").ok(),
        &["No verdict: the processes ran for different"],
    );
}

#[test]
fn gaps_that_pending_work_may_fill_are_marked() {
    let mut saved = report(run(10, US, 999 * US, json!({}), json!({})), "-f json").parsed();
    saved.pending = 1;
    assert_says(
        saved.to_json(),
        &["Probably limited by other host work: the GPU had no work for ≤"],
    );
}

#[test]
fn untimed_launches_are_not_put_down_to_a_function() {
    let untimed = run(1000, 4 * US, 6 * US, json!({}), json!({})).replace("app::step", "");
    let ops = String::from_iter(untimed.split_inclusive('\n').take(1000));
    assert_says(ops + &run(100, 4 * US, 0, json!({}), json!({})), &["Launch-bound: the run took"]);
}

#[test]
fn only_a_functions_own_lasting_memory_clears_it_of_allocating_in_a_loop() {
    let call = json!({ "launching_ns": 1, "allocating_ns": 4000 * US, "allocations": 500 });
    let is_found = |holder: &str| {
        let held = json!({ "gputime": "held", "path": holder, "allocated_bytes": 99, "live_bytes": 99, "peak_bytes": 99 });
        let log = format!(
            "{}{}\n",
            run(1000, 3 * US, 7 * US, json!({}), call.clone()),
            json!({ "fields": held })
        );
        table(&log, "").contains("Allocation in a hot loop")
    };
    assert_eq!(["app::load", "app::step"].map(is_found), [true, false]);
}

#[test]
fn a_little_pageable_copying_does_not_hide_the_rest() {
    let copies = run(1000, 90 * US, 10 * US, json!({ "kind": "d2d" }), json!({}));
    let one =
        run(1, 10 * US, 0, json!({ "kind": "h2d", "pageable": true, "bytes": 1 << 20 }), json!({}));
    assert_says(copies + &one, &["Copies dominate"]);
}

#[test]
fn the_bias_of_events_is_not_taken_for_work() {
    let tiny = |op| run(1000, 6 * US, US / 2, op, json!({ "engine": "events" }));
    assert_says(
        tiny(json!({})),
        &["Limited by launching: the GPU awaited the next launch for ≈69%"],
    );
    assert_says(tiny(json!({ "calibrated": true })), &["Limited by the GPU"]);
    assert_says(
        tiny(json!({ "calibrated": true, "doubt_ns": 5 * US })),
        &["No verdict: events cannot tell"],
    );
}

#[test]
fn lost_work_takes_away_only_a_verdict_that_it_could_change() {
    let lossy = |ns, gap| {
        run(1000, ns * US, gap * US, json!({}), json!({ "lost": 1, "losses": "no_record:1" }))
    };
    assert_says(lossy(100, 900), &["No verdict: the work that was lost"]);
    assert_says(lossy(4, 6), &["Limited by launching: the GPU awaited the next launch for *60%"]);
}

#[test]
fn a_verdict_from_a_sample_is_hedged_and_its_findings_are_marked() {
    let weight = json!({ "weight": 2 });
    let skipped = json!({ "fields": {
        "gputime": "skipped", "path": "app::step", "calls": 1, "sample": 2, "start_ns": 1_010_000_000,
        "end_ns": 1_020_000_000, "host_ns": 10_000_000, "max_host_ns": 10_000_000,
    } });
    let log = format!("{}{skipped}\n", run(1000, 4 * US, 6 * US, weight.clone(), weight));
    assert_says(
        log,
        &[
            "Probably limited by launching: the GPU awaited the next launch for ~60%",
            "step took ~10.00 µs of host time for each of ~2000 launches",
        ],
    );
}

#[test]
fn only_the_three_largest_findings_are_given() {
    let op = json!({ "kind": "h2d", "pageable": true, "bytes": 1 << 20 });
    let call = json!({ "wait_ns": 1500 * US, "waiting_ns": 1500 * US, "launching_ns": 1, "allocating_ns": 4000 * US, "allocations": 500 });
    let text = table(&run(1000, 3 * US, 7 * US, op, call), "");
    let found = Vec::from_iter(text.split("→ ").skip(1).map(|finding| &finding[..8]));
    assert_eq!(found, ["Launch-b", "Allocati", "Pageable"]);
}

#[test]
fn a_filter_does_not_change_it() {
    // It takes the bias of all the operations to tell this from a busy GPU.
    let tiny = |count| run(count, 6 * US, US / 2, json!({}), json!({ "engine": "events" }));
    let log = tiny(1000) + &tiny(1).replace("app::step", "app::other");
    for options in ["--filter other", "--filter other --by path"] {
        assert_has(&table(&log, options), &["Limited by launching"]);
    }
}
