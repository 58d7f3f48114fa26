//! One launch, copy or sync inside a call.

use std::num::NonZeroU64;

use tracing::level_filters::LevelFilter;

use super::local::Local;
use super::{Entry, guard, wanted};
use crate::base::Nanos;
use crate::cuda::{EventHandle, FunctionHandle, RawStream};
use crate::engine::{Load, Shape, Stopped, Stopwatch, Work};
use crate::model::reading::Miss;
use crate::model::schema::{Loss, OpKind};
use crate::queue::{CallRecord, Owner, Source, Tally};
use crate::runtime::Runtime;
use crate::sys;

impl Local {
    /// Starts to time an operation, if there is room for it.
    #[inline(always)]
    pub(super) fn start(&self, stream: RawStream<'_>, work: Work) -> Result<Stopwatch, Miss> {
        if !self.lane.has_room_for_op() {
            return Err(Miss::Lost(Loss::Backlog));
        }
        Stopwatch::start(&self.runtime.engines, &self.engine, stream, work)
    }

    /// Gives an operation to `call`, or counts why it will have no reading.
    pub(super) fn submit(&self, call: &mut CallRecord, op: Stopped<'_>) {
        self.submit_for(&call.owner, &mut call.tally, op);
    }

    pub(super) fn submit_for(&self, owner: &Owner, tally: &mut Tally, op: Stopped<'_>) {
        match op {
            Ok(op) => {
                tally.children += 1;
                self.lane.send_op(Source::Call(owner.clone()), op);
            }
            Err(Miss::Captured) => tally.captured += 1,
            Err(Miss::Lost(loss)) => tally.losses.add(loss, 1),
        }
    }

    /// Whether the innermost call is timed, and relies on the hooks to tell it of its work.
    fn needs_hooks(&self) -> bool {
        let needs =
            |call: &mut CallRecord| !call.owner.sight.sees_all && !self.runtime.is_cut(&call.owner);
        self.stack.with_call(needs) == Some(true)
    }
}

/// Where in the source an operation is enqueued.
#[derive(Clone, Copy)]
pub struct OpSite {
    text: &'static str,
    outside: Option<fn() -> Option<Entry>>,
}

impl OpSite {
    /// In the body of a timed function.
    pub const fn new(text: &'static str) -> Self {
        Self { text, outside: None }
    }

    /// In a closure or an async block. `outside` is asked for a call to stand in, if it runs when
    /// none is active.
    pub const fn deferred(text: &'static str, outside: fn() -> Option<Entry>) -> Self {
        Self { text, outside: Some(outside) }
    }

    fn stand_in(self) -> StandIn {
        Local::with(Local::expect_work);
        let is_outside = || Local::with(|local| local.stack.has_call()) != Some(true);
        StandIn(self.outside.filter(|_| is_outside()).and_then(|outside| guard::begin(outside()?)))
    }

    /// Counts work that went to a stream that we do not know.
    pub(crate) fn unknown_stream(self) {
        if Local::with(|local| local.engine.in_region()) != Some(true) {
            let _stand_in = self.stand_in();
            let lose = |call: &mut CallRecord| call.tally.losses.add(Loss::UnknownStream, 1);
            Local::with(|local| local.needs_hooks().then(|| local.stack.with_call(lose)));
        }
    }
}

/// Whether a call that is begun here and now would rely on the hooks.
pub(crate) fn wants_stand_in(runtime: &'static Runtime) -> bool {
    wanted(runtime) && !runtime.sight().sees_all
}

/// Whether an operation enqueued here and now could be timed.
#[inline]
pub(crate) fn may_time(runtime: &'static Runtime) -> bool {
    LevelFilter::current() != LevelFilter::OFF
        && (Local::with(Local::needs_hooks) == Some(true) || wants_stand_in(runtime))
}

/// An operation being enqueued. It is large, so it is started and stopped where it lies. If it is
/// only dropped, as when the enqueue fails, nothing is counted.
#[derive(Default)]
pub struct Op {
    /// `None` if no call needs it.
    stopwatch: Option<Result<Stopwatch, Miss>>,
    stand_in: StandIn,
}

/// The frame of the call that stands in for an active one, if any. Unlike a guard, it lets an [`Op`]
/// be a local of an `async fn`: no `.await` can come between its start and its end.
#[derive(Default)]
struct StandIn(Option<NonZeroU64>);

impl Drop for StandIn {
    fn drop(&mut self) {
        if let Some(frame) = self.0 {
            guard::end(frame);
        }
    }
}

impl Op {
    pub(crate) fn start(
        &mut self,
        site: OpSite,
        stream: RawStream<'_>,
        kind: OpKind,
        shape: Shape,
        load: Load,
        kernel: Option<FunctionHandle>,
    ) {
        self.stand_in = site.stand_in();
        Local::with(|local| {
            if local.needs_hooks() {
                let name =
                    kernel.and_then(|kernel| local.runtime.engines.name_of(&local.engine, kernel));
                let work = Work { name: name.unwrap_or(site.text), kind, shape, load };
                self.stopwatch = Some(local.start(stream, work));
            }
        });
    }

    /// Whether it will have a reading, as far as is known yet.
    pub(crate) fn is_timed(&self) -> bool {
        matches!(self.stopwatch, Some(Ok(_)))
    }

    pub(crate) fn stop(&mut self, bytes: Option<u64>) {
        self.finish(|stopwatch, local| stopwatch.stop(&local.engine, bytes));
    }

    pub(crate) fn stop_with(&mut self, events: [EventHandle; 2]) {
        self.finish(|stopwatch, local| stopwatch.stop_with(&local.engine, events));
    }

    pub(crate) fn lose(&mut self, loss: Loss) {
        self.finish(|_, _| Err(Miss::Lost(loss)));
    }

    fn finish(&mut self, stop: impl for<'a> FnOnce(&'a mut Stopwatch, &Local) -> Stopped<'a>) {
        if let Some(started) = &mut self.stopwatch {
            Local::with(|local| {
                let stop = |stopwatch| stop(stopwatch, local);
                local.stack.with_call(|call| {
                    local.submit(call, started.as_mut().map_err(|miss| *miss).and_then(stop))
                })
            });
        }
        self.stopwatch = None;
        self.stand_in = StandIn(None);
    }
}

/// The thread is blocked on the GPU until this is dropped.
pub struct Wait {
    /// The time, less all earlier waiting, so that a wait inside this one counts once.
    began: Nanos,
}

impl Wait {
    /// `None` if no call needs it.
    pub(crate) fn begin() -> Option<Self> {
        Local::with(|local| {
            local.needs_hooks().then(|| Self { began: sys::now() - local.waited.get() })
        })?
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        Local::with(|local| local.waited.set(sys::now() - self.began));
    }
}
