//! GPU operations as OpenTelemetry spans.
//!
//! A `tracing` span cannot be backdated, so these are made with the tracer itself.

use std::time::{Duration, SystemTime};

use opentelemetry::KeyValue;
use opentelemetry::trace::{Span, TraceContextExt, Tracer};
use tracing::{Dispatch, Subscriber, span};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::base::text::printable;
use crate::model::schema::{Event, OpEvent, function_of};
use crate::watcher::watching;

/// A layer that gives `tracer` a span for each GPU operation, with its true start and end, as a
/// child of the timed call's span.
///
/// It needs the feature `opentelemetry`, and tracing-opentelemetry's layer in the same subscriber.
/// Work has no span if its trace is not sampled, if it is outside any timed call, or under
/// [`Builder::detach`](crate::Builder::detach).
pub fn opentelemetry_layer<S, T>(tracer: T) -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    T: Tracer + Send + Sync + 'static,
{
    watching(GpuSpans(tracer))
}

struct GpuSpans<T>(T);

impl<S: Subscriber, T: Tracer + 'static> Layer<S> for GpuSpans<T> {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        Event::read(event, |read| {
            if let Event::Op(op) = read
                && let Some(parent) = event.parent().and_then(sampled_context)
            {
                let time = |ns| SystemTime::UNIX_EPOCH + Duration::from_nanos(ns);
                self.0
                    .span_builder(printable(&op.name))
                    .with_start_time(time(op.start_ns))
                    .with_attributes(attributes(op))
                    .start_with_context(&self.0, &parent)
                    .end_with_timestamp(time(op.end_ns));
            }
        });
    }
}

/// The context of the nearest span that tracing-opentelemetry knows: its filter may hide the call's.
fn sampled_context(call: &span::Id) -> Option<opentelemetry::Context> {
    let dispatch = tracing::dispatcher::get_default(Dispatch::clone);
    // The layer's own view of the spans holds only gputime's.
    let mut spans = dispatch.downcast_ref::<Registry>()?.span(call)?.scope();
    let context =
        spans.find_map(|span| tracing_opentelemetry::get_otel_context(&span.id(), &dispatch))?;
    let is_sampled = context.span().span_context().is_sampled();
    is_sampled.then_some(context)
}

fn attributes(op: &OpEvent) -> Vec<KeyValue> {
    let numbers = [
        ("gputime.gpu_ns", Some(op.gpu_ns)),
        (
            "gputime.queue_ns",
            (op.enqueue_ns > 0).then(|| op.start_ns.saturating_sub(op.enqueue_ns)),
        ),
        ("gputime.doubt_ns", op.doubt_ns),
        ("gputime.weight", Some(op.weight).filter(|weight| *weight > 1)),
        ("gputime.device", Some(op.device)),
        ("gputime.stream", Some(op.stream)),
        ("gputime.bytes", op.bytes),
    ];
    let texts = [
        ("gputime.kind", op.kind.map_or("", |kind| kind.as_str())),
        ("gputime.quality", op.quality().as_str()),
        ("gputime.function", function_of(&op.path)),
        ("gputime.device_name", &op.device_name),
        ("gputime.grid", &op.grid),
        ("gputime.block", &op.block),
    ];
    let numbers = numbers
        .into_iter()
        .filter_map(|(key, number)| Some(KeyValue::new(key, i64::try_from(number?).ok()?)));
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    numbers.chain(texts.map(|(key, text)| KeyValue::new(key, printable(text)))).collect()
}
