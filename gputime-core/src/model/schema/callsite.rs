//! A `tracing` callsite whose target and level are known only at run time.
//!
//! A call event has its function's target and level. Expanding `event!` with all its fields into
//! every timed function would give the same result, with much more code to compile.

use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use tracing::callsite::{self, Callsite, Identifier};
use tracing::field::FieldSet;
use tracing::metadata::Kind;
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Level, Metadata, span};

use super::Schema;

const NEVER: u8 = 0;
const SOMETIMES: u8 = 1;
const ALWAYS: u8 = 2;

/// Where events of type `S` come from.
pub(crate) struct EventSite<S> {
    metadata: OnceLock<Metadata<'static>>,
    interest: AtomicU8,
    schema: PhantomData<fn(S)>,
}

impl<S: Schema> EventSite<S> {
    pub(crate) const fn new() -> Self {
        Self { metadata: OnceLock::new(), interest: AtomicU8::new(SOMETIMES), schema: PhantomData }
    }

    /// Registers the callsite on first use, at the place in the source of `span` if there is one.
    pub(crate) fn describe(
        &'static self,
        target: &'static str,
        level: Level,
        span: Option<&'static Metadata<'static>>,
    ) -> &'static Self {
        if self.metadata.get().is_none() {
            let metadata = Metadata::new(
                S::NAME,
                target,
                level,
                span.and_then(Metadata::file),
                span.and_then(Metadata::line),
                span.and_then(Metadata::module_path),
                FieldSet::new(S::FIELDS, Identifier(self)),
                Kind::EVENT,
            );
            if self.metadata.set(metadata).is_ok() {
                callsite::register(self);
            }
        }
        self
    }

    /// Builds and sends the event, if `dispatch` wants it.
    pub(crate) fn send(
        &'static self,
        dispatch: &Dispatch,
        parent: Option<span::Id>,
        event: impl FnOnce() -> S,
    ) {
        let Some(metadata) = self.metadata.get() else {
            return;
        };
        let wanted = *metadata.level() <= tracing::level_filters::LevelFilter::current()
            && match self.interest.load(Relaxed) {
                NEVER => false,
                ALWAYS => true,
                _ => dispatch.enabled(metadata),
            };
        if !wanted {
            return;
        }
        let sent = (std::ptr::from_ref(metadata).addr(), event());
        S::in_flight().set(&sent, || {
            sent.1.with_values(|values| {
                let values = metadata.fields().value_set_all(values);
                dispatch.event(&Event::new_child_of(parent, metadata, &values));
            });
        });
    }
}

impl<S> Callsite for EventSite<S> {
    fn set_interest(&self, interest: Interest) {
        let level = match interest {
            _ if interest.is_never() => NEVER,
            _ if interest.is_always() => ALWAYS,
            _ => SOMETIMES,
        };
        self.interest.store(level, Relaxed);
    }

    fn metadata(&self) -> &Metadata<'_> {
        // `tracing` learns of the callsite only after the metadata is set, so this never waits.
        self.metadata.wait()
    }
}
