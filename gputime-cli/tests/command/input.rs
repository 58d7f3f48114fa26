//! Files as they come: untidy ones are read, and wrong ones get a place and a remedy.

use serde_json::{Value, json};

use crate::common::{Folder, LOG_V1, REPORT_V1, assert_has, log, report};
use crate::live::RUN;

fn three_calls() -> String {
    log("app::f", [100, 200, 300], json!({}))
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let sorted_and_pretty = format!("{:#}", serde_json::from_str::<Value>(REPORT_V1).unwrap());
    for (text, same_as) in
        [(LOG_V1, LOG_V1), (REPORT_V1, REPORT_V1), (&sorted_and_pretty, REPORT_V1)]
    {
        let expected = report(same_as, "-f json").ok();
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for form in [marked.as_bytes(), &utf16, text.trim_end().as_bytes()] {
            assert_eq!(report(form, "-f json").ok(), expected);
        }
        assert_eq!(Folder::new().feed("report -f json", text).ok(), expected);
    }
}

#[test]
fn other_lines_and_prefixes_are_passed_over() {
    let long = vec![b'x'; 3 << 20];
    let foreign: [&[u8]; 6] = [
        br#"{"version":"2.1","engine":"v8"}"#,
        b"caf\xe9 \xff\x00",
        br#"{"broken": "#,
        br#"{"fields":{"gputime":"0.1.0","config":{"gputime":"call"}}}"#,
        b"",
        &long,
    ];
    let mut mixed = Vec::new();
    for (line, foreign) in three_calls().lines().zip(foreign) {
        mixed.extend([foreign, b"\nworker-1  | ", line.as_bytes(), b"\n"].concat());
    }
    let ran = report(mixed, "-f json");
    assert_eq!(ran.err, "");
    assert_eq!(ran.ok(), report(three_calls(), "-f json").ok());
}

#[test]
fn a_log_cut_anywhere_in_its_last_line_opens() {
    let whole = log("app::é", [100, 200], json!({}));
    let last = whole.trim_end().rfind('\n').unwrap();
    for length in (last..whole.len() - 1).step_by(3) {
        assert_eq!(report(&whole.as_bytes()[..length], "-f json").parsed().gpu_ns, Some(100));
    }
    let ran = report(format!("{}\n\n", &whole[..whole.len() - 5]), "");
    assert_has(&ran.err, &["input:4:", "cut off"]);
    ran.ok();
}

#[test]
fn a_damaged_line_is_named_and_can_be_skipped() {
    let good = three_calls();
    let call = good.lines().nth(1).unwrap();
    let cases = [
        (call[..call.len() - 9].to_owned(), "stops short"),
        (call.replace("\"host_ns\":", "\"host_ns\""), "bad JSON"),
        (call.replace("\"gpu_ns\":100", "\"gpu_ns\":\"100\""), "`gpu_ns`"),
        (call.replace("\"gpu_ns\":100", "\"gpu_ns\":-1"), "`gpu_ns`"),
        (call.replace("total_ns", "tota"), "no `total_ns`"),
        (format!("{call}{}x", " ".repeat(2 << 20)), "longer than"),
    ];
    for (damaged, why) in cases {
        let text = format!("{good}{damaged}\n{good}");
        report(&text, "").refused(&["input:7:", why, "--skip-damaged"]);
        let ran = report(&text, "-f json --skip-damaged");
        assert_has(&ran.err, &["input:7:", "1 damaged line"]);
        assert_eq!(ran.parsed().gpu_ns, Some(1200));
    }
}

#[test]
fn a_wrong_file_gets_its_name_and_the_remedy() {
    let wrapped = json!({ "log": three_calls().lines().nth(1) }).to_string();
    let listed = format!("[{}]", three_calls().trim_end().replace('\n', ","));
    let cases: [(&[u8], &[&str]); 11] = [
        (listed.as_bytes(), &["input:1:", "JSON list"]),
        (b"", &["input:1:", "empty", "GPUTIME_JSON"]),
        (RUN.plain.as_bytes(), &["input:", "plain-text", ".json()"]),
        (br#"{"traceEvents":[{"ph":"X"}]}"#, &["input:1:", "Chrome trace"]),
        (b"[\n{\"name\":\"f\",\"ph\":\"X\"},\n", &["input:1:", "Chrome trace"]),
        (b"\x1f\x8b\x08\x00", &["input:1:", "zcat"]),
        (b"a,b\n1,2\n", &["input:1:", "no gputime event in its 2 lines"]),
        (wrapped.as_bytes(), &["input:1:", "jq -r"]),
        (&REPORT_V1.as_bytes()[..900], &["input:", "cut off", "line 1"]),
        (br#"{"version":2}"#, &["input:", "newer gputime"]),
        (b"{\n\"version\":1,\n\"engine\":3}", &["input:", "line 3"]),
    ];
    for (content, message) in cases {
        report(content, "").refused(message);
    }
    Folder::new().run("report absent.json").refused(&["absent.json: cannot read"]);
    Folder::new().run("report .").refused(&["folder"]);
    report(LOG_V1, "-o input").refused(&["both an input and the output"]);
}

#[test]
fn the_largest_figures_break_nothing() {
    let most = i64::MAX;
    let more = json!({ "gpu_ns": most, "total_ns": most, "start_ns": most, "weight": most });
    let huge = log("f", [1; 8], more);
    let folder = Folder::new().with("a", &huge).with("b", report(&huge, "-f json").ok());
    for arguments in ["report a", "report b -f csv", "merge a b b", "diff a b"] {
        folder.run(arguments).ok();
    }
}
