//! Calls that are too long for a budget to draw.
//!
//! One that never returns would spend the whole budget if it were timed, and hide all that it does if
//! it were left out. So it is *given up*: it counts as lost, and its later callees as outermost calls.
//! So do the function's next calls, until one is short again.

use std::sync::atomic::Ordering::Relaxed;

use super::frame::{Frame, State};
use super::local::Local;
use crate::base::Nanos;
use crate::base::text::printable;
use crate::base::warn_once;
use crate::model::site::Site;
use crate::queue::Host;
use crate::runtime::Runtime;
use crate::sys;
use crate::window::{NEVER, PATIENCE};

/// Without windows, a thread reads the clock for one in so many of its callees.
const STRIDE: u32 = 16;

fn is_long(since: Nanos) -> bool {
    sys::now().saturating_sub(since) > PATIENCE
}

fn set_long(site: &Site, is_long: bool) {
    if site.draws.is_long.load(Relaxed) != is_long {
        site.draws.is_long.store(is_long, Relaxed);
    }
    if is_long {
        warn_once!(
            "`{}` takes too long for the budget to time it whole. While its calls do, they count as \
             lost, and their callees as outermost calls",
            printable(site.name)
        );
    }
}

impl Runtime {
    pub(super) fn is_given_up(&self, frame: &Frame) -> bool {
        match &frame.state {
            State::Timed(call) => self.is_cut(&call.owner) && self.budget().is_some(),
            state => matches!(state, State::Passed(_)),
        }
    }

    /// Whether a call that is under way takes no more work.
    pub(super) fn has_left(&self, host: &Host<'_>) -> bool {
        match host {
            Host::Timed(owner, _) => self.is_cut(owner),
            Host::Skipped(since) => self.engines.times_in_windows() && is_long(*since),
            Host::Dropped(_) => false,
        }
    }

    /// Learns from a call that is ending what to expect of its function's next.
    #[inline]
    pub(super) fn note_length(&self, frame: &Frame) {
        match (frame.arguments.site.filter(|_| self.budget().is_some()), &frame.state) {
            (Some(site), State::Timed(call)) if call.parent.is_none() => {
                set_long(site, self.is_cut(&call.owner))
            }
            (Some(site), State::Passed(since)) if !is_long(*since) => set_long(site, false),
            _ => {}
        }
    }
}

impl Local {
    /// A timed call is given up when its window is shut. This sees to the others.
    #[inline]
    pub(super) fn give_up_if_long(&self, frame: &mut Frame) {
        let runtime = self.runtime;
        if runtime.budget().is_none() {
            return;
        }
        let in_windows = runtime.engines.times_in_windows();
        let is_due =
            || self.callees.replace(self.callees.get().wrapping_add(1)).is_multiple_of(STRIDE);
        let is_due = || if in_windows { runtime.windows.is_open() } else { is_due() };
        match &mut frame.state {
            // It is no harm while timing everything fits in the budget.
            State::Timed(call)
                if !in_windows
                    && runtime.sample.load(Relaxed) > 1
                    && is_due()
                    && is_long(call.start) =>
            {
                call.owner.window = NEVER;
            }
            &mut State::Skipped(since, call) if is_due() && is_long(since) => {
                frame.state = State::Passed(since);
                if let Some(call) = call {
                    set_long(call.site, true);
                    self.count_as_long(frame);
                }
            }
            _ => {}
        }
    }

    /// For an outermost call that will have no event.
    pub(super) fn count_as_long(&self, frame: &Frame) -> Option<()> {
        let (site, span) = (frame.arguments.site?, frame.span.metadata()?);
        let (path, _) = self.runtime.paths.step(&self.steps, None, site, span);
        frame.span.with_subscriber(|(_, dispatch)| {
            self.lane.send_dropped(Some(path), false, true, dispatch)
        })
    }
}
