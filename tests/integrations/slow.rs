//! The report names the slowest calls by their fields.

use gputime::report::SlowCall;
use gputime::{Report, gpu_timed};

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

#[test]
fn a_field_stays_short_text_whatever_it_holds() {
    struct Endless;
    impl std::fmt::Debug for Endless {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            loop {
                f.write_str("語")?;
            }
        }
    }
    #[gpu_timed(fields(id = AWKWARD, endless = ?Endless))]
    fn odd() {}
    let _gpu = gpu();
    let (layer, handle) = gputime::layer();
    under(
        tracing_subscriber::layer::SubscriberExt::with(tracing_subscriber::registry(), layer),
        odd,
    );
    let report = handle.snapshot();
    assert_eq!(with_id(&report, AWKWARD).fields["endless"], "語".repeat(33) + "…");
    assert!(is_plain(&report.to_string()));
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
