//! Each way to show a report.

use serde_json::{Value, json};

use crate::common::{Folder, assert_has, finish, line, log, report, without_operations};

fn two_functions() -> String {
    log("app::outer;app::light", [1000; 3], json!({ "group": "small", "name": "light" }))
        + &log("app::heavy", [9000], json!({ "group": "large", "name": "heavy" }))
}

fn column(log: &str, options: &str, heading: &str) -> Vec<String> {
    let text = report(log, &format!("-f csv {options}")).ok();
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let index = reader.headers().unwrap().iter().position(|found| found == heading).unwrap();
    reader.records().map(|record| record.unwrap()[index].to_owned()).collect()
}

#[test]
fn rows_are_chosen_sorted_and_filtered() {
    let column = |options, heading| column(&two_functions(), options, heading);
    assert_eq!(column("", "gpu_ns"), ["9000", "3000", ""]);
    assert_eq!(column("--sort calls --top 1", "function"), ["app::light"]);
    assert_eq!(column("--filter HEAV", "function"), ["app::heavy"]);
    assert_eq!(column("--by path --filter outer", "path"), ["app::outer", "app::outer;app::light"]);
    assert_eq!(column("--by group --filter small", "gpu_ns"), ["3000"]);
    assert_eq!(column("--by operation --sort calls", "count"), ["3", "1"]);
}

#[test]
fn the_whole_table_keeps_the_callers_of_what_matches() {
    let table = report(two_functions(), "--filter light").ok();
    assert_has(&table, &["outer", "└ light"]);
    assert!(!table.contains("heavy"));
}

#[test]
fn every_list_comes_in_every_format_without_colour() {
    for by in ["function", "path", "group", "operation"] {
        for format in ["table", "markdown", "csv", "json", "folded"] {
            let ran = report(two_functions(), &format!("--by {by} --format {format}"));
            assert_eq!(ran.err, "");
            let text = ran.ok();
            assert!(text.contains("heavy") && !text.contains('\x1b'), "{text}");
        }
    }
    let rows: Value =
        serde_json::from_str(&report(two_functions(), "-b group -f json").ok()).unwrap();
    assert_eq!(rows[0]["group"], "large");
}

#[test]
fn a_list_that_is_absent_says_how_to_get_it() {
    let info = without_operations(&log("f", [1], json!({})));
    report(&info, "--by operation").refused(&["gputime::op=trace"]);
    report(&info, "--by group").refused(&["GPUTIME_GROUP_BY"]);
    report(&info, "--filter nothing").refused(&["no row matches"]);
}

#[test]
fn folded_stacks_hold_self_time() {
    let stacks = report(two_functions(), "-f folded").ok();
    assert_eq!(stacks, "app::heavy 9000\napp::outer;app::light 3000\n");
}

#[test]
fn names_stay_text() {
    let grouped = |name: &str| log("f", [5], json!({ "group": name }));
    for name in ["=1+1", "+x", "-x", "@x", " =x"] {
        assert_eq!(column(&grouped(name), "-b group", "group"), [format!("'{name}")]);
    }
    assert_eq!(column(&grouped("a,\"b\"\n\x1b"), "-b group", "group"), ["a,\"b\"\\n\\u{1b}"]);
    let shown = |name, format| report(grouped(name), &format!("-b group -f {format}")).ok();
    assert_has(&shown("<b>*@all*", "markdown"), &["| `<b>*@all*` | `f` |"]);
    assert_has(&shown("a|`<b>", "markdown"), &[r"| a\|\`\<b\> | `f` |"]);
    assert_eq!(shown("a;b\nc 12", "folded"), "a,b\\nc_12;f 5\n");
}

#[test]
fn figures_keep_their_quality() {
    let doubtful = log("f", [1000], json!({ "doubt_ns": 500, "lost": 1, "losses": "backlog:1" }));
    let text = report(&doubtful, "-f markdown").ok();
    assert_has(line(&text, "`f`"), &[r"\*≤1.000 µs"]);
    assert_has(&text, &["upper bound", "Lost: 1 (backlog)"]);
    assert_eq!(column(&doubtful, "", "quality"), ["partial"]);
    assert_has(&report(&doubtful, "-f folded").err, &["bounds"]);
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_status() {
    let steady = |ns| log("f", [ns; 20], json!({}));
    let folder = Folder::new().with("old", steady(1000)).with("new", steady(2000));
    for (arguments, code) in [("report old", 0), ("diff old new", 1)] {
        let (_, writer) = std::io::pipe().unwrap();
        let ran = finish(folder.command(arguments).stdout(writer));
        assert_eq!((ran.code, ran.err.as_str()), (Some(code), ""));
    }
}
