//! Turns finished work into `tracing` events.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use rustc_hash::FxHashMap;
use tracing::dispatcher::{self, DefaultGuard};
use tracing::{Dispatch, Level};
use tracing_subscriber::Registry;

use super::audience::Audience;
use super::events::{call_event, op_event};
use super::spans;
use super::sums::Sums;
use crate::base::unsigned;
use crate::engine::Demangler;
use crate::model::reading::Finished;
use crate::model::schema::{
    CostEvent, DroppedEvent, EventSite, HeldEvent, Loss, MemoryEvent, OpEvent, Schema,
    SkippedEvent, WindowEvent,
};
use crate::model::site::Path;
use crate::model::span_fields::SpanFields;
use crate::queue::{CallRecord, Dropped, HeldSpan, Skipped, Source};
use crate::runtime::Runtime;
use crate::sys::unix_time;

static OPS: EventSite<OpEvent> = EventSite::new();
static COSTS: EventSite<CostEvent> = EventSite::new();
static WINDOWS: EventSite<WindowEvent> = EventSite::new();
static HOLDERS: EventSite<HeldEvent> = EventSite::new();
static LEVELS: EventSite<MemoryEvent> = EventSite::new();
static UNTIMED_DROPS: EventSite<DroppedEvent> = EventSite::new();

pub(super) struct Emitter {
    runtime: &'static Runtime,
    /// Makes some subscriber other than the global one this thread's default.
    scope: Option<DefaultGuard>,
    /// The address of the registry that is now this thread's default, if that is known.
    current: Option<*const Registry>,
    demangler: Demangler,
    audience: Audience,
    /// Those of the calls that have returned, by id.
    pub(super) fields: FxHashMap<u64, SpanFields>,
    /// How many calls and operations have been emitted, and how many those stand for.
    pub(super) weights: [u64; 2],
    /// How many `skipped` events have.
    pub(super) skips: u64,
}

impl Emitter {
    pub(super) fn new(runtime: &'static Runtime) -> Self {
        let (scope, current, demangler, audience, fields, weights, skips) = Default::default();
        Self { runtime, scope, current, demangler, audience, fields, weights, skips }
    }

    pub(super) fn call(&mut self, call: &CallRecord, span: HeldSpan, sums: &Sums) {
        let (owner, is_call) = (&call.owner, call.is_call());
        self.count(owner.weight);
        let lacks_pools = !call.replayed && self.runtime.engines.lacks_pools(owner.sight);
        let fields = (!self.fields.is_empty()).then(|| self.fields.remove(&owner.node)).flatten();
        self.under(&owner.dispatch, || {
            if is_call {
                let at = owner.path.span;
                let site = owner.path.site.calls.describe(at.target(), *at.level(), Some(at));
                site.send(&owner.dispatch, owner.span.clone(), || {
                    call_event(call, fields, sums, lacks_pools)
                });
            }
            spans::close(span, call.parent_span.as_ref(), &owner.dispatch);
        });
        if is_call && !call.replayed {
            self.runtime.queue.note_emitted();
        }
    }

    pub(super) fn op(&mut self, source: &Source, thread: u32, op: &Finished, unowned: bool) {
        let (dispatch, owner) = (source.dispatch(), source.owner());
        let name = self.demangler.readable(op.name);
        self.count(source.weight());
        self.under(dispatch, || {
            let site = OPS.describe("gputime::op", Level::TRACE, None);
            let parent = owner.and_then(|owner| owner.span.clone());
            site.send(dispatch, parent, || op_event(name, source, thread, op, unowned));
        });
    }

    pub(super) fn dropped(&mut self, dropped: &Dropped) {
        let Dropped { path, recursive, is_long, calls, last, .. } = *dropped;
        let (last_ns, loss) =
            (Some(unix_time(last)), if is_long { Loss::Outlasted.as_str() } else { "" });
        let event =
            DroppedEvent { calls, last_ns, recursive, loss: loss.into(), ..Default::default() };
        self.send_dropped(path, &dropped.dispatch, event);
    }

    /// Counts an operation outside any timed function that has no reading.
    pub(super) fn lost_untimed(&mut self, dispatch: &Dispatch, loss: Loss) {
        let event = DroppedEvent { calls: 1, loss: loss.as_str().into(), ..Default::default() };
        self.send_dropped(None, dispatch, event);
    }

    fn send_dropped(
        &mut self,
        path: Option<&'static Path>,
        dispatch: &Dispatch,
        mut event: DroppedEvent,
    ) {
        event.name = path.map_or("untimed work", |path| path.site.name).into();
        event.path = path.map_or("", |path| &path.text).into();
        self.under(dispatch, || {
            let site = match path {
                Some(Path { site, span, .. }) => {
                    site.drops.describe(span.target(), Level::WARN.min(*span.level()), Some(span))
                }
                None => UNTIMED_DROPS.describe("gputime", Level::WARN, None),
            };
            site.send(dispatch, None, || event);
        });
    }

    pub(super) fn skipped(&mut self, calls: &Skipped, dispatch: &Dispatch) {
        let (Skipped { site, span, .. }, budget) = (*calls, self.runtime.budget().is_some());
        self.skips += 1;
        let event = || SkippedEvent {
            calls: calls.calls,
            start_ns: unix_time(calls.start),
            end_ns: unix_time(calls.end),
            host_ns: unsigned(calls.host),
            max_host_ns: unsigned(calls.max_host),
            sample: calls.one_in.into(),
            budget,
            name: site.name.into(),
            path: site.id().into(),
        };
        self.under(dispatch, || {
            let site = site.skips.describe(span.target(), *span.level(), Some(span));
            site.send(dispatch, None, event);
        });
    }

    pub(super) fn cost(&mut self, event: &CostEvent) {
        self.tell_all(COSTS.describe("gputime::cost", Level::DEBUG, None), slice::from_ref(event));
    }

    pub(super) fn window(&mut self, event: &WindowEvent) {
        self.tell_all(
            WINDOWS.describe("gputime::window", Level::INFO, None),
            slice::from_ref(event),
        );
    }

    pub(super) fn holders(&mut self, events: &[HeldEvent]) {
        self.tell_all(HOLDERS.describe("gputime::memory", Level::DEBUG, None), events);
        // This may drop a layer, whose panic must not end timing.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(self.audience.let_go())));
    }

    pub(super) fn levels(&mut self, events: &[MemoryEvent]) {
        self.tell_all(LEVELS.describe("gputime::memory", Level::TRACE, None), events);
    }

    /// How many subscribers have ever had an event.
    pub(super) fn listeners(&self) -> u64 {
        self.audience.joined
    }

    fn tell_all<S: Schema + Clone>(&mut self, site: &'static EventSite<S>, events: &[S]) {
        if events.is_empty() {
            return;
        }
        self.rest();
        for dispatch in self.audience.members() {
            for event in events {
                self.under(&dispatch, || site.send(&dispatch, None, || event.clone()));
            }
        }
        self.rest();
    }

    fn count(&mut self, weight: u32) {
        let [emitted, all] = self.weights;
        self.weights = [emitted + 1, all.wrapping_add(weight.into())];
    }

    /// Lets go of the subscriber between passes.
    pub(super) fn rest(&mut self) {
        (self.scope, self.current) = (None, None);
    }

    /// A registry closes a span's parent through the thread's default subscriber, so that must be
    /// the span's own. But any scoped default slows `tracing` on every thread, so the global
    /// subscriber is not set again.
    fn under(&mut self, dispatch: &Dispatch, work: impl FnOnce()) {
        let registry =
            |dispatch: &Dispatch| dispatch.downcast_ref::<Registry>().map(std::ptr::from_ref);
        let wanted = registry(dispatch);
        if wanted.is_none() || wanted != self.current && wanted != dispatcher::get_default(registry)
        {
            self.scope = None;
            self.scope = Some(dispatcher::set_default(dispatch));
        }
        if wanted.is_none() || wanted != self.current {
            self.audience.add(dispatch);
            if self.runtime.engines.follows_memory() {
                self.audience.keep(dispatch);
            }
        }
        self.current = wanted;
        // A layer's panic is reported by the panic hook, and must not end timing for the others.
        let _ = catch_unwind(AssertUnwindSafe(work));
    }
}
