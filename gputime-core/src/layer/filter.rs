//! Lets a layer ask for gputime's spans and events, and for nothing else.

use tracing::{Metadata, Subscriber};
use tracing_subscriber::layer::Layer;
use tracing_subscriber::registry::LookupSpan;

use crate::model::schema::MARKER;
use crate::sys::Sorting;

/// A layer with no filter would turn on every span in the program, and one that overrode
/// `Layer::enabled` would silence its siblings. A per-layer filter does neither.
///
/// `layer` hears only of events.
pub(crate) fn only_ours<S>(layer: impl Layer<S> + Send + Sync) -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    Sorting::<_, _, false>::new(layer, is_ours)
}

pub(crate) fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.fields().field(MARKER).is_some()
}
