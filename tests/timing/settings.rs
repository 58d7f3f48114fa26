//! `init`, the environment, and the saved report.

use std::path::PathBuf;

use gputime::Report;

use crate::common::*;

fn program() {
    let _report = gputime::init();
    let gpu = gpu();
    spin(&gpu, &gpu.stream, MS);
}

fn scratch(name: &str) -> PathBuf {
    std::env::temp_dir().join(format!("gputime-{}-{name}", std::process::id()))
}

#[test]
fn init_prints_a_plain_table_and_saves_the_json() {
    let path = scratch("report.json");
    let Some(child) = own_process(&[("GPUTIME_JSON", path.to_str().unwrap())], program) else {
        return;
    };
    assert!(
        child.stderr.contains("GPU-only") && !child.stderr.contains('\x1b'),
        "{}",
        child.stderr
    );
    assert!(child.stderr.lines().all(|line| line.chars().count() <= 100));

    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert_eq!(Report::from_json(&text).unwrap().to_string(), child.stderr);
    let json: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!([&json["version"], &json["lost"], &json["pending"]], [1, 0, 0]);
    let spin =
        json["functions"].as_array().unwrap().iter().find(|row| row["name"] == "spin").unwrap();
    assert_eq!(spin["id"], "timing::common::work::spin");
    for field in [
        "calls",
        "host_ns",
        "wait_ns",
        "gpu_ns",
        "gpu_self_ns",
        "busy_ns",
        "total_ns",
        "captured",
        "lost",
    ] {
        assert!(spin[field].is_u64(), "{field}");
    }
}

#[test]
fn off_is_silent() {
    let child = own_process(&[("GPUTIME", " OFF ")], program);
    assert!(child.is_none_or(|child| child.stderr.is_empty()));
}

#[test]
fn a_bad_setting_or_file_gets_one_message_and_stops_nothing() {
    let variables = [("GPUTIME_SAMPLE", "often"), ("GPUTIME_JSON", "/no/such/folder/report.json")];
    let Some(child) = own_process(&variables, program) else {
        return;
    };
    for text in [r#"ignoring GPUTIME_SAMPLE="often""#, "/no/such/folder/report.json", "wall time"] {
        assert_eq!(child.stderr.matches(text).count(), 1, "{text} in {}", child.stderr);
    }
}

#[test]
fn init_beside_another_subscriber_warns_once_and_names_the_remedy() {
    let child = own_process(&[], || {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        assert!(gputime::init().handle().is_none() && gputime::init().handle().is_none());
    });
    assert!(child.is_none_or(
        |child| child.stderr.lines().count() == 1 && child.stderr.contains("gputime::layer()")
    ));
}

#[test]
fn the_environment_wins_over_code() {
    own_process(&[("GPUTIME", "on")], || {
        gputime::builder().enabled(false).apply();
        assert!(gputime::is_enabled());
    });
}

#[test]
fn a_report_from_a_later_release_is_refused_by_name() {
    let error = Report::from_json(r#"{"version": 2}"#).unwrap_err().to_string();
    assert!(error.contains("format version 2"), "{error}");
}

#[test]
fn timing_that_was_turned_on_stays_on_through_init() {
    own_process(&[("GPUTIME", "off")], || {
        gputime::set_enabled(true);
        let _report = gputime::init();
        assert!(gputime::is_enabled());
    });
}

#[test]
fn init_beside_another_subscriber_changes_no_file_and_no_setting() {
    own_process(&[], || {
        let paths = ["kept-trace.json", "kept-report.json"].map(scratch);
        paths.iter().for_each(|path| std::fs::write(path, "kept").unwrap());
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        drop(gputime::builder().trace(&paths[0]).json(&paths[1]).init());
        drop(gputime::builder().enabled(false).init());
        assert!(gputime::is_enabled());
        for path in paths {
            assert_eq!(std::fs::read_to_string(&path).unwrap(), "kept");
            std::fs::remove_file(path).unwrap();
        }
    });
}

#[test]
fn a_report_that_is_empty_because_timing_is_off_says_so() {
    own_process(&[("GPUTIME", "off")], || {
        let gpu = gpu();
        let report = report_of(|| spin(&gpu, &gpu.stream, US));
        let table = Report::from_json(&report.to_json()).unwrap().to_string();
        assert!(table.contains("Timing is off") && !table.contains("filter"), "{table}");
    });
}

#[test]
fn a_field_to_group_by_that_no_call_has_is_named() {
    #[gputime::gpu_timed(fields(model = "big"))]
    fn misspelt() {}
    #[gputime::gpu_timed(fields(modle = "big"))]
    fn matching() {}
    own_process(&[("GPUTIME_GROUP_BY", "modle")], || {
        let timing = Timing::new();
        timing.run(misspelt);
        let table = timing.report().to_string();
        assert!(table.contains("No timed call had the field `modle`"), "{table}");
        timing.run(matching);
        assert!(!timing.report().to_string().contains("`modle`"));
        timing.handle.interval();
        timing.run(misspelt);
        timing.report();
        assert!(!timing.handle.interval().to_string().contains("`modle`"));
    });
}
