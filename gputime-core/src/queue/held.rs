//! Keeps a span open, whether or not we made it.

use tracing::{Dispatch, Metadata, Span, span};

#[derive(Clone, Debug)]
pub(crate) enum HeldSpan {
    Made(Span),
    /// A layer is given only an id, and `tracing` cannot make a `Span` of that.
    Found(FoundSpan),
}

#[derive(Debug)]
pub(crate) struct FoundSpan {
    id: span::Id,
    dispatch: Dispatch,
    metadata: &'static Metadata<'static>,
}

impl Default for HeldSpan {
    fn default() -> Self {
        Self::Made(Span::none())
    }
}

impl HeldSpan {
    /// The span must be open.
    pub(crate) fn found(
        id: &span::Id,
        dispatch: Dispatch,
        metadata: &'static Metadata<'static>,
    ) -> Self {
        Self::Found(FoundSpan { id: dispatch.clone_span(id), dispatch, metadata })
    }

    pub(crate) fn with_subscriber<T>(
        &self,
        work: impl FnOnce((&span::Id, &Dispatch)) -> T,
    ) -> Option<T> {
        match self {
            Self::Made(span) => span.with_subscriber(work),
            Self::Found(span) => Some(work((&span.id, &span.dispatch))),
        }
    }

    pub(crate) fn id(&self) -> Option<span::Id> {
        self.with_subscriber(|(id, _)| id.clone())
    }

    pub(crate) fn metadata(&self) -> Option<&'static Metadata<'static>> {
        match self {
            Self::Made(span) => span.metadata(),
            Self::Found(span) => Some(span.metadata),
        }
    }
}

impl Clone for FoundSpan {
    fn clone(&self) -> Self {
        Self { id: self.dispatch.clone_span(&self.id), dispatch: self.dispatch.clone(), ..*self }
    }
}

impl Drop for FoundSpan {
    fn drop(&mut self) {
        self.dispatch.try_close(self.id.clone());
    }
}
