//! A call that is active only while its future is polled.

use std::pin::Pin;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use super::frame::Frame;
use super::{CallGuard, Entry, stack};
use crate::driver::process;

/// A call between polls.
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
}

impl Task {
    fn run(&mut self) -> Running<'_> {
        let depth = stack::depth();
        if let Some(entry) = self.entry.take() {
            stack::begin(entry);
        }
        self.frames.drain(..).rev().for_each(stack::push);
        Running { task: self, depth }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        while let Some(mut frame) = stack::pop_above(self.depth) {
            frame.record().into_iter().for_each(|record| record.future = true);
            self.task.frames.push(frame);
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if !process::is_forked_child() {
            self.frames.drain(..).for_each(Frame::end);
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
        // Boxed, so that a future that nobody times grows by one pointer.
        task: Option<Box<Task>>,
    }

    impl<F> PinnedDrop for Timed<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            // What a cancelled future does as it is dropped is still the call's work.
            let begun = this.task.as_mut().filter(|task| task.entry.is_none());
            let _running = begun.map(|task| task.run());
            this.future.set(None);
        }
    }
}

impl<F: Future> Timed<F> {
    /// The call begins at the first poll.
    #[inline]
    pub fn new(entry: Option<Entry>, future: F) -> Self {
        let task =
            entry.map(|entry| Box::new(Task { entry: Some(entry), frames: SmallVec::new() }));
        Self { future: Some(future), task }
    }

    /// The call has begun, and goes on in `future`.
    pub fn resume(call: CallGuard, future: F) -> Self {
        let task =
            call.suspend().map(|frame| Box::new(Task { entry: None, frames: [frame].into() }));
        Self { future: Some(future), task }
    }
}

impl<F: Future> Future for Timed<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let running = this.task.as_mut().map(|task| task.run());
        let poll = this.future.as_pin_mut().map_or(Poll::Pending, |future| future.poll(context));
        drop(running);
        if poll.is_ready() {
            *this.task = None;
        }
        poll
    }
}
