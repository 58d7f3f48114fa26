//! The metrics, as text. `.ci/prometheus` has a real server read them.

use std::time::Duration;

use gputime::{Report, gpu_timed};
use prometheus_client::registry::Registry;
use tracing_subscriber::prelude::*;

use crate::common::*;
use crate::support::*;

fn scrape(work: impl FnOnce()) -> (String, Report) {
    let (mut metrics, (layer, handle)) = (Registry::default(), gputime::layer());
    let counting = gputime::prometheus_layer(&mut metrics);
    under(tracing_subscriber::registry().with(layer).with(counting), work);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics).unwrap();
    (text, handle.snapshot())
}

fn ns(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}

#[test]
fn the_counters_agree_with_the_report_through_recursion() {
    #[gpu_timed]
    fn descend(gpu: &Gpu, depth: u32) {
        spin(gpu, &gpu.stream, 2 * MS);
        match depth {
            1 => gpu.stream.synchronize().unwrap(),
            _ => descend(gpu, depth - 1),
        }
    }
    let gpu = gpu();
    let (text, report) = scrape(|| descend(&gpu, 3));
    let (labels, row) = (r#"descend",device="0""#, row(&report, "descend"));
    assert_gpu(&report, "descend", 6 * MS);
    assert_eq!(Some(ns(sum(&text, "gpu_self_seconds_total", ""))), report.gpu_ns, "{text}");
    assert_eq!(Some(ns(sum(&text, "gpu_seconds_total", labels))), row.gpu_ns);
    assert_eq!(Some(ns(sum(&text, "call_gpu_seconds_sum", labels))), row.gpu_ns);
    assert_eq!(ns(sum(&text, "call_latency_seconds_sum", labels)), row.latency_ns);
    assert_eq!(ns(sum(&text, "host_seconds_total", labels)), row.host_ns);
    assert_eq!(ns(sum(&text, "wait_seconds_total", labels)), row.wait_ns);
    assert_eq!(sum(&text, "calls_total", labels), 3.0);
}

#[test]
fn a_function_with_no_gpu_work_has_no_gpu_series() {
    #[gpu_timed]
    fn parse() {}
    let _gpu = gpu();
    let (text, _) = scrape(parse);
    assert_eq!(sum(&text, "calls_total", r#"parse",device="none""#), 1.0);
    assert!(!text.lines().any(|line| line.starts_with("gputime_gpu") && line.contains("parse")));
}

#[test]
fn losses_are_counted_by_reason() {
    own_process(&[("GPUTIME_MAX_PENDING", "8")], || {
        let gpu = gpu();
        let (text, report) = scrape(|| {
            spin(&gpu, &gpu.stream, 200 * MS);
            (0..500).for_each(|_| spin(&gpu, &gpu.stream, US));
        });
        assert!(report.lost > 0);
        for (reason, count) in &report.losses {
            assert_eq!(sum(&text, "lost_total", &format!("reason=\"{reason}\"")), *count as f64);
        }
    });
}

#[test]
fn lost_operations_are_counted_and_stay_out_of_the_histogram() {
    use cudarc::driver::{LaunchArgs, PushKernelArg};
    #[gpu_timed]
    fn launch_given(mut builder: LaunchArgs<'_>) {
        unsafe { builder.launch(ONE_THREAD) }.unwrap();
    }
    let gpu = gpu();
    let (text, report) = scrape(|| {
        let mut builder = gpu.stream.launch_builder(&gpu.spin);
        builder.arg(&US);
        launch_given(builder);
    });
    let lost = if is_cupti(&report) { 0.0 } else { 1.0 };
    assert_eq!(sum(&text, "lost_total", r#"reason="unknown_stream""#), lost, "{text}");
    assert_eq!(sum(&text, "call_gpu_seconds_count", ""), 1.0 - lost);
}

#[test]
fn an_awkward_name_stays_text() {
    let gpu = gpu();
    let (text, _) = scrape(|| awkward(&gpu));
    assert!(is_plain(&text) && text.contains(r#"say \"hi\"\\\\n"#), "{text}");
    assert!(text.lines().all(|line| line.starts_with("gputime_") || line.starts_with("# ")));
}

#[test]
fn a_span_that_is_chosen_for_timing_has_its_series() {
    own_process(SPANS, || {
        let gpu = gpu();
        let (text, report) = scrape(|| layers(&gpu));
        assert_gpu(&report, "attn", MS);
        let exported = ns(sum(&text, "gpu_seconds_total", "model::attn"));
        assert_eq!(Some(exported), row(&report, "attn").gpu_ns, "{text}");
    });
}

#[test]
fn under_a_budget_the_counters_stand_for_the_calls_between_windows_too() {
    #[gpu_timed]
    fn step(gpu: &Gpu) {
        spin_untimed(gpu, &gpu.stream, 400 * US);
        gpu.stream.synchronize().unwrap();
    }
    let variables =
        [("GPUTIME_TEST_DRIVER", "sim"), ("GPUTIME_ENGINE", ""), ("GPUTIME_BUDGET", "20%")];
    own_process(&variables, || {
        sim::slow_cupti(Duration::from_micros(100), Duration::from_micros(100));
        let (gpu, mut steps) = (gpu(), 0.0);
        let (text, report) = scrape(|| {
            while sim::calls("cuptiFinalize") < 8 {
                step(&gpu);
                steps += 1.0;
            }
        });
        let [calls, left_out, timed] =
            ["calls_total", "skipped_calls_total", "call_gpu_seconds_count"]
                .map(|metric| sum(&text, metric, "::step"));
        assert!(timed + left_out == steps && left_out > timed, "{steps} in\n{text}");
        // What one window leaves unpaid passes to the next.
        assert!((0.5 * steps..=steps).contains(&calls), "{steps} in\n{text}");
        assert_within(Some(ns(sum(&text, "gpu_seconds_total", ""))), calls as u64 * 400 * US, US);
        let value = |metric: &str| {
            let line = text.lines().find_map(|line| line.strip_prefix(metric));
            line.unwrap().parse::<f64>().unwrap()
        };
        assert!(value("gputime_sample ") > 1.0, "{text}");
        let cost = ns(value("gputime_cost_seconds_total "));
        assert!(cost > 0 && cost <= report.overhead.host_ns + US, "{cost} ns in\n{report}");
    });
}

#[test]
fn the_memory_of_a_function_is_that_of_all_its_paths() {
    #[gpu_timed]
    fn outer(gpu: &Gpu) -> impl Sized + use<> {
        hold(gpu)
    }
    own_process(MEMORY, || {
        let (gpu, mut kept) = (gpu(), None);
        let (text, _) = scrape(|| {
            let first = hold(&gpu);
            assert!(gputime::flush(LONG).complete);
            kept = Some(outer(&gpu));
            drop(first);
        });
        let found = ["allocated_bytes_total", "live_bytes", "peak_bytes"]
            .map(|name| sum(&text, &format!("memory_{name}"), r#"hold",device="0""#));
        assert_eq!(found, [10_000.0, 1000.0, 6000.0], "{text}");
    });
}

#[test]
fn a_loop_counts_as_it_runs_and_not_again_at_its_end() {
    let (gpu, mut metrics, (layer, handle)) = (gpu(), Registry::default(), gputime::layer());
    let subscriber =
        tracing_subscriber::registry().with(layer).with(gputime::prometheus_layer(&mut metrics));
    let mut agree = || {
        let (mut text, report) = (String::new(), handle.snapshot());
        prometheus_client::encoding::text::encode(&mut text, &metrics).unwrap();
        assert_eq!(Some(ns(sum(&text, "gpu_self_seconds_total", ""))), report.gpu_ns, "{text}");
        for row in &report.functions {
            assert_eq!(
                ns(sum(&text, "gpu_seconds_total", &row.id)),
                row.gpu_ns.unwrap_or(0),
                "{text}"
            );
        }
    };
    under(subscriber, || crate::open::serve(&gpu, 4, &mut agree));
    agree();
}

#[test]
fn one_series_says_which_card_an_ordinal_is() {
    let gpu = gpu();
    let (text, report) = scrape(|| spin(&gpu, &gpu.stream, US));
    let bytes = gpu.context.uuid().unwrap().bytes.map(|byte| format!("{byte:02x}"));
    let uuid = report.devices[0].uuid.as_ref().unwrap();
    assert_eq!((uuid.len(), uuid[4..].replace('-', "")), (40, bytes.concat()));
    assert_eq!(
        sum(&text, "device_info", &format!(r#"device="0",uuid="{uuid}",name="#)),
        1.0,
        "{text}"
    );
}
