//! A call that is active only while its future is polled.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::frame::{Frame, State};
use super::laps::lap;
use super::local::Local;
use super::{CallGuard, Entry, admission};
use crate::model::schema::Loss;

/// A call between polls: its frame, and within that any that are open across an `.await`.
struct Task(Option<Box<Frame>>);

/// Takes the task's frames off the thread again, even if the poll panics.
struct Running<'a> {
    task: &'a mut Task,
    depth: usize,
    /// The call's own frame, which sinks if the poll drops the guard of an older region.
    outermost: Option<u64>,
}

impl Task {
    fn has_begun(&self) -> bool {
        self.0.as_ref().is_some_and(|frame| !matches!(frame.state, State::New))
    }

    /// The innermost call cannot know what it did in a poll that was not timed. Its callers inherit that.
    fn miss_poll(&mut self) -> Option<()> {
        let mut frame = self.0.as_mut()?;
        while frame.inner.is_some() {
            frame = frame.inner.as_mut()?;
        }
        frame.record().map(|record| record.tally.losses.add(Loss::Backlog, 1))
    }

    /// Outermost first.
    fn take_frames(&mut self) -> impl Iterator<Item = Box<Frame>> {
        std::iter::from_fn(|| {
            let mut frame = self.0.take()?;
            self.0 = frame.inner.take();
            Some(frame)
        })
    }

    /// `None` if there is no call, or this thread cannot enter spans.
    fn run(&mut self) -> Option<Running<'_>> {
        let (has_begun, frame) = (self.has_begun(), self.0.as_ref()?);
        if !admission::is_admitted(frame.runtime) {
            self.0.take_if(|_| !has_begun);
            return None;
        }
        Local::with(|local| {
            local.settle_job();
            let mut depth = local.stack.depth();
            for frame in self.take_frames() {
                if has_begun {
                    local.push(frame);
                } else if local.begin_attributed(frame).is_some() {
                    depth = local.stack.depth() - 1;
                }
            }
            Running { task: self, depth, outermost: local.stack.id_at(depth) }
        })
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        Local::with(|local| {
            let depth =
                self.outermost.and_then(|id| local.stack.depth_of(id)).unwrap_or(self.depth);
            for mut frame in (depth..local.stack.depth()).rev().filter_map(|at| local.take(at)) {
                if let Some(record) = frame.record() {
                    record.future = true;
                }
                frame.inner = self.task.0.take();
                self.task.0 = Some(frame);
            }
        });
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.as_ref().map(|frame| frame.runtime) {
            Local::anywhere(runtime, |local| self.take_frames().for_each(|frame| frame.end(local)));
        }
    }
}

pin_project_lite::pin_project! {
    /// A future that runs inside a timed call.
    #[must_use = "futures do nothing unless polled"]
    pub struct Timed<F> {
        // `None` only while this is being dropped.
        #[pin]
        future: Option<F>,
        task: Task,
    }

    impl<F> PinnedDrop for Timed<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            // What a cancelled future does as it is dropped is still the call's work.
            let _running = if this.task.has_begun() { this.task.run() } else { None };
            this.future.set(None);
        }
    }
}

impl<F: Future> Timed<F> {
    /// The call begins at the first poll.
    pub fn new(entry: Option<Entry>, future: F) -> Self {
        Self { future: Some(future), task: Task(entry.map(|entry| entry.0)) }
    }

    /// The call has begun, and goes on in `future`.
    pub fn resume(call: CallGuard, future: F) -> Self {
        Self { future: Some(future), task: Task(call.suspend()) }
    }
}

impl<F: Future> Future for Timed<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let running = lap(|_| this.task.run());
        let was_timed = running.is_some();
        let poll = this.future.as_pin_mut().map_or(Poll::Pending, |future| future.poll(context));
        lap(|_| drop(running));
        if !was_timed {
            this.task.miss_poll();
        }
        if poll.is_ready() {
            *this.task = Task(None);
        }
        poll
    }
}
