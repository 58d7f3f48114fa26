//! Where did this request's time go? GPU work appears in its OpenTelemetry trace.
//!
//! `cargo run --features opentelemetry --example otel`
//!
//! It sends OTLP over HTTP to `OTEL_EXPORTER_OTLP_ENDPOINT`, or else to `http://localhost:4318`.

use std::error::Error;
use std::time::Duration;

use cudarc::driver::{DriverError, PushKernelArg};
use gputime::gpu_timed;
use gputime_testkit::{Gpu, ONE_THREAD};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::prelude::*;

#[gpu_timed]
fn infer(gpu: &Gpu) -> Result<(), DriverError> {
    for ns in [2_000_000u64, 3_000_000] {
        // SAFETY: the kernel takes one `u64`.
        unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&ns).launch(ONE_THREAD) }?;
    }
    Ok(())
}

#[tracing::instrument(skip(gpu))]
fn request(gpu: &Gpu, id: i64) -> Result<(), DriverError> {
    infer(gpu)?;
    gpu.stream.synchronize()
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.banner());

    let exporter = SpanExporter::builder().with_http().with_protocol(Protocol::HttpJson).build()?;
    let provider = SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name("gputime-example").build())
        .with_batch_exporter(exporter)
        .build();
    let tracer = provider.tracer("example");
    let host_spans = tracing_opentelemetry::layer().with_tracer(tracer.clone());
    tracing_subscriber::registry()
        .with(host_spans.with_filter(LevelFilter::INFO))
        .with(gputime::opentelemetry_layer(tracer))
        .init();

    (0..3).try_for_each(|id| request(&gpu, id))?;

    // The spans exist only once their work has finished.
    gputime::flush(Duration::from_secs(5));
    provider.force_flush().map_err(|error| format!("is an OTLP collector listening? {error}"))?;
    provider.shutdown()?;
    println!("Sent 3 traces.");
    Ok(())
}
