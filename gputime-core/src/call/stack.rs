//! The calls that are active on this thread.
//!
//! No subscriber is called while the stack is borrowed, because a layer may call a timed function.

use std::cell::RefCell;

use super::Entry;
use super::frame::{Frame, State};
use crate::collector::{self, CallRecord, SUPPRESSED};
use crate::driver::process;

struct Stack(RefCell<Vec<Frame>>);

impl Drop for Stack {
    /// Frames are left only if the process exits inside a timed call. To drop them would call
    /// subscribers and the driver from a thread-local destructor.
    fn drop(&mut self) {
        self.0.get_mut().drain(..).for_each(std::mem::forget);
    }
}

thread_local! {
    static STACK: Stack = const { Stack(RefCell::new(Vec::new())) };
}

/// `None` where nothing may be timed: in a forked child, or as the thread is torn down.
#[inline]
fn with<T>(work: impl FnOnce(&mut Vec<Frame>) -> T) -> Option<T> {
    if process::is_forked_child() {
        return None;
    }
    STACK
        .try_with(|stack| stack.0.try_borrow_mut().ok().map(|mut frames| work(&mut frames)))
        .ok()?
}

#[inline]
pub(super) fn depth() -> usize {
    with(|frames| frames.len()).unwrap_or(0)
}

pub(super) fn with_top<T>(work: impl FnOnce(&mut Frame) -> T) -> Option<T> {
    with(|frames| frames.last_mut().map(work))?
}

/// Works on the innermost call, if it is being timed.
#[inline]
pub(super) fn with_call<T>(work: impl FnOnce(&mut CallRecord) -> T) -> Option<T> {
    with(|frames| frames.last_mut()?.record().map(work))?
}

#[inline]
pub(super) fn begin(entry: Entry) -> Option<Frame> {
    super::choose_engine();
    if collector::start() { with(|frames| Frame::begin(entry, frames)) } else { None }
}

/// Makes `frame` the innermost call.
#[inline]
pub(super) fn push(mut frame: Frame) {
    frame.resume();
    SUPPRESSED.set(matches!(frame.state, State::Skipped));
    with(|frames| frames.push(frame));
}

/// Suspends the frame with this id. Guards can be dropped out of order, so it may not be the top.
#[inline]
pub(super) fn remove(id: u64) -> Option<Frame> {
    take(|frames| frames.iter().rposition(|frame| frame.id == id))
}

/// Suspends the top frame, if there are more than `depth`.
pub(super) fn pop_above(depth: usize) -> Option<Frame> {
    take(|frames| (depth..frames.len()).next_back())
}

#[inline]
fn take(position: impl FnOnce(&[Frame]) -> Option<usize>) -> Option<Frame> {
    let mut frame = with(|frames| {
        let frame = frames.remove(position(frames)?);
        SUPPRESSED.set(frames.last().is_some_and(|top| matches!(top.state, State::Skipped)));
        Some(frame)
    })??;
    frame.suspend();
    Some(frame)
}
