//! A call that is active only while its future is polled.

use std::pin::Pin;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::frame::Frame;
use super::local::Local;
use super::{CallGuard, Entry, admission};
use crate::model::schema::Loss;
use crate::runtime::Runtime;

/// A call between polls. One that has ended is kept, so that an async call allocates nothing.
#[derive(Default)]
pub(super) struct Task {
    runtime: Option<&'static Runtime>,
    /// Until the first poll.
    entry: Option<Entry>,
    /// Innermost first: any regions that are open across an `.await`, then the call itself.
    frames: SmallVec<[Frame; 1]>,
}

/// Takes the task's frames off the thread again, even if the poll panics.
struct Running<'a> {
    task: &'a mut Task,
    depth: usize,
    /// The call's own frame, which sinks if the poll drops the guard of an older region.
    outermost: Option<u64>,
}

impl Task {
    fn new(runtime: &'static Runtime, entry: Option<Entry>, frame: Option<Frame>) -> Box<Self> {
        let mut task = Local::with(|local| local.spare_tasks.take()).flatten().unwrap_or_default();
        (task.runtime, task.entry) = (Some(runtime), entry);
        task.frames.extend(frame);
        task
    }

    fn end(mut self: Box<Self>) {
        self.entry = None;
        self.end_frames();
        Local::with(|local| local.spare_tasks.keep(self));
    }

    fn end_frames(&mut self) {
        if let Some(runtime) = self.runtime.filter(|_| !self.frames.is_empty()) {
            Local::anywhere(runtime, |local| {
                self.frames.drain(..).for_each(|frame| frame.end(local))
            });
        }
    }

    /// `None` on a thread that cannot enter spans.
    fn run(&mut self) -> Option<Running<'_>> {
        let entry = self.entry.take();
        if !admission::is_admitted(self.runtime?) {
            return None;
        }
        Local::with(|local| {
            let depth = local.stack.depth();
            entry.and_then(|entry| local.begin(entry));
            self.frames.drain(..).rev().for_each(|frame| local.push(frame));
            Running { task: self, depth, outermost: local.stack.id_at(depth) }
        })
    }

    /// The call cannot know what it did in a poll that was not timed.
    #[cold]
    fn miss_poll(&mut self) {
        if let Some(record) = self.frames.first_mut().and_then(Frame::record) {
            record.tally.losses.add(Loss::Backlog, 1);
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        Local::with(|local| {
            let depth =
                self.outermost.and_then(|id| local.stack.depth_of(id)).unwrap_or(self.depth);
            while let Some(mut frame) = local.pop_above(depth) {
                if let Some(record) = frame.record() {
                    record.future = true;
                }
                self.task.frames.push(frame);
            }
        });
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.end_frames();
    }
}

pin_project_lite::pin_project! {
    /// A future that runs inside a timed call.
    #[must_use = "futures do nothing unless polled"]
    pub struct Timed<F> {
        // `None` only while this is being dropped.
        #[pin]
        future: Option<F>,
        // Boxed, so that a future that nobody times grows by one pointer.
        task: Option<Box<Task>>,
    }

    impl<F> PinnedDrop for Timed<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            // What a cancelled future does as it is dropped is still the call's work.
            let begun = this.task.as_mut().filter(|task| task.entry.is_none());
            let _running = begun.and_then(|task| task.run());
            this.future.set(None);
        }
    }
}

impl<F: Future> Timed<F> {
    /// The call begins at the first poll.
    #[inline]
    pub fn new(entry: Option<Entry>, future: F) -> Self {
        Self {
            future: Some(future),
            task: entry.map(|entry| Task::new(entry.runtime, Some(entry), None)),
        }
    }

    /// The call has begun, and goes on in `future`.
    pub fn resume(call: CallGuard, future: F) -> Self {
        Self {
            future: Some(future),
            task: call.suspend().map(|(runtime, frame)| Task::new(runtime, None, Some(frame))),
        }
    }
}

impl<F: Future> Future for Timed<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let running = this.task.as_mut().and_then(|task| task.run());
        let poll = this.future.as_pin_mut().map_or(Poll::Pending, |future| future.poll(context));
        let was_timed = running.is_some();
        drop(running);
        if !was_timed && let Some(task) = this.task {
            task.miss_poll();
        }
        if let Some(task) = this.task.take_if(|_| poll.is_ready()) {
            task.end();
        }
        poll
    }
}
