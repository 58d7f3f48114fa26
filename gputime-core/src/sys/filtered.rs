//! A per-layer filter that also works when its layer is reloaded.
//!
//! It stands here because to pass on a downcast is `unsafe`.

use std::any::TypeId;

use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber, span};
use tracing_subscriber::filter::{FilterFn, Filtered, filter_fn};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// A per-layer filter gets its id as the subscriber is built, and panics without one. A layer that
/// `reload` puts in later never gets one, so it goes round the filter and sorts for itself.
///
/// The layer hears of every span that is entered, left or recorded in, wanted or not. To sort those
/// here would cost each call two lookups in the registry, which most layers can do without.
pub(crate) struct Sorting<L, S> {
    filtered: Filtered<L, FilterFn, S>,
    wants: fn(&Metadata<'_>) -> bool,
    has_id: bool,
}

impl<L, S> Sorting<L, S> {
    pub(crate) fn new(layer: L, wants: fn(&Metadata<'_>) -> bool) -> Self {
        Self { filtered: Filtered::new(layer, filter_fn(wants)), wants, has_id: false }
    }
}

impl<L, S> Layer<S> for Sorting<L, S>
where
    L: Layer<S>,
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.filtered.on_register_dispatch(dispatch);
    }

    fn on_layer(&mut self, subscriber: &mut S) {
        self.filtered.on_layer(subscriber);
        self.has_id = true;
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.has_id { self.filtered.register_callsite(metadata) } else { Interest::always() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, context: Context<'_, S>) -> bool {
        !self.has_id || self.filtered.enabled(metadata, context)
    }

    fn event_enabled(&self, event: &Event<'_>, context: Context<'_, S>) -> bool {
        !self.has_id || self.filtered.event_enabled(event, context)
    }

    fn on_new_span(&self, new: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        if self.has_id {
            self.filtered.on_new_span(new, id, context);
        } else if (self.wants)(new.metadata()) {
            self.filtered.inner().on_new_span(new, id, context);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if self.has_id {
            self.filtered.on_event(event, context);
        } else if (self.wants)(event.metadata()) {
            self.filtered.inner().on_event(event, context);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        self.filtered.inner().on_record(id, values, context);
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        self.filtered.inner().on_enter(id, context);
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        self.filtered.inner().on_exit(id, context);
    }

    /// The subscriber learns by a downcast that a layer has a filter of its own.
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the pointer is to a part of `self`, of the type that `filtered` vouches for.
        unsafe { self.filtered.downcast_raw(id) }
    }
}
