//! Closes the spans that pending calls have held open.

use tracing::{Dispatch, span};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::{LookupSpan, SpanData};

use crate::queue::HeldSpan;

/// Closes a span, and each ancestor that only it kept open. `held` is known to stay open.
///
/// The registry would do that by recursion, as deep as the program's spans. Here each parent is
/// held while its child closes, and let go by the next turn of a loop.
pub(super) fn close(span: HeldSpan, held: Option<&span::Id>, dispatch: &Dispatch) {
    let (Some(id), Some(registry)) = (span.id(), dispatch.downcast_ref::<Registry>()) else {
        return;
    };
    let hold_parent = |id: &span::Id| {
        let parent = registry.span_data(id)?.parent().filter(|id| Some(*id) != held)?.clone();
        Some(dispatch.clone_span(&parent))
    };
    let mut next = hold_parent(&id);
    drop(span);
    let mut is_closing = true;
    while let Some(id) = next {
        next = if is_closing { hold_parent(&id) } else { None };
        is_closing = dispatch.try_close(id);
    }
}
