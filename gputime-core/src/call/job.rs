//! A closure that a timed function gives to a pool of threads, such as rayon's.
//!
//! A thread that waits for the pool runs other jobs meanwhile, on top of its own calls. A job may be
//! one turn of a tight loop, so it only leaves a note, and gets a frame if work comes of it.

use std::marker::PhantomData;

use super::frame::{Frame, State};
use super::local::{Job, Local};
use crate::model::site::Site;
use crate::queue::HeldSpan;

/// The closure runs until this is dropped.
pub struct JobGuard {
    /// `None` on a thread that has no calls.
    outer: Option<Job>,
    not_send: PhantomData<*const ()>,
}

/// `site` is in the closure.
#[inline]
pub fn job(site: &'static Site) -> JobGuard {
    let outer = Local::with(|local| local.job.replace(Job::Waiting(site, local.stack.depth())));
    JobGuard { outer, not_send: PhantomData }
}

impl Drop for JobGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(outer) = self.outer {
            Local::with(|local| {
                if let Job::Framed(frame) = local.job.replace(outer) {
                    local.end(frame);
                }
            });
        }
    }
}

impl Local {
    /// Makes sure that the innermost frame is the one that work belongs to, since some is coming.
    #[inline]
    pub(super) fn expect_work(&self) {
        if let Job::Waiting(site, depth) = self.job.get()
            && depth == self.stack.depth()
        {
            let frame = || Frame::new(self.runtime, None, HeldSpan::default());
            let framed = self.state_of_job(site).map(|state| self.push_new(frame(), state));
            self.job.set(framed.map_or(Job::None, Job::Framed));
        }
        let waits =
            |top: &mut Frame| matches!(top.state, State::Apart) && top.span_site().is_some();
        if self.stack.with_top(waits) == Some(true)
            && let Some(frame) = self.take(self.stack.depth() - 1)
        {
            self.begin(frame);
        }
    }

    /// `None` if the innermost call may be the job's own.
    #[cold]
    fn state_of_job(&self, site: &Site) -> Option<State> {
        self.stack.with(|frames| {
            // The callees of a call that the sample leaves out have no frames.
            frames.last()?.path()?;
            let active = frames.len();
            let is_own = |frame: &Frame| frame.path().is_some_and(|path| path.site.is_beside(site));
            let Some(own) = frames.iter().rposition(|frame| is_own(frame)) else {
                return Some(State::Apart);
            };
            let is_buried = frames[own + 1..].iter().any(|frame| frame.span_site().is_none());
            Some(self.visit_to(frames[own].host().filter(|_| is_buried)?, active))
        })
    }
}
