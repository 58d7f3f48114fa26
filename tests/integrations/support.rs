//! What several of these modules need.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use gputime::{Handle, Report, gpu_timed};
use tracing::Subscriber;

use crate::common::*;

pub const AWKWARD: &str = "say \"hi\"\\\n\u{1b}[31m\0";

#[gpu_timed(name = "say \"hi\"\\\n\u{1b}[31m\0")]
pub fn awkward(gpu: &Gpu) {
    use cudarc::driver::PushKernelArg;
    unsafe { gpu.stream.launch_builder(&gpu.spin).arg(&MS).launch(ONE_THREAD) }.unwrap();
}

/// The variables that time the spans of [`layers`].
pub const SPANS: &[(&str, &str)] = &[("GPUTIME_SPANS", "model"), ("GPUTIME_ENGINE", "")];

/// A kernel of 1 ms in the spans `block` and `attn`, with no attribute.
pub fn layers(gpu: &Gpu) {
    let _block = tracing::trace_span!(target: "model", "block").entered();
    tracing::trace_span!(target: "model", "attn").in_scope(|| spin_untimed(gpu, &gpu.stream, MS));
}

/// The variables that follow memory.
pub const MEMORY: &[(&str, &str)] = &[("GPUTIME_MEMORY", "on"), ("GPUTIME_ENGINE", "")];

/// Takes 5,000 bytes, and keeps 1,000.
#[gpu_timed]
pub fn hold(gpu: &Gpu) -> cudarc::driver::CudaSlice<u8> {
    let [kept, _scratch] = [1000, 4000].map(|bytes| gpu.stream.alloc_zeros(bytes).unwrap());
    kept
}

/// Whether `text` is free of control characters, but for the ends of its lines.
pub fn is_plain(text: &str) -> bool {
    !text.chars().any(|c| c.is_control() && c != '\n')
}

/// Runs `work` under a scoped subscriber, and waits for its events.
pub fn under(subscriber: impl Subscriber + Send + Sync, work: impl FnOnce()) {
    // This sets up what any test with a scoped subscriber needs.
    drop(Timing::new());
    tracing::subscriber::with_default(subscriber, work);
    assert!(gputime::flush(LONG).complete);
}

pub fn finished(handle: &Handle) -> Report {
    assert!(gputime::flush(LONG).complete);
    handle.snapshot()
}

/// A figure is never under the truth, but on a busy machine it may be over by its doubt.
#[track_caller]
pub fn assert_gpu(report: &Report, name: &str, expected: u64) {
    let row = row(report, name);
    assert_within(row.gpu_ns, expected, expected / 20 + row.doubt_ns);
}

/// Keeps what a layer writes.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn writer(&self) -> impl Fn() -> Self + Send + Sync + use<> {
        let log = self.clone();
        move || log.clone()
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The sum of the series of `metric` whose labels hold `labels`.
#[cfg(any(feature = "metrics", feature = "prometheus"))]
pub fn sum(text: &str, metric: &str, labels: &str) -> f64 {
    let start = format!("gputime_{metric}{{");
    let series = text.lines().filter(|line| line.starts_with(&start) && line.contains(labels));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
