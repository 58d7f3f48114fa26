//! The calls that are active on a thread.
//!
//! No subscriber is called while the stack is borrowed, because a layer may call a timed function.

use std::cell::RefCell;
use std::num::NonZeroU64;

use super::Entry;
use super::frame::{Frame, State};
use super::local::Local;
use crate::queue::CallRecord;

/// Outermost first.
#[derive(Default)]
pub(super) struct Stack(RefCell<Vec<Frame>>);

impl Drop for Stack {
    /// Frames are left only if the process exits inside a timed call. To drop them would call
    /// subscribers and the driver from a thread-local destructor.
    fn drop(&mut self) {
        self.0.get_mut().drain(..).for_each(std::mem::forget);
    }
}

impl Stack {
    /// `None` if a driver call or an allocation of ours has led back here.
    fn with<T>(&self, work: impl FnOnce(&mut Vec<Frame>) -> Option<T>) -> Option<T> {
        work(&mut *self.0.try_borrow_mut().ok()?)
    }

    pub(super) fn depth(&self) -> usize {
        self.with(|frames| Some(frames.len())).unwrap_or(0)
    }

    pub(super) fn id_at(&self, depth: usize) -> Option<u64> {
        self.with(|frames| Some(frames.get(depth)?.id))
    }

    /// Guards can be dropped out of order, so it may not be the top.
    pub(super) fn depth_of(&self, id: u64) -> Option<usize> {
        self.with(|frames| frames.iter().rposition(|frame| frame.id == id))
    }

    pub(super) fn with_top<T>(&self, work: impl FnOnce(&mut Frame) -> T) -> Option<T> {
        self.with(|frames| frames.last_mut().map(work))
    }

    /// Works on the innermost call, if it is being timed.
    pub(super) fn with_call<T>(&self, work: impl FnOnce(&mut CallRecord) -> T) -> Option<T> {
        self.with(|frames| frames.last_mut()?.record().map(work))
    }

    pub(super) fn has_call(&self) -> bool {
        self.with_call(|_| ()).is_some()
    }

    /// Whether the innermost call is in a tree that the sample leaves out.
    pub(super) fn is_skipping(&self) -> bool {
        self.with_top(|frame| matches!(frame.state, State::Skipped(_))) == Some(true)
    }
}

impl Local {
    /// Begins a call, and returns the id of its frame.
    pub(super) fn begin(&self, entry: Entry) -> Option<NonZeroU64> {
        self.runtime.engines.settle(self.runtime);
        self.stack.with(|_| self.runtime.start().then_some(()))?;
        entry.span.with_subscriber(|(id, dispatch)| dispatch.enter(id));
        let (id, is_muted) = (self.lane.new_id(), self.is_muted());
        self.stack.with(|frames| {
            let state = (!is_muted).then(|| State::decide(&entry, id, frames, self)).flatten();
            frames.push(Frame::new(
                id,
                entry.span,
                state.unwrap_or(State::Skipped(None)),
                entry.regions,
            ));
            frames.last_mut()?.resume(self);
            NonZeroU64::new(id)
        })
    }

    /// Ends the call with this frame.
    pub(super) fn end(&self, id: NonZeroU64) {
        if let Some(frame) = self.remove(id.get()) {
            frame.end(self);
        }
    }

    /// Makes a suspended frame the innermost call again.
    pub(super) fn push(&self, frame: Frame) {
        frame.span.with_subscriber(|(id, dispatch)| dispatch.enter(id));
        self.stack.with(|frames| {
            frames.push(frame);
            frames.last_mut().map(|top| top.resume(self))
        });
    }

    /// Suspends the frame with this id.
    pub(super) fn remove(&self, id: u64) -> Option<Frame> {
        self.take(self.stack.depth_of(id)?)
    }

    /// Suspends the top frame, if there are more than `depth`.
    pub(super) fn pop_above(&self, depth: usize) -> Option<Frame> {
        self.take((depth..self.stack.depth()).next_back()?)
    }

    fn take(&self, depth: usize) -> Option<Frame> {
        let frame = self.stack.with(|frames| {
            frames.get_mut(depth)?.suspend(self);
            Some(frames.remove(depth))
        })?;
        frame.span.with_subscriber(|(id, dispatch)| dispatch.exit(id));
        Some(frame)
    }
}
