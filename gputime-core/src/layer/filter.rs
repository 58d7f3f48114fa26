//! Lets a layer ask for gputime's spans and events, and for nothing else.

use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

use crate::schema::MARKER;

/// A layer with no filter would turn on every span in the program, and one that overrode
/// `Layer::enabled` would silence its siblings. A per-layer filter does neither.
pub(crate) fn only_ours<S>(layer: impl Layer<S> + Send + Sync) -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    layer.with_filter(filter_fn(|metadata| metadata.fields().field(MARKER).is_some()))
}
