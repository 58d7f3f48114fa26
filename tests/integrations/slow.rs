//! The report names the slowest calls by their fields.

use std::cell::Cell;
use std::fmt;

use gputime::report::SlowCall;
use gputime::{Report, gpu_timed};
use tracing_subscriber::prelude::*;

use crate::common::*;
use crate::support::*;

#[gpu_timed(fields(id = id, user = %"ann", outcome))]
fn request(gpu: &Gpu, id: u64, [gpu_ns, host_ns]: [u64; 2]) {
    tokenize(host_ns);
    spin(gpu, &gpu.stream, gpu_ns);
    gpu.stream.synchronize().unwrap();
    tracing::Span::current().record("outcome", "served");
}

#[gpu_timed]
fn tokenize(ns: u64) {
    sleep(ns);
}

fn with_id<'a>(report: &'a Report, id: &str) -> &'a SlowCall {
    report.slowest.iter().find(|call| call.fields["id"] == id).unwrap_or_else(|| panic!("{report}"))
}

#[test]
fn each_has_its_fields_and_says_where_its_time_went() {
    let gpu = gpu();
    let times = |id| match id {
        13 => [300 * MS, 0],
        27 => [US, 200 * MS],
        _ => [US, 0],
    };
    let report = report_of(|| (0..50).for_each(|id| request(&gpu, id, times(id))));
    assert!(
        report.slowest.len() == 10 && report.slowest.is_sorted_by(|a, b| a.total_ns >= b.total_ns)
    );
    let [on_gpu, on_host] = ["13", "27"].map(|id| with_id(&report, id));
    assert_eq!(on_gpu.fields_text(), "id=13 outcome=served user=ann");
    assert!(
        on_gpu.parts[0].function.ends_with("spin") && Some(on_gpu.parts[0].gpu_ns) == on_gpu.gpu_ns
    );
    assert!(
        on_host.parts[0].function.ends_with("tokenize") && on_host.parts[0].host_ns >= 200 * MS
    );
    assert_eq!(
        on_gpu.parts.iter().map(|part| part.host_ns).sum::<u64>(),
        on_gpu.host_ns - on_gpu.wait_ns
    );
    let table = report.to_string();
    assert!(table.contains("gpu in spin") && table.contains("id=13"), "{table}");
    assert_eq!(Report::from_json(&report.to_json()).unwrap(), report);
}

/// It counts how often it is formatted, and would panic at an error.
struct Counted(Cell<u32>);

impl fmt::Debug for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.set(self.0.get() + 1);
        (0..5000).for_each(|_| f.write_str("語").unwrap());
        Ok(())
    }
}

#[gpu_timed(fields(id = AWKWARD, ?value))]
fn shown(value: &Counted, inner: Option<&Counted>) {
    inner.inspect(|inner| shown(inner, None));
}

#[test]
fn a_field_stays_short_text_and_is_formatted_once_at_most() {
    own_process(&[], || {
        let (log, [outer, inner]) = (Log::default(), [0, 0].map(|count| Counted(count.into())));
        let counts = || [&outer, &inner].map(|value| value.0.take());
        let logger = tracing_subscriber::fmt::layer().with_writer(log.writer());
        let (layer, logged) = gputime::layer();
        under(tracing_subscriber::registry().with(layer).with(logger), || {
            shown(&outer, Some(&inner))
        });
        assert!(counts() == [1, 1] && log.text().contains(&"語".repeat(5000)));
        // With no log, only what the report shows is worth it.
        let (layer, alone) = gputime::layer();
        under(tracing_subscriber::registry().with(layer), || shown(&outer, Some(&inner)));
        assert_eq!(counts(), [1, 0]);
        for report in [logged.snapshot(), alone.snapshot()] {
            assert_eq!(with_id(&report, AWKWARD).fields["value"], "語".repeat(33) + "…");
            assert!(is_plain(&report.to_string()));
        }
    });
}

#[test]
fn the_arguments_of_a_chosen_span_are_formatted_only_to_catch_slow_calls() {
    own_process(SPANS, || {
        let (value, file) =
            (Counted(0.into()), tempfile::NamedTempFile::new().unwrap().into_temp_path());
        let catching = gputime::builder().trace(&*file).slow(LONG);
        for (settings, fields) in [(gputime::builder(), 1), (catching, 2)] {
            let (_gpu, (layer, handle)) = (gpu(), settings.layer());
            let work =
                || tracing::info_span!(target: "model", "step", id = 1, ?value).in_scope(|| {});
            under(tracing_subscriber::registry().with(layer), work);
            assert_eq!(
                (with_id(&handle.snapshot(), "1").fields.len(), value.0.take() as usize),
                (fields, fields - 1)
            );
        }
    });
}

#[test]
fn a_chosen_span_has_its_fields_at_each_entry() {
    own_process(SPANS, || {
        let gpu = gpu();
        let report = report_of(|| {
            let span =
                tracing::info_span!(target: "model", "step", id = 1, late = tracing::field::Empty);
            span.in_scope(|| layers(&gpu));
            span.record("id", 2);
            span.in_scope(|| span.record("late", true));
        });
        assert_eq!(
            ["1", "2"].map(|id| with_id(&report, id).fields_text()),
            ["id=1", "id=2 late=true"]
        );
    });
}
