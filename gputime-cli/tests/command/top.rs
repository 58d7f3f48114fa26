//! `top`, as plain text. `.ci/top` drives it in a terminal.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use crate::common::*;

const SECOND: u64 = 1_000_000_000;

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

fn save(log: &str, ended: bool, saved_ns: u64) -> String {
    let run = json!({ "ended": ended, "saved_ns": saved_ns, "pid": 77, "host": "node\u{1b}[31m" });
    let report = serde_json::from_str(&report(log, "-f json").ok()).unwrap();
    overlay(report, &json!({ "run": run })).to_string()
}

#[test]
fn figures_are_of_the_time_between_saves() {
    let early = log("old", [1_000_000; 500], json!({})) + &log("new", [1_000_000; 500], json!({}));
    let late = early.clone()
        + &log("new", [5_000_000; 100], json!({ "start_ns": 9 * SECOND, "end_ns": 10 * SECOND }));
    // A clock that is ahead, so that neither save seems old however slow this machine is.
    let first = now() + 1000 * SECOND;
    let [early, late] =
        [(early, first), (late, first + 2 * SECOND)].map(|(log, at)| save(&log, false, at));
    let folder = Folder::new().with("run", early).with("next", late);
    let mut top = folder.command("top run --frames 2").stdout(Stdio::piped()).spawn().unwrap();
    let (mut out, mut text) = (BufReader::new(top.stdout.take().unwrap()), String::new());
    out.read_line(&mut text).unwrap();
    let rename = || std::fs::rename(folder.0.path().join("next"), folder.0.path().join("run"));
    // Windows refuses while `top` has the file open.
    assert!((0..1000).any(|_| rename().is_ok()));
    out.read_to_string(&mut text).unwrap();
    assert!(top.wait().unwrap().success());
    let (_, second) = text.rsplit_once("gputime top: 1 running").unwrap();
    assert_has(second, &["The last 2.0 s of run", "50%", r"node\u{1b}[31m"]);
    assert_has(line(second, "new"), &["100%", "250.0 ms", "50.0", "4.997 ms"]);
    assert!(!line(second, "old").contains("ms") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn it_waits_for_a_program_that_is_starting() {
    let folder = Folder::new().with("next", REPORT_V1);
    let top = folder.command("top rank*").stdout(Stdio::piped()).spawn().unwrap();
    std::thread::sleep(Duration::from_millis(300));
    std::fs::rename(folder.0.path().join("next"), folder.0.path().join("rank0")).unwrap();
    let text = String::from_utf8(top.wait_with_output().unwrap().stdout).unwrap();
    assert_has(&text, &["1 ended", "rank0"]);
}

#[test]
fn it_says_which_processes_are_quiet_ended_missing_or_unreadable() {
    let calls = log("f", [1_000_000; 10], json!({}));
    let folder = Folder::new()
        .with("idle", save(&calls, false, now() - 600 * SECOND))
        .with("done", save(&calls, true, now()))
        .with("released", REPORT_V1)
        .with("log", &calls);
    let text = folder.run("top idle done released absent log").ok();
    assert_has(
        &text,
        &["1 quiet, 2 ended, 1 missing, 1 unreadable", "log: this is not a report", "The whole"],
    );
    assert_has(line(&text, "idle"), &["quiet 10 min"]);
    assert_has(&folder.run("top done --filter absent --frames 1000").ok(), &["No row matches"]);
    folder.run("merge idle done -o merged.json").ok();
    assert_has(&folder.run("top *.json").ok(), &["1 ended", "merged.json"]);
    folder.run("top absent").refused(&["absent: cannot read it"]);
    folder.run("top log").refused(&["GPUTIME_JSON"]);
    folder.run("top .").refused(&["folder"]);
}
