//! Whatever is derived from a marked figure carries the mark, in each format.

use serde_json::json;

use crate::common::{Folder, assert_has, line, log, report};

/// Nine calls of 1 µs, of which the first and one other were timed.
fn sampled() -> String {
    let skipped = json!({
        "gputime": "skipped", "path": "f", "calls": 7, "start_ns": 1_000_002_000u64,
        "end_ns": 1_000_030_000u64, "host_ns": 14_000, "max_host_ns": 2000, "sample": 8,
    });
    let timed = |weight: u64| log("f", [1000], json!({ "weight": weight, "sample": 8 }));
    format!("{}{}{skipped}\n", timed(1), timed(8))
}

#[test]
fn a_log_tells_of_the_calls_that_were_left_out_and_a_merge_adds_up_the_ranges() {
    let one = report(sampled(), "-f json").parsed();
    assert_eq!((one.wall_ns, one.skipped, one.functions[0].host_ns), (30_000, Some(7), 16_000));
    let [low, high] = one.gpu_range_ns.unwrap();
    let untold =
        String::from_iter(sampled().split_inclusive('\n').filter(|line| !line.contains("skipped")));
    let folder =
        Folder::new().with("a", sampled()).with("b", log("f", [500], json!({}))).with("c", untold);
    let merged = folder.run("merge a b -f json").parsed();
    let ranges = [
        merged.gpu_range_ns,
        merged.functions[0].gpu_range_ns,
        merged.operations.unwrap()[0].gpu_range_ns,
    ];
    assert_eq!(ranges, [Some([low + 500, high + 500]); 3]);
    let merged = folder.run("merge a c -f json").parsed();
    assert_eq!(
        (merged.skipped, merged.gpu_range_ns, merged.functions[0].gpu_range_ns),
        (None, None, None)
    );
}

#[test]
fn estimates_are_marked_and_have_ranges_in_lists() {
    let markdown = report(sampled(), "-f markdown").ok();
    assert_eq!(line(&markdown, "`f`").matches('~').count(), 8, "{markdown}");
    assert_has(line(&markdown, "`f`"), &["| 2.000 µs to "]);
    let csv = report(sampled(), "-f csv").ok();
    assert_has(&csv, &[",marks,gpu_low_ns,gpu_high_ns,", ",~,2000,"]);
    assert_has(line(&report(sampled(), "-b operation").ok(), "kernel  "), &["~9 ", "≥1.000 µs"]);
}

#[test]
fn a_share_is_marked_by_the_doubt_in_its_part_and_in_the_rest() {
    let run = |path, doubt_ns: u64| log(path, [1000], json!({ "doubt_ns": doubt_ns, "bytes": 1 }));
    let one = report(run("sure", 0) + &run("unsure", 500), "").ok();
    assert_has(line(&one, "sure  "), &["≥50%"]);
    assert_has(line(&one, "unsure  "), &["≤50%"]);
    assert_has(line(&one, "was busy"), &["for ≤1.000 µs, ≤50%"]);
    assert_has(line(&one, "kernel     unsure"), &["≤1.000 µs  ≤1.000 µs  ≤1.000 µs  ≥1.000 MB/s"]);
    let both = report(run("this", 500) + &run("that", 500), "").ok();
    assert_has(line(&both, "this  "), &["≈50%"]);
}

#[test]
fn a_comparison_of_processes_carries_the_marks_of_both() {
    let folder = Folder::new()
        .with("a", log("f", [2000], json!({})))
        .with("b", log("f", [1000], json!({ "doubt_ns": 500 })));
    assert_eq!(folder.run("merge a b").ok().matches("≥+100.0%").count(), 2);
}
