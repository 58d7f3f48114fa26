//! The spans that the program enters by itself.
//!
//! Each entry of a span that `GPUTIME_SPANS` chooses is a call. An entry of a timed call's own span
//! is a visit to that call.

use std::cell::Cell;
use std::num::NonZeroU64;
use std::sync::atomic::Ordering::Relaxed;

use tracing::{Dispatch, Metadata, span};

use super::admission;
use super::frame::{Entered, Frame, Lineage, State};
use super::local::Local;
use crate::base::warn_once;
use crate::model::schema::is_ours;
use crate::model::site::Site;
use crate::model::span_fields::SpanFields;
use crate::queue::{CallRecord, HeldSpan};
use crate::runtime::Runtime;

thread_local! {
    /// How many entries of timed spans no frame knows of, and are yet to be left. The thread may
    /// have no `Local`.
    static UNFRAMED: Cell<usize> = const { Cell::new(0) };
}

/// A span, as one layer sees it. A subscriber may have several such layers.
#[derive(Clone, Copy)]
pub(crate) struct Watched<'a> {
    pub(crate) runtime: &'static Runtime,
    pub(crate) watcher: usize,
    pub(crate) id: &'a span::Id,
}

impl Watched<'_> {
    /// Whether it is we who are entering or leaving a span.
    #[inline]
    pub(crate) fn is_own_doing(id: &span::Id) -> bool {
        Local::with(|local| local.own_span.get()) == Some(id.into_u64())
    }

    pub(crate) fn begin_call(
        self,
        metadata: &'static Metadata<'static>,
        dispatch: impl FnOnce() -> Dispatch,
        noted: impl FnOnce(&mut SpanFields) -> Option<&'static str>,
    ) {
        if !self.runtime.has_met_span.load(Relaxed) {
            self.runtime.has_met_span.store(true, Relaxed);
        }
        self.enter(metadata, admission::wanted(self.runtime), |local| {
            let site = self.runtime.span_sites.of(&local.span_sites, metadata);
            let is_twin = |top: &mut Frame| top.entered.is_none() && has_id_of(top, site);
            if site.has_twin.load(Relaxed) || local.stack.with_top(is_twin) == Some(true) {
                return None;
            }
            let mut frame = self.frame(Some(site), metadata, dispatch());
            frame.arguments.group = noted(&mut frame.fields);
            self.runtime.settle();
            local.expect_work();
            local.begin(frame).map(drop)
        });
    }

    pub(crate) fn begin_visit(self, metadata: &'static Metadata<'static>, dispatch: Dispatch) {
        let Self { runtime, id, .. } = self;
        self.enter(metadata, admission::is_admitted(runtime), |local| {
            let active = local.stack.depth();
            match runtime.hall.by_span(id, &dispatch, |host| local.visit_to(host, active)) {
                Some(visit) => local.push_new(self.frame(None, metadata, dispatch), visit),
                None if local.stack.has_call() || !runtime.is_enabled() => return None,
                // The call has returned, and may have been reported.
                None => {
                    let site = runtime.span_sites.of(&local.span_sites, metadata);
                    local.push_new(self.frame(Some(site), metadata, dispatch), State::Apart)
                }
            };
            Some(())
        });
    }

    /// `is_timed` is asked only where that could show a mistake.
    pub(crate) fn exit(self, is_timed: impl FnOnce() -> bool) {
        let framed = Local::with(|local| {
            let frame = self.with_frame(local, |frame| {
                let unframed = &mut frame.entered.as_mut()?.unframed;
                let earlier = std::mem::replace(unframed, unframed.saturating_sub(1));
                Some((earlier == 0).then_some(frame.id))
            });
            frame.map(|frame| frame.map(|frame| local.end(frame)))
        });
        if framed.flatten().is_none()
            && self.runtime.spans.get().is_some()
            && is_timed()
            && UNFRAMED.replace(UNFRAMED.get().saturating_sub(1)) == 0
        {
            warn_once!(
                "a timed span was left on a thread that did not enter it, as when its guard is held \
                 across `.await`. The first thread's later work will go to that span."
            );
        }
    }

    /// The program has given the grouping field a value, perhaps from inside the span.
    pub(crate) fn set_group(self, group: &'static str) {
        let set = |frame: &mut Frame| frame.record().map(|record| record.owner.group = Some(group));
        Local::with(|local| self.with_frame(local, set));
    }

    /// The program has recorded fields. They reach the span's call if that is under way on this thread.
    pub(crate) fn update_fields(self, metadata: &Metadata<'_>, newer: &SpanFields) {
        let is_call = |frame: &&mut Box<Frame>| {
            frame.arguments.site.is_some()
                && frame.span.id().as_ref() == Some(self.id)
                && frame.span.metadata().is_some_and(|own| own.callsite() == metadata.callsite())
        };
        Local::with(|local| {
            local
                .stack
                .with(|frames| frames.iter_mut().rfind(is_call).map(|it| it.fields.update(newer)))
        });
    }

    /// `begin` returns whether it made a frame.
    fn enter(
        self,
        metadata: &'static Metadata<'static>,
        is_wanted: bool,
        begin: impl FnOnce(&Local) -> Option<()>,
    ) {
        let is_seen_by_another = |top: &mut Frame| {
            top.entered.is_some_and(|entered| entered.watcher != self.watcher)
                && top.span.id().as_ref() == Some(self.id)
                && top.span.metadata().is_some_and(|other| std::ptr::eq(other, metadata))
        };
        let framed = Local::with(|local| {
            let is_new = is_wanted && local.stack.with_top(is_seen_by_another) != Some(true);
            let count = |frame: &mut Frame| frame.entered.as_mut().map(|it| it.unframed += 1);
            is_new.then(|| begin(local)).flatten().or_else(|| self.with_frame(local, count))
        });
        if framed.flatten().is_none() {
            UNFRAMED.set(UNFRAMED.get().saturating_add(1));
        }
    }

    fn frame(
        self,
        site: Option<&'static Site>,
        metadata: &'static Metadata<'static>,
        dispatch: Dispatch,
    ) -> Box<Frame> {
        let mut frame =
            Frame::new(self.runtime, site, HeldSpan::found(self.id, dispatch, metadata));
        frame.entered =
            Some(Entered { watcher: self.watcher, is_visit: is_ours(metadata), unframed: 0 });
        frame
    }

    /// Works on the span's innermost entry.
    fn with_frame<T>(self, local: &Local, work: impl FnOnce(&mut Frame) -> Option<T>) -> Option<T> {
        let is_entry = |frame: &&mut Box<Frame>| {
            frame.entered.is_some_and(|entered| entered.watcher == self.watcher)
                && frame.span.id().as_ref() == Some(self.id)
        };
        local.stack.with(|frames| work(frames.iter_mut().rfind(is_entry)?))
    }
}

fn has_id_of(frame: &Frame, site: &Site) -> bool {
    frame.arguments.site.is_some_and(|own| own.id() == site.id())
}

impl Local {
    /// Makes sure that the innermost frame is the one that work belongs to, since some is coming.
    #[inline]
    pub(super) fn expect_work(&self) {
        self.settle_job();
        let waits =
            |top: &mut Frame| matches!(top.state, State::Apart) && top.span_site().is_some();
        if self.stack.with_top(waits) == Some(true)
            && let Some(frame) = self.take(self.stack.depth() - 1)
        {
            self.begin(frame);
        }
    }

    /// Begins a call that has the attribute. If its function also has `#[instrument]`, and that span
    /// has become a call, the span gives way: now, and from now on.
    pub(super) fn begin_attributed(&self, frame: Box<Frame>) -> Option<NonZeroU64> {
        self.runtime.settle();
        match frame.arguments.lineage {
            Lineage::Nested => self.expect_work(),
            Lineage::Future | Lineage::Root => self.settle_job(),
        }
        let twin = |top: &mut Frame| top.span_site().filter(|site| has_id_of(&frame, site));
        if let Some(site) = self.stack.with_top(twin).flatten()
            && let Some(mut twin) = self.take(self.stack.depth() - 1)
        {
            site.has_twin.store(true, Relaxed);
            twin.close_door();
            let parent = twin.record().filter(|call| call.tally.is_empty()).map(|call| call.parent);
            let is_caller = |call: &mut CallRecord| {
                let is_caller = parent.flatten().is_some_and(|(node, _)| node == call.owner.node);
                call.tally.children -= u64::from(is_caller);
                is_caller
            };
            if parent == Some(None) || self.stack.with_call(is_caller) == Some(true) {
                twin.recycle(self);
            } else {
                twin.end(self);
            }
        }
        self.begin(frame)
    }
}
