//! Words and events from other releases and engines are kept as they are.

use serde_json::json;

use crate::common::{Folder, assert_has, line, log, report};

#[test]
fn work_that_was_dropped_outside_any_call_has_no_path() {
    let dropped = json!({ "gputime": "dropped", "calls": 7, "name": "untimed work" });
    let found = report(format!("{}{dropped}\n", log("f", [5], json!({}))), "-f json").parsed();
    assert_eq!((found.lost, found.function("(untimed)").unwrap().lost), (7, 7));
}

#[test]
fn unknown_words_last_from_a_log_through_a_report_to_a_merge() {
    let more = json!({
        "kind": "prefetch", "quality": "replayed", "engine": "rocm", "lost": 2, "losses": "eclipse:2",
    });
    let saved = report(log("f", [5000], more), "-f json").ok();
    let saved = saved.replace(r#""driver":null"#, r#""driver":"remote""#);
    let saved = saved.replace(r#""kinds_ns":{}"#, r#""kinds_ns":{"prefetch":5000}"#);
    let folder = Folder::new().with("a", &saved).with("b", &saved);
    assert_eq!(folder.run("report a -f json").ok(), saved);
    let merged = folder.run("merge a b -f json").ok();
    assert_has(&merged, &[r#""eclipse":4"#, r#""prefetch":10000"#, r#""kind":"prefetch""#]);
    assert_has(&merged, &[r#""quality":"replayed""#, r#""engine":"rocm""#, r#""driver":"remote""#]);
    let table = folder.run("report a").ok();
    assert_has(line(&table, "2 operations lost"), &["`eclipse`"]);
    assert!(table.contains("rocm engine") && !table.contains("calibrate"), "{table}");
}

#[test]
fn an_unknown_word_stays_text() {
    let more = json!({ "kind": "a\u{1b}[1m", "lost": 1, "losses": "b\u{1b}[1m:1" });
    for options in ["", "-b operation", "-b operation -f csv", "-f markdown"] {
        let text = report(log("f", [5], more.clone()), options).ok();
        assert!(text.contains("u{1b}") && !text.contains('\x1b'), "{text}");
    }
    let formula = report(log("f", [5], json!({ "kind": "=1+1" })), "-b operation -f csv").ok();
    assert_has(&formula, &[",'=1+1,"]);
}
