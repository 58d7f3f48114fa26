//! A subscriber that keeps some entries of spans from the one inside it.
//!
//! It stands here because to pass on a downcast is `unsafe`.

use std::any::TypeId;

use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Subscriber, span};
use tracing_core::span::Current;

pub(crate) struct Bypass<S, E, X> {
    pub(crate) inner: S,
    /// Each says whether `inner` is not to hear of this entry, or exit.
    pub(crate) takes_entry: E,
    pub(crate) takes_exit: X,
}

macro_rules! passed_on {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)?;)*) => {$(
        fn $name(&self, $($argument: $type),*) $(-> $output)? {
            self.inner.$name($($argument),*)
        }
    )*};
}

impl<S, E, X> Subscriber for Bypass<S, E, X>
where
    S: Subscriber,
    E: Fn(&span::Id) -> bool + 'static,
    X: Fn(&span::Id) -> bool + 'static,
{
    passed_on! {
        on_register_dispatch(dispatch: &Dispatch);
        register_callsite(metadata: &'static Metadata<'static>) -> Interest;
        enabled(metadata: &Metadata<'_>) -> bool;
        max_level_hint() -> Option<LevelFilter>;
        new_span(span: &span::Attributes<'_>) -> span::Id;
        record(id: &span::Id, values: &span::Record<'_>);
        record_follows_from(id: &span::Id, follows: &span::Id);
        event_enabled(event: &Event<'_>) -> bool;
        event(event: &Event<'_>);
        clone_span(id: &span::Id) -> span::Id;
        try_close(id: span::Id) -> bool;
        current_span() -> Current;
    }

    fn enter(&self, id: &span::Id) {
        if !(self.takes_entry)(id) {
            self.inner.enter(id);
        }
    }

    fn exit(&self, id: &span::Id) {
        if !(self.takes_exit)(id) {
            self.inner.exit(id);
        }
    }

    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the pointer is to a part of `self`, of the type that `inner` vouches for.
        unsafe { self.inner.downcast_raw(id) }
    }
}
