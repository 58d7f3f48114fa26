//! The calls that are active on a thread.
//!
//! No subscriber is called while the stack is borrowed, because a layer may call a timed function.

use std::cell::RefCell;

use super::frame::Frame;
use crate::queue::CallRecord;

/// Outermost first.
#[derive(Default)]
#[allow(clippy::vec_box, reason = "frames come and go in their boxes")]
pub(super) struct Stack(RefCell<Vec<Box<Frame>>>);

impl Drop for Stack {
    /// Frames are left only if the process exits inside a timed call. To drop them would call
    /// subscribers and the driver from a thread-local destructor.
    fn drop(&mut self) {
        self.0.get_mut().drain(..).for_each(std::mem::forget);
    }
}

impl Stack {
    /// `None` if a driver call or an allocation of ours has led back here.
    #[inline(always)]
    pub(super) fn with<T>(
        &self,
        work: impl FnOnce(&mut Vec<Box<Frame>>) -> Option<T>,
    ) -> Option<T> {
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
        self.with(|frames| Some(work(frames.last_mut()?)))
    }

    /// Works on the innermost call, if it is being timed.
    pub(super) fn with_call<T>(&self, work: impl FnOnce(&mut CallRecord) -> T) -> Option<T> {
        self.with(|frames| frames.last_mut()?.record().map(work))
    }

    /// Whether there is an innermost call, timed or not.
    pub(super) fn has_call(&self) -> bool {
        self.with_top(|frame| frame.host().is_some()) == Some(true)
    }
}
