//! A closure that a timed function gives to rayon.
//!
//! A thread that waits for the pool runs other jobs meanwhile, on top of its own calls. A job may be
//! one turn of a tight loop, so it only leaves a note, and gets a frame if work comes of it.

use std::cell::Cell;
use std::marker::PhantomData;

use super::frame::{Frame, State};
use super::local::Local;
use crate::model::site::Site;
use crate::queue::HeldSpan;

/// The innermost closure that this thread runs for the pool.
#[derive(Clone, Copy)]
enum Job {
    /// There is none, or it needs no frame.
    Settled,
    /// It is written at that site, and has had no work yet.
    Waiting(&'static Site),
    /// It runs in the frame with this id.
    Framed(u64),
}

thread_local! {
    // Apart from `Local`, and with no destructor, so that the compiler can leave out the note of a
    // closure that calls nothing.
    static JOB: Cell<Job> = const { Cell::new(Job::Settled) };
}

/// The closure runs until this is dropped.
pub struct JobGuard {
    outer: Job,
    not_send: PhantomData<*const ()>,
}

/// The statement at `site` is about to give its closures to the pool, for the innermost call.
pub fn offer_jobs(site: &'static Site) {
    Local::with(|local| {
        local.settle_job();
        local.stack.with_top(|frame| (!frame.has_offered(site)).then(|| frame.jobs.push(site)));
    });
}

/// One of those closures begins.
#[inline]
pub fn job(site: &'static Site) -> JobGuard {
    JobGuard { outer: JOB.replace(Job::Waiting(site)), not_send: PhantomData }
}

impl Drop for JobGuard {
    #[inline]
    fn drop(&mut self) {
        if let Job::Framed(frame) = JOB.replace(self.outer) {
            end(frame);
        }
    }
}

#[cold]
fn end(frame: u64) {
    Local::with(|local| local.end(frame));
}

/// Whether work would now go to a frame that is yet to be made.
pub(super) fn is_unsettled() -> bool {
    matches!(JOB.get(), Job::Waiting(_))
}

impl Frame {
    fn has_offered(&self, site: &Site) -> bool {
        self.jobs.iter().any(|offered| std::ptr::eq(*offered, site))
    }
}

impl Local {
    /// Gives the innermost job its frame, if it needs one. No other may be pushed before that.
    #[inline]
    pub(super) fn settle_job(&self) {
        if let Job::Waiting(site) = JOB.get() {
            self.frame_job(site);
        }
    }

    #[cold]
    fn frame_job(&self, site: &Site) {
        JOB.set(Job::Settled);
        let state = self.stack.with(|frames| {
            let (active, top) = (frames.len(), frames.last()?);
            // A pool's threads may each work for the function from their start.
            let visits_it = top.arguments.site.is_none()
                && top.path().is_some_and(|path| path.site.is_beside(site));
            match frames.iter_mut().enumerate().rfind(|(_, frame)| frame.has_offered(site)) {
                Some((depth, _)) if depth + 1 == active => None,
                Some((_, own)) => {
                    Some(own.host().map_or(State::Apart, |host| self.visit_to(host, active)))
                }
                None => (!visits_it).then_some(State::Apart),
            }
        });
        if let Some(state) = state {
            let frame = Frame::new(self.runtime, None, HeldSpan::default());
            JOB.set(Job::Framed(self.push_new(frame, state)));
        }
    }
}
