//! Frames that a thread keeps, so that its next calls allocate nothing.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::frame::Frame;

/// How many any thread may keep, and the most that one may.
const FEW: usize = 4;
const MOST: usize = 256;
/// The room beyond that, which all threads share. A frame is under a kilobyte.
const SHARED: usize = 8192;

pub(super) struct Spares {
    #[allow(clippy::vec_box, reason = "it is the boxes that are kept")]
    frames: RefCell<Vec<Box<Frame>>>,
    /// How much of the shared room is taken: in all, and by this thread.
    taken: &'static AtomicUsize,
    ours: Cell<usize>,
}

impl Spares {
    pub(super) fn new(taken: &'static AtomicUsize) -> Self {
        Self { frames: RefCell::default(), taken, ours: Cell::new(0) }
    }

    pub(super) fn take(&self) -> Option<Box<Frame>> {
        self.frames.borrow_mut().pop()
    }

    pub(super) fn keep(&self, frame: Box<Frame>) {
        let mut frames = self.frames.borrow_mut();
        if frames.len() < FEW + self.ours.get() || frames.len() < MOST && self.widen() {
            frames.push(frame);
        }
    }

    fn widen(&self) -> bool {
        let one_more = |taken| (taken < SHARED).then_some(taken + 1);
        let is_granted = self.taken.fetch_update(Relaxed, Relaxed, one_more).is_ok();
        self.ours.set(self.ours.get() + usize::from(is_granted));
        is_granted
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        self.taken.fetch_sub(self.ours.get(), Relaxed);
    }
}
