//! Timed calls as NVTX ranges.

use std::cell::RefCell;

use tracing::{Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::base::text::printable;
use crate::sys::Sorting;
use crate::watcher::is_timed;

thread_local! {
    /// The ranges that are open on this thread, outermost first.
    static OPEN: RefCell<Vec<(span::Id, &'static str)>> = const { RefCell::new(Vec::new()) };
}

/// A layer that shows each timed call as a push/pop range, under its span's name, in Nsight Systems
/// and Nsight Compute. A future has a range for each poll.
///
/// It needs the feature `nvtx`. With no tool attached, the ranges go nowhere.
pub fn nvtx_layer<S>() -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    Sorting::new(Ranges, is_timed)
}

struct Ranges;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Ranges {
    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        if let Some(metadata) = context.metadata(id).filter(|metadata| is_timed(metadata)) {
            let _ = OPEN.try_with(|open| {
                open.borrow_mut().push((id.clone(), metadata.name()));
                push(metadata.name());
            });
        }
    }

    fn on_exit(&self, id: &span::Id, _: Context<'_, S>) {
        let _ = OPEN.try_with(|open| {
            let mut open = open.borrow_mut();
            let Some(position) = open.iter().rposition(|(open, _)| open == id) else {
                return;
            };
            // Guards can be dropped out of order, but NVTX pops only its innermost range.
            for _ in position..open.len() {
                nvtx::range_pop!();
            }
            open.remove(position);
            open[position..].iter().for_each(|(_, name)| push(name));
        });
    }
}

fn push(name: &str) {
    // This also takes out any NUL, on which the binding would panic.
    nvtx::range_push!("{}", printable(name));
}
