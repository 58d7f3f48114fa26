//! A call that is active only while its future is polled.

use std::pin::Pin;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::frame::Frame;
use super::spares::Spares;
use super::{CallGuard, Entry, admission, stack};
use crate::driver::process;
use crate::schema::Loss;

thread_local! {
    /// Ended tasks to use again, so that an async call allocates nothing.
    static SPARE: Spares<Box<Task>, 256> = const { Spares::new() };
}

/// A call between polls.
#[derive(Default)]
struct Task {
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
    fn new(entry: Option<Entry>, frame: Option<Frame>) -> Box<Self> {
        let mut task = Spares::take(&SPARE);
        task.entry = entry;
        task.frames.extend(frame);
        task
    }

    fn end(mut self: Box<Self>) {
        self.entry = None;
        self.end_frames();
        Spares::keep(&SPARE, self);
    }

    fn end_frames(&mut self) {
        for mut frame in self.frames.drain(..).filter(|_| !process::is_forked_child()) {
            frame.end();
        }
    }

    /// `None` on a thread that cannot enter spans.
    fn run(&mut self) -> Option<Running<'_>> {
        if !admission::is_admitted() {
            self.entry = None;
            return None;
        }
        let depth = stack::depth();
        if let Some(entry) = self.entry.take() {
            stack::begin(entry);
        }
        self.frames.drain(..).rev().for_each(stack::push);
        Some(Running { task: self, depth, outermost: stack::id_at(depth) })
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
        let depth = self.outermost.and_then(stack::depth_of).unwrap_or(self.depth);
        while let Some(mut frame) = stack::pop_above(depth) {
            frame.record().into_iter().for_each(|record| record.future = true);
            self.task.frames.push(frame);
        }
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
        Self { future: Some(future), task: entry.map(|entry| Task::new(Some(entry), None)) }
    }

    /// The call has begun, and goes on in `future`.
    pub fn resume(call: CallGuard, future: F) -> Self {
        Self {
            future: Some(future),
            task: call.suspend().map(|frame| Task::new(None, Some(frame))),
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
        if poll.is_ready() {
            this.task.take().into_iter().for_each(Task::end);
        }
        poll
    }
}
