//! A log gives the report that the layer gave, and old files still open.

use gputime::Report;
use serde_json::Value;

use crate::common::{LOG_V1, REPORT_V1, report};
use crate::live::RUN;

/// Without what a log cannot know.
fn live() -> Report {
    let mut live = RUN.report.clone();
    (live.driver, live.pending) = (None, 0);
    assert_eq!(live.function("spin").unwrap().calls, 60);
    assert!(live.gpu_ns.is_some() && !live.groups.is_empty());
    live
}

#[test]
fn a_log_with_operations_gives_the_live_report() {
    for log in [&RUN.nested, &RUN.flattened] {
        assert_eq!(report(log, "-f json").parsed(), live());
    }
}

#[test]
fn an_info_log_gives_the_live_sums_and_percentiles() {
    let (found, mut live) = (report(&RUN.info, "-f json").parsed(), live());
    live.functions
        .iter_mut()
        .chain(&mut live.paths)
        .for_each(|row| (row.busy_ns, row.unexplained_wait_ns) = (None, None));
    assert_eq!((found.gpu_ns, found.operations), (live.gpu_ns, None));
    assert_eq!(found.functions, live.functions);
    assert_eq!(found.paths, live.paths);
    assert_eq!(found.groups, live.groups);
}

#[test]
fn a_saved_report_prints_as_the_program_printed_it() {
    assert_eq!(report(RUN.report.to_json(), "").ok(), RUN.report.to_string());
}

/// Later releases may add fields, but may neither drop nor change one.
fn assert_holds(found: &Value, saved: &Value, place: &str) {
    match saved {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| {
            assert_holds(found.get(key).expect(key), field, &format!("{place}.{key}"));
        }),
        Value::Array(items) => {
            assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "{place}");
            items.iter().zip(0..).for_each(|(item, at)| assert_holds(&found[at], item, place));
        }
        _ => assert_eq!(found, saved, "{place}"),
    }
}

// Never make these two fixtures again: they stand for the files that users have kept.
#[test]
fn version_1_files_open_whole() {
    let open = |text| serde_json::from_str(&report(text, "-f json").ok()).unwrap();
    let mut saved: Value = serde_json::from_str(REPORT_V1).unwrap();
    assert_holds(&open(REPORT_V1), &saved, "report");
    // The overhead is an estimate, by constants that may be measured again.
    saved.as_object_mut().unwrap().retain(|key, _| key != "driver" && key != "overhead");
    assert_holds(&open(LOG_V1), &saved, "log");
}
