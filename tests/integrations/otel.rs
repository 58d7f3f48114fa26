//! GPU work in OpenTelemetry traces.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::time::SystemTime;

use gputime::gpu_timed;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{InMemorySpanExporter, Sampler, SdkTracerProvider, SpanData};
use serde_json::Value;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::common::*;
use crate::support::*;

fn spans_of(sampler: Sampler, level: LevelFilter, work: impl FnOnce()) -> Vec<SpanData> {
    let exporter = InMemorySpanExporter::default();
    let builder = SdkTracerProvider::builder().with_sampler(sampler);
    let provider = builder.with_simple_exporter(exporter.clone()).build();
    let host = tracing_opentelemetry::layer().with_tracer(provider.tracer("host"));
    let gpu = gputime::opentelemetry_layer(provider.tracer("gpu"));
    under(tracing_subscriber::registry().with(host.with_filter(level)).with(gpu), work);
    exporter.get_finished_spans().unwrap()
}

fn scope<'a>(spans: &'a [SpanData], name: &str) -> Vec<&'a SpanData> {
    spans.iter().filter(|span| span.instrumentation_scope.name() == name).collect()
}

fn parent<'a>(spans: &'a [SpanData], child: &SpanData) -> &'a SpanData {
    let parent = spans.iter().find(|span| span.span_context.span_id() == child.parent_span_id);
    assert_eq!(parent.unwrap().span_context.trace_id(), child.span_context.trace_id());
    parent.unwrap()
}

fn between(earlier: SystemTime, later: SystemTime) -> u64 {
    later.duration_since(earlier).unwrap().as_nanos() as u64
}

#[test]
fn work_that_outlives_its_request_has_its_true_times_under_it() {
    let gpu = gpu();
    undisturbed(|| {
        let spans = spans_of(Sampler::AlwaysOn, LevelFilter::INFO, || {
            for ns in [20 * MS, 5 * MS] {
                tracing::info_span!("request").in_scope(|| spin(&gpu, &gpu.stream, ns));
            }
        });
        let [first, second] = scope(&spans, "gpu")[..] else { panic!("{spans:#?}") };
        assert_ne!(first.span_context.trace_id(), second.span_context.trace_id());
        for (kernel, ns) in [(first, 20 * MS), (second, 5 * MS)] {
            let call = parent(&spans, kernel);
            assert_eq!((&*call.name, &*parent(&spans, call).name), ("spin", "request"));
            assert_near(between(kernel.start_time, kernel.end_time), ns);
            assert!(call.start_time < kernel.start_time);
            tolerance(call.end_time < kernel.end_time, "the call outlasted its kernel");
            let kind = opentelemetry::KeyValue::new("gputime.kind", "kernel");
            assert!(kernel.attributes.contains(&kind));
            let attribute = |key| kernel.attributes.iter().find(|pair| pair.key.as_str() == key);
            let is_bound = attribute("gputime.quality").unwrap().value.as_str() == "bound";
            assert!(!is_bound || attribute("gputime.doubt_ns").is_some());
        }
        // The second kernel queued behind the first.
        assert_within(between(parent(&spans, first).start_time, second.start_time), 20 * MS, MS);
    });
}

#[test]
fn work_goes_under_the_request_if_its_call_is_filtered_out() {
    let gpu = gpu();
    let spans = spans_of(Sampler::AlwaysOn, LevelFilter::WARN, || {
        tracing::warn_span!("request").in_scope(|| spin(&gpu, &gpu.stream, MS));
        spin(&gpu, &gpu.stream, MS);
    });
    let [kernel] = scope(&spans, "gpu")[..] else { panic!("{spans:#?}") };
    assert_eq!(parent(&spans, kernel).name, "request");
}

#[test]
fn a_task_keeps_its_own_work() {
    #[gpu_timed]
    async fn task(gpu: &Gpu) {
        spin(gpu, &gpu.stream, US);
        tokio::task::yield_now().await;
        spin(gpu, &gpu.stream, US);
    }
    let (gpu, runtime) = (gpu(), tokio::runtime::Builder::new_current_thread().build().unwrap());
    let spans = spans_of(Sampler::AlwaysOn, LevelFilter::INFO, || {
        runtime.block_on(async { tokio::join!(task(&gpu), task(&gpu)) });
    });
    for task in spans.iter().filter(|span| span.name == "task") {
        let is_its = |kernel: &&SpanData| parent(&spans, parent(&spans, kernel)) == task;
        assert_eq!(scope(&spans, "gpu").into_iter().filter(is_its).count(), 2);
    }
    assert_eq!(spans.len(), 10);
}

#[test]
fn an_unsampled_trace_has_no_gpu_spans() {
    let gpu = gpu();
    assert!(spans_of(Sampler::AlwaysOff, LevelFilter::INFO, || awkward(&gpu)).is_empty());
}

#[test]
fn an_awkward_name_stays_text() {
    let gpu = gpu();
    let spans = spans_of(Sampler::AlwaysOn, LevelFilter::INFO, || awkward(&gpu));
    let attributes = &scope(&spans, "gpu")[0].attributes;
    let function = attributes.iter().find(|pair| pair.key.as_str() == "gputime.function").unwrap();
    let function = function.value.as_str();
    assert!(function.contains("say \"hi\"") && !function.contains(char::is_control));
}

/// Answers one OTLP request, and returns its spans.
fn receive(client: &TcpStream) -> Vec<Value> {
    let mut reader = BufReader::new(client);
    let lines = reader.by_ref().lines().map(|line| line.unwrap().to_lowercase());
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert!(head[0].starts_with("post /v1/traces "), "{head:?}");
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body: Value = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
    let reply = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
    { client }.write_all(reply.as_bytes()).unwrap();
    let scopes = body["resourceSpans"][0]["scopeSpans"].as_array().unwrap();
    scopes.iter().flat_map(|scope| scope["spans"].as_array().unwrap().clone()).collect()
}

#[test]
fn the_example_sends_otlp() {
    // `cargo test` builds the examples, but `cargo test --test ..` does not.
    let example = std::env::current_exe().unwrap().with_file_name("../examples/otel");
    assert!(example.exists(), "build it first: cargo build --all-features --example otel");
    let _turn = take_turn();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let endpoint = format!("http://{}/v1/traces", listener.local_addr().unwrap());
    let (sender, received) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        listener.incoming().try_for_each(|client| sender.send(receive(&client.unwrap())))
    });
    let output = Command::new(example)
        .envs([
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint.as_str()),
            ("NO_PROXY", "127.0.0.1"),
        ])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    // Three requests, each with a call and two kernels.
    let mut spans = Vec::new();
    while spans.len() < 12 {
        spans.extend(received.recv_timeout(LONG).unwrap());
    }
    let parent = |child: &Value| spans.iter().find(|span| span["spanId"] == child["parentSpanId"]);
    let kernels: Vec<_> = spans.iter().filter(|span| span["name"] == "spin").collect();
    assert_eq!(kernels.len(), 6);
    for kernel in kernels {
        let call = parent(kernel).unwrap();
        assert!(call["name"] == "infer" && parent(call).unwrap()["name"] == "request");
        let time = |key: &str| kernel[key].as_str().unwrap().parse::<u64>().unwrap();
        assert!(time("endTimeUnixNano") - time("startTimeUnixNano") > 1900 * US);
    }
}

#[test]
fn work_goes_under_a_span_that_is_chosen_for_timing() {
    own_process(SPANS, || {
        let (gpu, exporter) = (gpu(), InMemorySpanExporter::default());
        let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
        let host = tracing_opentelemetry::layer().with_tracer(provider.tracer("host"));
        let device = gputime::opentelemetry_layer(provider.tracer("gpu"));
        under(tracing_subscriber::registry().with(host).with(device), || layers(&gpu));
        let spans = exporter.get_finished_spans().unwrap();
        let [kernel] = scope(&spans, "gpu")[..] else { panic!("{spans:#?}") };
        let attn = parent(&spans, kernel);
        assert_eq!((&*attn.name, &*parent(&spans, attn).name), ("attn", "block"));
    });
}
