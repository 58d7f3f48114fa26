//! The program's own spans are timed, and its other layers see what they saw before.

use tracing::level_filters::LevelFilter;
use tracing::trace_span;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, fmt, registry, reload};

use crate::common::*;
use crate::support::*;

#[test]
fn the_programs_log_gains_no_line_for_them() {
    own_process(SPANS, || {
        let (gpu, log, (layer, handle)) = (gpu(), Log::default(), gputime::layer());
        let lines = fmt::layer().with_ansi(false).with_span_events(fmt::format::FmtSpan::FULL);
        registry()
            .with(layer)
            .with(lines.with_writer(log.writer()).with_filter(LevelFilter::INFO))
            .init();
        layers(&gpu);
        trace_span!(target: "model", "quiet").in_scope(|| {
            tracing::trace!(target: "model", "not heard");
            tracing::info!("heard");
        });
        assert_eq!(tree(&finished(&handle)), ["block 1", "block/attn 1", "quiet 1"]);
        let text = log.text();
        assert!(text.lines().count() == 1 && !text.contains("quiet"), "{text}");
    });
}

#[test]
fn each_of_several_layers_counts_an_entry_once_even_if_it_was_reloaded_in() {
    own_process(SPANS, || {
        let gpu = gpu();
        let (slot, switch) = reload::Layer::new(None::<Box<dyn Layer<Registry> + Send + Sync>>);
        let ((first, one), (second, other)) = (gputime::layer(), gputime::layer());
        registry().with(slot).with(first).with(second).init();
        layers(&gpu);
        assert_eq!(tree(&finished(&one)), ["block 1", "block/attn 1"]);
        let (third, late) = gputime::layer();
        switch.reload(Some(third.boxed())).unwrap();
        layers(&gpu);
        assert_eq!(tree(&finished(&other)), ["block 2", "block/attn 2"]);
        assert_eq!(tree(&finished(&late)), ["block 1", "block/attn 1"]);
    });
}

#[test]
fn they_close_once_their_work_is_reported() {
    own_process(SPANS, || {
        let (gpu, log, (layer, handle)) = (gpu(), Log::default(), gputime::layer());
        let closes = fmt::layer().with_span_events(fmt::format::FmtSpan::CLOSE);
        registry().with(layer).with(closes.with_ansi(false).with_writer(log.writer())).init();
        layers(&gpu);
        assert_gpu(&finished(&handle), "attn", MS);
        assert_eq!(log.text().matches(": close ").count(), 2, "{}", log.text());
    });
}
