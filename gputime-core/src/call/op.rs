//! One launch, copy or sync inside a call.

use tracing::level_filters::LevelFilter;

use super::frame::{self, WAITED};
use super::{CallGuard, Entry, enter, stack, wanted};
use crate::base::Nanos;
use crate::driver::{self, EventHandle, FunctionHandle, RawStream, os};
use crate::engine::events::{self, Pair, Shape, Stopwatch};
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
    /// It holds the stand-in, if any.
    #[inline]
    fn owner(self) -> Option<Option<CallGuard>> {
        if cupti::is_attached() {
            return None;
        }
        let outside = self.outside.filter(|_| stack::depth() == 0 && wanted());
        let stand_in = outside.map(|outside| enter(outside()));
        stack::with_call(|_| ()).map(|()| stand_in)
    }

    /// Counts work that went to a stream that we do not know.
    pub(crate) fn unknown_stream(self) {
        if !events::in_region()
            && let Some(_stand_in) = self.owner()
        {
            stack::with_call(|call| frame::count_miss(call, Miss::Lost(Loss::UnknownStream)));
        }
    }
}

/// Whether an operation enqueued here and now could be timed.
#[inline]
pub(crate) fn may_time() -> bool {
    let in_call = || stack::with_call(|_| ()).is_some();
    LevelFilter::current() != LevelFilter::OFF && !cupti::is_attached() && (wanted() || in_call())
}

/// An operation being enqueued. If this is dropped, as when the enqueue fails, nothing is counted.
pub struct Op {
    stopwatch: Result<Stopwatch, Miss>,
    name: &'static str,
    kind: OpKind,
    stand_in: StandIn,
}

/// Lets an [`Op`] be a local of an `async fn`. No `.await` can come between its start and its end.
struct StandIn(Option<u64>);

impl Drop for StandIn {
    fn drop(&mut self) {
        self.0.and_then(stack::remove).into_iter().for_each(frame::Frame::end);
    }
}

impl Op {
    /// `None` if no timed call is active.
    #[inline]
    pub(crate) fn start(
        site: OpSite,
        stream: RawStream<'_>,
        kind: OpKind,
        shape: Shape,
        kernel: Option<FunctionHandle>,
    ) -> Option<Self> {
        let stand_in = StandIn(site.owner()?.and_then(CallGuard::into_id));
        let name =
            kernel.and_then(|kernel| driver::driver()?.function_name(kernel, engine::kernel_name));
        let stopwatch = frame::start_stopwatch(stream, shape);
        Some(Self { stopwatch, name: name.unwrap_or(site.text), kind, stand_in })
    }

    /// Times a launch made through the driver, for benchmarks that must stall inside one.
    pub fn around_launch(site: OpSite, stream: RawStream<'_>, launch: impl FnOnce()) {
        let op = Self::start(site, stream, OpKind::Kernel, Shape::Launch, None);
        launch();
        op.into_iter().for_each(|op| op.stop(None));
    }

    /// Whether it will have a reading, as far as is known yet.
    pub(crate) fn is_timed(&self) -> bool {
        self.stopwatch.is_ok()
    }

    #[inline]
    pub(crate) fn stop(self, bytes: Option<u64>) {
        self.finish(bytes, Stopwatch::stop);
    }

    #[inline]
    pub(crate) fn stop_with(self, events: [EventHandle; 2]) {
        self.finish(None, |stopwatch| Ok(stopwatch.stop_with(events)));
    }

    pub(crate) fn lose(self, loss: Loss) {
        self.finish(None, |_| Err(Miss::Lost(loss)));
    }

    #[inline]
    fn finish(self, bytes: Option<u64>, stop: impl FnOnce(Stopwatch) -> Result<Pair, Miss>) {
        let pair = self.stopwatch.and_then(stop);
        stack::with_call(|call| frame::submit(call, self.name, self.kind, bytes, pair));
        drop(self.stand_in);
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
