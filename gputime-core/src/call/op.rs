//! One launch, copy or sync inside a call.

use std::num::NonZeroU64;

use tracing::level_filters::LevelFilter;

use super::frame::WAITED;
use super::submit::{count_miss, start_stopwatch, submit};
use super::{Entry, stack, wanted};
use crate::base::Nanos;
use crate::driver::{EventHandle, FunctionHandle, RawStream, os};
use crate::engine::events::{self, Load, Shape, Stopped, Stopwatch};
use crate::engine::{self, Miss, cupti};
use crate::schema::{Loss, OpKind};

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

    /// In a closure or an async block. `outside` stands in if it runs when no call is active.
    pub const fn deferred(text: &'static str, outside: fn() -> Option<Entry>) -> Self {
        Self { text, outside: Some(outside) }
    }

    /// `None` if there is no timed call to give an operation to, or CUPTI does that.
    #[inline(always)]
    fn owner(self) -> Option<StandIn> {
        if cupti::is_attached() {
            return None;
        }
        let stand_in = StandIn(self.outside.and_then(StandIn::begin));
        stack::with_call(|_| ()).map(|()| stand_in)
    }

    /// Counts work that went to a stream that we do not know.
    pub(crate) fn unknown_stream(self) {
        if !events::in_region()
            && let Some(_stand_in) = self.owner()
        {
            stack::with_call(|call| count_miss(call, Miss::Lost(Loss::UnknownStream)));
        }
    }
}

/// Whether an operation enqueued here and now could be timed.
#[inline]
pub(crate) fn may_time() -> bool {
    let in_call = || stack::with_call(|_| ()).is_some();
    LevelFilter::current() != LevelFilter::OFF && !cupti::is_attached() && (wanted() || in_call())
}

/// An operation being enqueued. Stop it at most once, and then drop it. If it is only dropped, as
/// when the enqueue fails, nothing is counted.
pub struct Op {
    stopwatch: Result<Stopwatch, Miss>,
    name: &'static str,
    kind: OpKind,
    _stand_in: StandIn,
}

/// The frame of the call that stands in for an active one, if any. Unlike a guard, it lets an [`Op`]
/// be a local of an `async fn`: no `.await` can come between its start and its end.
struct StandIn(Option<NonZeroU64>);

impl StandIn {
    fn begin(outside: fn() -> Option<Entry>) -> Option<NonZeroU64> {
        (stack::depth() == 0 && wanted()).then(outside)?.and_then(stack::begin)
    }
}

impl Drop for StandIn {
    #[inline]
    fn drop(&mut self) {
        self.0.into_iter().for_each(stack::end);
    }
}

impl Op {
    /// `None` if no timed call is active.
    #[inline(always)]
    pub(crate) fn start(
        site: OpSite,
        stream: RawStream<'_>,
        kind: OpKind,
        shape: Shape,
        load: Load,
        kernel: Option<FunctionHandle>,
    ) -> Option<Self> {
        let stand_in = site.owner()?;
        let name = kernel.and_then(engine::function_name);
        let name = name.unwrap_or(site.text);
        let stopwatch = start_stopwatch(stream, shape, load);
        Some(Self { stopwatch, name, kind, _stand_in: stand_in })
    }

    /// Whether it will have a reading, as far as is known yet.
    pub(crate) fn is_timed(&self) -> bool {
        self.stopwatch.is_ok()
    }

    #[inline(always)]
    pub(crate) fn stop(&mut self, bytes: Option<u64>) {
        self.finish(bytes, Stopwatch::stop);
    }

    pub(crate) fn stop_with(&mut self, events: [EventHandle; 2]) {
        self.finish(None, |stopwatch| Ok(stopwatch.stop_with(events)));
    }

    pub(crate) fn lose(&mut self, loss: Loss) {
        self.finish(None, |_| Err(Miss::Lost(loss)));
    }

    #[inline(always)]
    fn finish(
        &mut self,
        bytes: Option<u64>,
        stop: impl FnOnce(&mut Stopwatch) -> Result<Stopped<'_>, Miss>,
    ) {
        let stopped = self.stopwatch.as_mut().map_err(|miss| *miss).and_then(stop);
        stack::with_call(
            #[inline(always)]
            |call| submit(call, self.name, self.kind, bytes, stopped),
        );
    }
}

/// The thread is blocked on the GPU until this is dropped.
pub struct Wait {
    /// The time, less all earlier waiting, so that a wait inside this one counts once.
    began: Nanos,
}

impl Wait {
    /// `None` if no timed call is active, or CUPTI sees the wait.
    #[inline]
    pub(crate) fn begin() -> Option<Self> {
        stack::with_call(|_| ())
            .filter(|()| !cupti::is_attached())
            .map(|()| Self { began: os::now() - WAITED.get() })
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        WAITED.set(os::now() - self.began);
    }
}
