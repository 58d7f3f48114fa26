//! The calls that are active on this thread.
//!
//! No subscriber is called while the stack is borrowed, because a layer may call a timed function.

use std::cell::RefCell;
use std::num::NonZeroU64;
use std::rc::Rc;

use super::Entry;
use super::frame::{Frame, State};
use crate::base::put;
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
    static STACK: Rc<Stack> = Rc::new(Stack(RefCell::default()));
}

/// `None` where nothing may be timed: in a forked child, or as the thread is torn down.
#[inline(always)]
fn with<T>(work: impl FnOnce(&mut Vec<Frame>) -> T) -> Option<T> {
    if process::is_forked_child() {
        return None;
    }
    let stack = STACK.try_with(Rc::clone).ok()?;
    let mut frames = stack.0.try_borrow_mut().ok()?;
    Some(work(&mut frames))
}

/// Makes the thread's stack if need be, and returns whether it has one.
pub(super) fn prepare() -> bool {
    STACK.try_with(|_| ()).is_ok()
}

#[inline]
pub(super) fn depth() -> usize {
    with(|frames| frames.len()).unwrap_or(0)
}

pub(super) fn id_at(depth: usize) -> Option<u64> {
    with(|frames| Some(frames.get(depth)?.id))?
}

pub(super) fn depth_of(id: u64) -> Option<usize> {
    with(|frames| position_of(frames, id))?
}

pub(super) fn with_top<T>(work: impl FnOnce(&mut Frame) -> T) -> Option<T> {
    with(|frames| frames.last_mut().map(work))?
}

/// Works on the innermost call, if it is being timed.
#[inline(always)]
pub(super) fn with_call<T>(work: impl FnOnce(&mut CallRecord) -> T) -> Option<T> {
    with(|frames| frames.last_mut()?.record().map(work))?
}

/// Begins a call, and returns the id of its frame.
pub(super) fn begin(mut entry: Entry) -> Option<NonZeroU64> {
    super::choose_engine();
    with(|_| ()).filter(|()| collector::start())?;
    entry.span.with_subscriber(|(id, dispatch)| dispatch.enter(id));
    with(
        #[inline(always)]
        |frames| {
            Frame::begin(&mut entry, frames);
            NonZeroU64::new(resume_top(frames)?)
        },
    )?
}

/// Ends the call with this frame.
pub(super) fn end(id: NonZeroU64) {
    let mut taken = None;
    take(|frames| position_of(frames, id.get()), &mut taken);
    taken.iter_mut().for_each(Frame::end);
}

/// Makes a suspended frame the innermost call again.
pub(super) fn push(frame: Frame) {
    frame.span.with_subscriber(|(id, dispatch)| dispatch.enter(id));
    with(|frames| {
        frames.push(frame);
        resume_top(frames);
    });
}

#[inline(always)]
fn resume_top(frames: &mut [Frame]) -> Option<u64> {
    let top = frames.last_mut()?;
    suppress_under(Some(top));
    top.resume();
    Some(top.id)
}

#[inline(always)]
fn suppress_under(top: Option<&Frame>) {
    SUPPRESSED.set(top.is_some_and(|top| matches!(top.state, State::Skipped(_))));
}

/// Guards can be dropped out of order, so it may not be the top.
#[inline(always)]
fn position_of(frames: &[Frame], id: u64) -> Option<usize> {
    frames.iter().rposition(|frame| frame.id == id)
}

/// Suspends the frame with this id.
pub(super) fn remove(id: u64) -> Option<Frame> {
    let mut taken = None;
    take(|frames| position_of(frames, id), &mut taken);
    taken
}

/// Suspends the top frame, if there are more than `depth`.
pub(super) fn pop_above(depth: usize) -> Option<Frame> {
    let mut taken = None;
    take(|frames| (depth..frames.len()).next_back(), &mut taken);
    taken
}

/// Suspends a frame and moves it to `taken`. It is large, and to return it would copy it again.
#[inline(always)]
fn take(position: impl FnOnce(&[Frame]) -> Option<usize>, taken: &mut Option<Frame>) {
    with(
        #[inline(always)]
        |frames| {
            let position = position(frames)?;
            if position + 1 < frames.len() {
                frames[position..].rotate_left(1);
            }
            let (top, below) = frames.split_last_mut()?;
            top.suspend();
            suppress_under(below.last());
            put(taken, frames.pop());
            Some(())
        },
    );
    if let Some(frame) = taken {
        frame.span.with_subscriber(|(id, dispatch)| dispatch.exit(id));
    }
}
