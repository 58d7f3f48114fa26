//! Paths, groups, operations and memory: in lists, in `diff` and in `merge`.

use serde_json::json;

use crate::common::{Folder, REPORT_V1, assert_has, line, log, report};

/// `linear` has a few calls in `prefill`, and many in `decode`.
fn model(prefill_ns: u64) -> String {
    let phase = |name: &str, ns, calls, grid| {
        let more = json!({ "group": name, "grid": grid, "block": "32x1x1" });
        log(&format!("app::{name};app::block;app::linear"), vec![ns; calls], more)
    };
    phase("prefill", prefill_ns, 10, "64x1x1") + &phase("decode", 10_000, 200, "1x1x1")
}

fn runs() -> Folder {
    Folder::new().with("old", model(20_000)).with("new", model(48_000)).with("v1", REPORT_V1)
}

#[test]
fn plain_diff_names_a_path_that_its_functions_median_hides() {
    let ran = runs().run("diff old new");
    assert_eq!(ran.code, Some(1), "{ran:#?}");
    assert_has(line(&ran.out, "prefill > linear"), &["+140.0%", "slower"]);
    assert!(
        line(&ran.out, "+0.0%").starts_with("linear") && !ran.out.contains("decode > "),
        "{ran:#?}"
    );
    assert_eq!(runs().run("diff old old").code, Some(0));
}

#[test]
fn diff_compares_each_list() {
    for (by, slower, same) in [
        ("path", "prefill > linear", "decode > linear"),
        ("group", "prefill: linear", "decode: linear"),
        ("operation", "kernel in prefill > linear", "kernel in decode > linear"),
    ] {
        let ran = runs().run(&format!("diff old new --by {by}"));
        assert_eq!(ran.code, Some(1), "{ran:#?}");
        assert_has(&ran.out, &["1 regression", &format!("of 2 {by}s")]);
        assert!(line(&ran.out, slower).ends_with("slower") && line(&ran.out, same).ends_with("ok"));
    }
}

#[test]
fn a_list_that_a_run_lacks_is_refused_with_the_cause() {
    let folder = runs().with("plain", log("app::f", [1000; 9], json!({})));
    folder.run("diff old plain --by group").refused(&["plain: there are no groups"]);
    folder.run("diff old new --by operation -m latency").refused(&["only GPU time"]);
    folder.run("report v1 --within path").refused(&["an earlier gputime saved it"]);
    folder.run("report old --within path --by function").refused(&["leave out --by"]);
}

#[test]
fn operations_are_listed_within_paths_and_groups_with_all_their_shapes() {
    let list = |options| report(model(20_000), options).ok();
    assert_has(
        line(&list("--within path --filter prefill"), "prefill > linear"),
        &["64x1x1/32x1x1"],
    );
    assert!(
        line(&list("--within group -f csv"), ",200,").starts_with("decode,kernel,app::linear,")
    );
    assert_has(&list("--by operation"), &["1x1x1/32x1x1 and 1 more"]);
    assert_has(
        &list("--within path -f folded"),
        &["app::decode;app::block;app::linear;kernel 2000000"],
    );
}

#[test]
fn a_merge_adds_the_new_figures_up_unless_an_input_lacks_them() {
    let held = json!({ "fields": {
        "gputime": "held", "path": "app::decode;app::block", "allocated_bytes": 9, "live_bytes": 2,
        "peak_bytes": 5, "missed": "graph:1,later:2",
    } });
    let folder = runs().with("held", format!("{}{held}\n", model(20_000)));
    let merged = folder.run("merge held held -f json").parsed();
    let decode = merged.function("decode").unwrap();
    assert_eq!(
        [decode.allocated_bytes, decode.live_bytes, decode.peak_bytes, decode.missed_allocations],
        [18, 4, 10, 6].map(Some)
    );
    let first = &merged.path_operations[0];
    assert_eq!(
        (merged.memory.len(), first.count, first.shapes[0].count, merged.group_operations.len()),
        (2, 400, 400, 2)
    );
    assert_has(&merged.to_string(), &["held ≥5 B at the peak", "4 allocations (`later`"]);

    let ran = folder.run("merge held v1 -f json");
    assert_has(&ran.err, &["do not both have memory figures"]);
    let merged = ran.parsed();
    assert!(
        merged.memory.is_empty()
            && merged.path_operations.is_empty()
            && merged.operations.is_some()
    );
    assert!(merged.functions.iter().all(|row| row.peak_bytes.is_none()));
}

#[test]
fn a_report_of_the_first_release_has_none_of_them() {
    let ran = runs().run("report v1");
    let (table, saved) = (ran.ok(), runs().run("report v1 -f json").ok());
    assert!(!table.contains("host time in") && !table.contains("memory of"), "{table}");
    for field in ["host_self_ns", "host_parts", "launches", "peak_bytes", "shapes", "memory"] {
        assert!(!saved.contains(&format!("\"{field}\"")), "{field}");
    }
    for by in ["function", "path", "operation"] {
        assert_has(&runs().run(&format!("diff v1 v1 --by {by}")).ok(), &["No regression"]);
    }
}

#[test]
fn a_long_tree_folds_its_small_rows_but_not_those_that_lost_work() {
    let call = |name: &str, ns, more| log(&format!("app::main;app::{name}"), [ns], more);
    let small =
        String::from_iter((0..20).map(|number| call(&format!("small{number}"), 1000, json!({}))));
    let lossy = call("lossy", 1000, json!({ "lost": 1, "losses": "no_record:1" }));
    let text = call("large", 10_000_000, json!({})) + &small + &lossy;
    let tree =
        |options| report(&text, options).ok().split("gpu: GPU-only").next().unwrap().to_owned();
    assert_has(line(&tree(""), "└ … 20 under 1%"), &[" 20 ", "20.00 µs"]);
    assert!(tree("").contains("├ lossy") && !tree("").contains("small"));
    assert_eq!(tree("--top 30").matches("small").count(), 20);
}
