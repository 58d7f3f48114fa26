//! Reports while the program runs, and reports by group.

use std::time::{Duration, Instant};

use gputime::{Report, gpu_timed};
use tracing_subscriber::prelude::*;

use crate::common::*;
use crate::support::*;

fn grouped_by_model() -> gputime::Handle {
    let (layer, handle) = gputime::builder().group_by("model").layer();
    tracing_subscriber::registry().with(layer).init();
    handle
}

#[gpu_timed(fields(model = model))]
fn serve(gpu: &Gpu, model: &str, ns: u64) {
    spin(gpu, &gpu.stream, ns);
}

#[track_caller]
fn assert_fits(report: &Report) {
    let table = report.to_string();
    assert!(is_plain(&table), "{table:?}");
    for line in table.lines() {
        let columns: usize = line.chars().map(|c| if c == '語' { 2 } else { 1 }).sum();
        assert!(columns <= 100, "{table}");
    }
}

#[test]
fn a_snapshot_does_not_wait_and_the_call_later_counts_once() {
    let gpu = gpu();
    undisturbed(|| {
        let timing = Timing::new();
        timing.run(|| spin(&gpu, &gpu.stream, 300 * MS));
        let began = Instant::now();
        let early = timing.handle.snapshot();
        let took = began.elapsed();
        assert_eq!(row(&timing.report(), "spin").calls, 1);
        tolerance(took < Duration::from_millis(100), format_args!("it took {took:?}"));
        tolerance((early.pending, early.function("spin")) == (1, None), &early);
    });
}

#[test]
fn intervals_share_out_the_calls_and_leave_snapshots_whole() {
    let (gpu, timing) = (gpu(), Timing::new());
    for calls in [2, 0, 3] {
        timing.run(|| (0..calls).for_each(|_| spin(&gpu, &gpu.stream, MS)));
        timing.report();
        let interval = timing.handle.interval();
        assert_eq!(interval.function("spin").map_or(0, |row| row.calls), calls);
    }
    assert_eq!(row(&timing.report(), "spin").calls, 5);
}

#[test]
fn callees_inherit_the_group_unless_they_name_their_own() {
    #[gpu_timed(fields(model = "large"))]
    fn speculate(gpu: &Gpu) {
        serve(gpu, "draft", MS);
        spin(gpu, &gpu.stream, MS);
        spin(gpu, &gpu.stream, MS);
    }
    own_process(&[], || {
        let (gpu, handle) = (gpu(), grouped_by_model());
        speculate(&gpu);
        spin(&gpu, &gpu.stream, MS);
        let report = finished(&handle);
        let mut groups: Vec<_> = (report.groups.iter())
            .map(|row| (row.group.as_deref().unwrap(), row.name.as_str(), row.calls))
            .collect();
        groups.sort_unstable();
        let draft = [("draft", "serve", 1), ("draft", "spin", 1)];
        assert_eq!(groups, [draft, [("large", "speculate", 1), ("large", "spin", 2)]].concat());
        assert_eq!(row(&report, "spin").calls, 4);
    });
}

#[test]
fn a_million_values_give_a_capped_table_with_an_other_row() {
    #[gpu_timed(fields(model = model))]
    fn look_up(model: u64) {}
    own_process(&[], || {
        let handle = grouped_by_model();
        let mut resident = 0;
        for batch in 0..50 {
            (0..20_000).for_each(|n| look_up(batch * 20_000 + n));
            assert!(gputime::flush(LONG).complete);
            if batch == 9 {
                resident = gputime_testkit::resident_bytes();
            }
        }
        assert!(gputime_testkit::resident_bytes() < resident + (24 << 20));
        let report = handle.snapshot();
        assert!(report.groups.len() <= 101, "{}", report.groups.len());
        assert_eq!(report.groups.iter().map(|row| row.calls).sum::<u64>(), 1_000_000);
        assert_eq!(report.groups[0].group.as_deref(), Some("(other)"));
        assert!(report.to_string().contains("(other)"));
        assert_fits(&report);
    });
}

#[test]
fn awkward_and_long_names_stay_text_within_100_columns() {
    #[gpu_timed(bytes = u64::MAX, flops = u64::MAX, cpu)]
    fn a_function_whose_name_goes_on_for_so_long_that_it_could_not_fit_in_any_line_of_the_table_at_all(
        gpu: &Gpu,
    ) {
        awkward(gpu);
        serve(gpu, AWKWARD, MS);
        serve(gpu, &"語".repeat(300), MS);
        gpu.stream.synchronize().unwrap();
    }
    own_process(&[], || {
        let (gpu, handle) = (gpu(), grouped_by_model());
        a_function_whose_name_goes_on_for_so_long_that_it_could_not_fit_in_any_line_of_the_table_at_all(&gpu);
        let report = finished(&handle);
        assert_fits(&report);
        assert!(report.to_string().contains(r#"say "hi"\\n\u{1b}[31m"#), "{report}");

        let json = report.to_json();
        assert!(is_plain(&json));
        let saved = Report::from_json(&json).unwrap();
        assert_eq!(row(&saved, AWKWARD).calls, 1);
        assert!(saved.groups.iter().any(|row| row.group.as_deref() == Some(AWKWARD)));
    });
}
