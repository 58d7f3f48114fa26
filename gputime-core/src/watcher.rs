//! The layer that tells the caller's side of the spans that the program enters by itself.

use std::sync::OnceLock;

use tracing::dispatcher::{self, WeakDispatch};
use tracing::field::{Field, Visit};
use tracing::{Dispatch, Metadata, Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::call::{Watched, group_among, is_admitted, lap, note_entry, passes_exit};
use crate::model::hearers::Formats;
use crate::model::schema::is_ours;
use crate::model::span_fields::{SpanFields, Taker};
use crate::process::runtime;
use crate::queue::SubscriberId;
use crate::sys::{Bypass, Sorting};

/// Whether it is gputime's own, or a span of the program's that is to be timed.
pub(crate) fn is_timed(metadata: &Metadata<'_>) -> bool {
    is_ours(metadata) || runtime().times_span(metadata)
}

/// Adds a watcher to `layer`, and has the two ask only for what is timed.
///
/// A layer with no filter would turn on every span in the program, and one that overrode
/// `Layer::enabled` would silence its siblings. A per-layer filter does neither.
pub(crate) fn watching<S>(layer: impl Layer<S> + Send + Sync) -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    Sorting::new(layer.and_then(Watcher::default()), is_timed)
}

/// For a subscriber that has no layers but ours: not even its registry need hear of the spans that go
/// by.
pub(crate) fn alone(inner: impl Subscriber + Send + Sync) -> impl Subscriber + Send + Sync {
    let takes_entry = |id: &span::Id| match runtime().is_dormant() && !Watched::is_own_doing(id) {
        true => lap(|_| runtime().passes_entry(id, 0)),
        false => note_entry(id, 0),
    };
    Bypass { inner, takes_entry, takes_exit: |id: &span::Id| passes_exit(id, 0) }
}

/// It is boxed so that its address tells it from other layers.
#[derive(Default)]
struct Watcher(Box<OnceLock<(SubscriberId, WeakDispatch)>>);

/// A span's value of the field that reports are grouped by.
struct Group(&'static str);

impl Watcher {
    #[inline]
    fn watched<'a>(&self, id: &'a span::Id) -> Watched<'a> {
        Watched { runtime: runtime(), watcher: std::ptr::from_ref(&*self.0).addr(), id }
    }

    /// The thread's default is preferred, since the global one is cloned without a count. A layer
    /// that `reload` put in is never told of its subscriber.
    fn dispatch(&self) -> Dispatch {
        let default = dispatcher::get_default(Dispatch::clone);
        let other = self.0.get().filter(|(own, _)| *own != SubscriberId::of(&default));
        other.and_then(|(_, own)| own.upgrade()).unwrap_or(default)
    }

    /// Returns whether it is one of the program's spans that are timed.
    fn enter<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        watched: Watched<'_>,
        context: &Context<'_, S>,
    ) -> Option<bool> {
        let metadata = context.metadata(watched.id)?;
        if is_ours(metadata) {
            watched.begin_visit(metadata, self.dispatch());
            return Some(false);
        }
        let noted = |fields: &mut SpanFields| {
            let span = (!metadata.fields().is_empty()).then(|| context.span(watched.id))??;
            let extensions = span.extensions();
            *fields = extensions.get::<SpanFields>().cloned().unwrap_or_default();
            Some(extensions.get::<Group>()?.0)
        };
        let is_chosen = watched.runtime.times_span(metadata);
        if is_chosen {
            watched.begin_call(metadata, || self.dispatch(), noted);
        }
        Some(is_chosen)
    }

    /// A chosen span keeps its fields for each entry. They are formatted first, since that may run the
    /// program's code.
    fn note_fields<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &span::Id,
        context: &Context<'_, S>,
        record: impl FnOnce(&mut dyn Visit),
    ) -> Option<()> {
        let may_be_timed = runtime().is_enabled() && !runtime().is_dormant();
        let span = (may_be_timed && is_admitted(runtime())).then(|| context.span(id))??;
        let (mut newer, formats) = (SpanFields::default(), runtime().hearers.want(Formats::All));
        record(&mut Taker { fields: &mut newer, name: None, formats });
        if newer.is_empty() {
            return None;
        }
        if !is_ours(span.metadata()) {
            let mut extensions = span.extensions_mut();
            match extensions.get_mut::<SpanFields>() {
                Some(fields) => fields.update(&newer),
                None => extensions.insert(newer.clone()),
            }
        }
        self.watched(id).update_fields(span.metadata(), &newer);
        Some(())
    }

    fn note_group<S: Subscriber + for<'a> LookupSpan<'a>>(
        &self,
        id: &span::Id,
        context: &Context<'_, S>,
        record: impl FnOnce(&mut dyn Visit),
    ) -> Option<()> {
        runtime().group_by.get().zip(runtime().spans.get())?;
        let span = context.span(id)?;
        let group = group_among(runtime(), &grouping_key(span.metadata())?, record)?;
        span.extensions_mut().replace(Group(group));
        self.watched(id).set_group(group);
        Some(())
    }
}

#[inline]
fn grouping_key(span: &Metadata<'_>) -> Option<Field> {
    let wanted = runtime().group_by.get()?;
    let key = span.fields().iter().find(|key| key.name().eq_ignore_ascii_case(wanted))?;
    (!is_ours(span) && runtime().times_span(span)).then_some(key)
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Watcher {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.0.get_or_init(|| (SubscriberId::of(dispatch), dispatch.downgrade()));
    }

    fn on_new_span(&self, new: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        if grouping_key(new.metadata()).is_some() {
            self.note_group(id, &context, |visitor| new.record(visitor));
        }
        if runtime().spans.get().is_some() && !new.is_empty() && !is_ours(new.metadata()) {
            self.note_fields(id, &context, |visitor| new.record(visitor));
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        self.note_group(id, &context, |visitor| values.record(visitor));
        self.note_fields(id, &context, |visitor| values.record(visitor));
    }

    fn on_enter(&self, id: &span::Id, context: Context<'_, S>) {
        if Watched::is_own_doing(id) {
            return;
        }
        lap(|is_metered| {
            let watched @ Watched { runtime, watcher, .. } = self.watched(id);
            let is_chosen = match runtime.passes_entry(id, watcher) {
                true => {
                    is_metered && context.metadata(id).is_some_and(|span| runtime.times_span(span))
                }
                false => self.enter(watched, &context) == Some(true),
            };
            // The span is on for our sake, so what the registry does to enter and leave it is our
            // cost too. That is out of our sight, and this is the same work.
            if is_metered && is_chosen {
                let dispatch = self.dispatch();
                dispatch.try_close(dispatch.clone_span(id));
            }
        });
    }

    fn on_exit(&self, id: &span::Id, context: Context<'_, S>) {
        let watched = self.watched(id);
        if !Watched::is_own_doing(id) && !passes_exit(id, watched.watcher) {
            lap(|_| watched.exit(|| context.metadata(id).is_some_and(is_timed)));
        }
    }
}
