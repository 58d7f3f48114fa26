//! The spans that pending calls hold open: how many a thread may leave so, and how they are closed.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tracing::{Dispatch, Span, span};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::{LookupSpan, SpanData};

/// Just under what the registry's first five pages hold. Each further page doubles that.
const FIRST_ROOM: usize = 900;
/// Half this many threads may double their room once, a quarter twice, and so on down to one.
const DOUBLERS: usize = 64;

/// How many live threads have doubled their room once, twice, and so on.
static DOUBLED: [AtomicUsize; 22] = [const { AtomicUsize::new(0) }; 22];

/// How many pending calls of one thread may hold their spans.
///
/// The registry keeps each thread's spans in pages of that thread's own, and never frees one. So
/// unless few threads may have many, each would in time keep room for the whole of the budget.
#[derive(Default)]
pub(super) struct SpanRoom {
    doublings: Cell<usize>,
}

impl SpanRoom {
    /// Widens it if need be.
    pub(super) fn holds(&self, pending: usize) -> bool {
        while pending > FIRST_ROOM << self.doublings.get() {
            let done = self.doublings.get();
            let most = (DOUBLERS >> (done + 1)).max(1);
            let join = |threads| (threads < most).then_some(threads + 1);
            if DOUBLED.get(done).is_none_or(|all| all.fetch_update(Relaxed, Relaxed, join).is_err())
            {
                return false;
            }
            self.doublings.set(done + 1);
        }
        true
    }
}

impl Drop for SpanRoom {
    /// The registry hands the pages on to a later thread.
    fn drop(&mut self) {
        for threads in &DOUBLED[..self.doublings.get()] {
            threads.fetch_sub(1, Relaxed);
        }
    }
}

/// Closes a span, and each ancestor that only it kept open. `held` is known to stay open.
///
/// The registry would do that by recursion, as deep as the program's spans. Here each parent is
/// held while its child closes, and let go by the next turn of a loop.
pub(super) fn close(span: Span, held: Option<&span::Id>, dispatch: &Dispatch) {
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
