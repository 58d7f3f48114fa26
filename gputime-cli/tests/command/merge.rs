//! Many processes as one report.

use gputime::report::{Distribution, Quality};
use serde_json::json;

use crate::common::{Folder, REPORT_V1, assert_has, line, log, report, without_operations};

fn ranks() -> Folder {
    let rank = |first, ns| log("app::f", [first].into_iter().chain([ns; 10]), json!({}));
    Folder::new()
        .with("r0", rank(50_000, 10_000))
        .with("r1", report(rank(90_000, 10_000), "-f json").ok())
        .with("r2", rank(60_000, 20_000))
}

#[test]
fn rows_add_up_but_wall_time_first_calls_and_devices_do_not() {
    let merged = ranks().run("merge r0 r1 r2 -f json").parsed();
    let row = merged.function("f").unwrap();
    assert_eq!((row.calls, row.gpu_ns, merged.gpu_ns), (33, Some(600_000), Some(600_000)));
    assert_eq!(merged.wall_ns, 271_000);
    assert_eq!(row.first.unwrap().gpu_ns, Some(90_000));
    assert_eq!(row.gpu_per_call.as_ref().map(|gpu| (gpu.count, gpu.max_ns)), Some((30, 20_000)));
    let busy: Vec<_> = merged.devices.iter().map(|device| device.busy_ns).collect();
    assert_eq!(busy, [150_000, 190_000, 260_000]);
}

#[test]
fn percentiles_are_those_of_all_the_samples() {
    let mut random = fastrand::Rng::with_seed(2);
    let parts = [(300, 10_000), (40, 900_000), (7, 5_000_000)]
        .map(|(count, most)| Vec::from_iter((0..count).map(|_| random.u64(1000..most))));
    let mut folder = Folder::new();
    for (name, part) in ["a", "b", "c"].into_iter().zip(&parts) {
        folder = folder.with(name, log("f", part.clone(), json!({})));
    }
    let merged = folder.run("merge a b c -f json").parsed().operations.unwrap().remove(0).duration;
    let whole = report(log("f", parts.concat(), json!({})), "-f json").parsed();
    let whole = whole.operations.unwrap().remove(0).duration;
    let ranks = |d: &Distribution| (d.count, d.min_ns, d.p50_ns, d.p95_ns, d.p99_ns, d.max_ns);
    assert_eq!((ranks(&merged), &merged.buckets), (ranks(&whole), &whole.buckets));
    assert!(merged.mean_ns.abs_diff(whole.mean_ns) <= 1);
    assert!(merged.stddev_ns.abs_diff(whole.stddev_ns) <= 2);
}

#[test]
fn the_slowest_process_is_named() {
    let text = ranks().run("merge r0 r1 r2").ok();
    let slowest = text.split_once("vs median\n").unwrap().1;
    assert!(slowest.starts_with("r2"), "{text}");
    assert_has(line(slowest, "f  "), &["r2", "+52.9%"]);
}

#[test]
fn the_result_is_a_report_that_merges_again() {
    let folder = ranks();
    assert_has(&folder.run("merge r0 r1 -o both.json").err, &["slowest"]);
    let [stepwise, at_once] =
        ["both.json r2", "r0 r1 r2"].map(|files| folder.run(&format!("merge {files} -f csv")).ok());
    assert_eq!(stepwise, at_once);
    folder.run("merge both.json r2 -o both.json").refused(&["both an input"]);
    folder.run("merge r0 absent r2").refused(&["absent"]);
    let alone = Folder::new().feed("merge - -f json", REPORT_V1).parsed();
    assert_eq!(
        alone.functions[0].gpu_ns,
        report(REPORT_V1, "-f json").parsed().functions[0].gpu_ns
    );
    assert_eq!(alone.to_string(), report(REPORT_V1, "").ok());
}

#[test]
fn what_one_process_lacks_is_not_passed_off_as_whole() {
    let poor =
        log("app::f", [1000], json!({ "lost": 1, "losses": "no_record:1", "engine": "cupti" }));
    let ran = ranks().with("poor", without_operations(&poor)).run("merge r0 poor -f json");
    assert_has(&ran.err, &["different engines", "operation events"]);
    let merged = ran.parsed();
    let row = merged.function("f").unwrap();
    assert_eq!((row.busy_ns, row.quality), (None, Some(Quality::Partial)));
    assert_eq!((merged.lost, merged.engine.as_str(), &merged.operations), (1, "mixed", &None));
}

#[test]
fn tables_are_capped_and_still_add_up() {
    let many = |rank: &str| -> String {
        let one = |n| log(&format!("{rank}{n}"), [100], json!({ "group": "g" }));
        (0..2500).map(one).collect()
    };
    let folder = Folder::new().with("a", many("a")).with("b", many("b"));
    let merged = folder.run("merge a b -f json").parsed();
    for rows in [&merged.functions, &merged.paths, &merged.groups] {
        assert_eq!(rows.len(), 4097);
        assert_eq!(rows.iter().filter_map(|row| row.gpu_self_ns).sum::<u64>(), 500_000);
    }
    assert_eq!(merged.operations.unwrap().len(), 4097);
}

#[test]
fn threads_with_no_timed_call_are_joined_by_name() {
    let rank = |name: &str| {
        let outside = json!({ "engine": "cupti", "path": "", "thread": 2, "thread_name": name });
        let outside = log("", [40_000], outside);
        let timed = log("f", [10_000], json!({ "engine": "cupti", "thread": 1 }));
        format!("{timed}{}\n", line(&outside, r#""gputime":"op""#))
    };
    let folder = Folder::new()
        .with("a", rank("autograd"))
        .with("b", rank("server"))
        .with("c", rank("server"));
    let merged = folder.run("merge a b c -f json").parsed().untimed_threads;
    let found: Vec<_> = merged.iter().map(|threads| (&*threads.name, threads.gpu_ns)).collect();
    assert_eq!(found, [("server", 80_000), ("autograd", 40_000)]);
    assert_has(&folder.run("report a").ok(), &["autograd", "GPUTIME_ADOPT=on"]);
}
