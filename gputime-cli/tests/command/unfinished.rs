//! Runs and calls that had not ended, and the slowest calls.

use serde_json::{Value, json};

use crate::common::*;

fn saved(ended: bool) -> String {
    let report = report(log("f", [1000; 20], json!({})), "-f json").ok();
    overlay(serde_json::from_str(&report).unwrap(), &json!({ "run": { "ended": ended } }))
        .to_string()
}

/// Calls of `inner` at INFO, in a `middle` at DEBUG, in an `outer` that has a kernel of its own.
fn nested(has_ended: bool, levels: &[&str]) -> String {
    let event = |level: &str, fields: Value| {
        let times =
            json!({ "start_ns": 10, "end_ns": 90, "total_ns": 80, "host_ns": 1, "kind": "kernel" });
        levels
            .contains(&level)
            .then(|| format!("{}\n", json!({ "fields": overlay(times, &fields) })))
    };
    let op = |id, path, ns| {
        event("trace", json!({ "gputime": "op", "call_id": id, "path": path, "gpu_ns": ns }))
    };
    let call = |level, id: u64, path, [all, own]: [u64; 2]| {
        let parent = Some(id - 1).filter(|id| *id > 0);
        event(
            level,
            json!({
                "gputime": "call", "id": id, "parent_id": parent, "path": path, "gpu_ns": all, "gpu_self_ns": own,
            }),
        )
    };
    let events = [
        op(1, "outer", 7),
        op(3, "outer;middle;inner", 20),
        call("info", 3, "outer;middle;inner", [20, 20]),
        call("debug", 2, "outer;middle", [20, 0]),
        call("info", 1, "outer", [27, 7]).filter(|_| has_ended),
    ];
    events.into_iter().flatten().collect()
}

#[test]
fn diff_merge_and_every_list_warn_of_a_run_that_had_not_ended() {
    let folder = Folder::new().with("whole", saved(true)).with("cut", saved(false));
    assert_has(&folder.run("diff whole cut").err, &["the new run had not ended"]);
    let merge = folder.run("merge whole cut -f json");
    assert_has(&merge.err, &["the run of cut had not ended"]);
    assert_eq!(merge.parsed().ended(), Some(false));
    for options in ["", "--by path", "-f md", "-f html"] {
        assert_has(&folder.run(&format!("report cut {options}")).ok(), &["had not ended"]);
    }
    for command in ["diff whole whole", "merge whole whole", "report whole"] {
        assert!(!format!("{:?}", folder.run(command)).contains("not ended"));
    }
}

#[test]
fn a_log_that_stops_in_a_call_has_its_work_and_no_filter_makes_it_count_twice() {
    let outer = |has_ended, levels: &[&str]| {
        let report = report(nested(has_ended, levels), "-f json").parsed();
        let row = report.function("outer").unwrap();
        (report.gpu_ns, row.gpu_ns, row.running)
    };
    assert_eq!(outer(false, &["info", "debug", "trace"]), (Some(27), Some(27), true));
    assert_eq!(outer(false, &["info"]), (Some(20), Some(20), true));
    for levels in [&["info"][..], &["info", "trace"], &["info", "debug", "trace"]] {
        assert_eq!(outer(true, levels), (Some(27), Some(27), false), "{levels:?}");
    }
}

#[test]
fn a_running_row_keeps_its_mark_in_a_merge_and_stays_out_of_the_means() {
    let all = ["info", "debug", "trace"];
    let folder = Folder::new().with("open", nested(false, &all)).with("whole", nested(true, &all));
    let merged = folder.run("merge open whole -f json").parsed();
    let row = merged.function("outer").unwrap();
    assert_eq!(
        (row.gpu_ns, row.ended_gpu_ns, row.calls, row.running),
        (Some(54), Some(27), 1, true)
    );
    let folder = folder.with("merged", merged.to_json());
    assert_has(line(&folder.run("diff whole merged").out, "outer"), &["+0.0%"]);
    assert!(line(&folder.run("report open -f csv").ok(), "outer").ends_with(",true"));
    assert_has(line(&folder.run("report open").ok(), "outer"), &["running"]);
    assert_has(line(&folder.run("report merged").ok(), "outer"), &["1+"]);
    for options in ["--by function", "--by path", "-f html"] {
        assert_has(&folder.run(&format!("report open {options}")).ok(), &["outer (running)"]);
    }
}

#[test]
fn the_slowest_calls_of_all_ranks_are_merged_and_found_by_a_field() {
    let rank =
        |id: &str, ns| log("f", [ns; 8], json!({ "span_fields": json!({ "id": id }).to_string() }));
    let folder = Folder::new().with("a", rank("<quick>", 10)).with("b", rank("slow", 99));
    let merged = folder.run("merge a b -f json").parsed();
    let ids = Vec::from_iter(merged.slowest.iter().map(|call| call.fields["id"].as_str()));
    assert_eq!(ids, [["slow"; 8].as_slice(), &["<quick>"; 2]].concat());
    let found = folder.run("merge a b --filter quick").ok();
    assert!(found.contains("id=<quick>") && !found.contains("id=slow"), "{found}");
    assert!(!folder.run("report b --filter ID=slow").ok().contains("No timed call"));
    folder.run("report b --filter id=slo").refused(&["no row matches"]);
}
