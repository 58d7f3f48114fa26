//! Decides whether a call is timed, by which engine, and how many calls it stands for.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tracing::Metadata;

use super::frame::{Frame, State};
use super::local::Local;
use crate::base::text::printable;
use crate::base::warn_once;
use crate::model::schema::Loss;
use crate::model::sight::Sight;
use crate::model::site::Site;
use crate::queue::{CallRecord, Owner, Skipped};
use crate::runtime::Runtime;
use crate::sys;
use crate::window::{PATIENCE, SLOT, Window};

pub(super) struct Draw {
    pub(super) weight: u32,
    pub(super) sight: &'static Sight,
    /// As in [`Owner`].
    pub(super) window: u32,
    pub(super) hold: Option<Arc<Window>>,
}

impl Draw {
    fn of_window(window: Arc<Window>, weight: u32) -> Self {
        let serial = if window.is_fleeting { window.serial } else { 0 };
        Self { weight, sight: window.sight, window: serial, hold: Some(window) }
    }
}

impl Runtime {
    /// For an outermost call. An error is what becomes of one that is not timed.
    #[allow(clippy::result_large_err, reason = "a box would allocate on every call")]
    pub(super) fn draw(
        &self,
        site: &'static Site,
        span: &'static Metadata<'static>,
    ) -> Result<Draw, State> {
        let (draws, one_in) = (&site.draws, self.sample.load(Relaxed));
        let weight = match self.windows.hold() {
            Some(window) => return draw_in(window, site),
            // The window that had timing on is closing.
            None if !self.is_switched_on() => return Err(State::Passed(sys::now())),
            None if self.budget().is_none() => {
                if one_in == 1 {
                    Some(1)
                } else {
                    draws.one_in(one_in)
                }
            }
            None if !self.engines.times_in_windows() => draws.at_most_one_in(one_in),
            None if draws.is_long.load(Relaxed) => return Err(State::Passed(sys::now())),
            None => {
                draws.between_windows();
                None
            }
        };
        let skip = || State::Skipped(Some(Skipped::begin(site, span, one_in.max(2), sys::now())));
        Ok(Draw {
            weight: weight.ok_or_else(skip)?,
            sight: self.engines.sight(),
            window: 0,
            hold: None,
        })
    }

    /// Whether a call has outlasted the window whose engine timed it.
    pub(super) fn is_cut(&self, call: &Owner) -> bool {
        self.windows.has_shut(call.window)
    }

    /// What work outside any call stands for, if an engine is to see such work now.
    pub(super) fn untimed_weight(&self) -> Option<u32> {
        if self.engines.sees_all_always() && self.is_switched_on() {
            return Some(1);
        }
        let window = self.windows.hold().filter(|it| it.sight.sees_all && self.is_enabled())?;
        Some(if sys::now() < window.drawn_until { window.untimed_weight } else { 1 })
    }

    /// Counts what a call that is ending may have done unseen.
    pub(super) fn note_gaps(&self, call: &mut CallRecord) {
        if self.is_cut(&call.owner) {
            call.tally.losses.add(Loss::WindowEdge, 1);
        } else if self.engines.has_stopped(call.owner.sight) {
            call.tally.losses.add(Loss::EngineFailed, 1);
        }
    }
}

#[allow(clippy::result_large_err, reason = "a box would allocate on every call")]
fn draw_in(window: Arc<Window>, site: &Site) -> Result<Draw, State> {
    let (draws, now) = (&site.draws, sys::now());
    let weight = if now >= window.drawn_until {
        draws.beside_window(now, SLOT);
        1
    } else if draws.is_long.load(Relaxed) {
        return Err(State::Passed(now));
    } else {
        draws.in_window(window.serial, window.opened, SLOT)
    };
    Ok(Draw::of_window(window, weight))
}

impl Local {
    /// A callee keeps to its caller's engine, unless a window has opened or shut meanwhile.
    pub(super) fn draw_below(&self, caller: &Owner) -> Draw {
        let &Owner { weight, mut sight, mut window, .. } = caller;
        if self.runtime.is_cut(caller) {
            (sight, window) = (self.runtime.engines.sight(), 0);
        }
        // A region would count the work of another engine again.
        let open = (window == 0).then(|| self.runtime.windows.hold()).flatten();
        match open.filter(|_| !self.engine.in_region()) {
            Some(open) => Draw::of_window(open, weight),
            None => Draw { weight, sight, window, hold: None },
        }
    }

    /// Whether a budget is to draw from the callees of this frame, whose call is too long to be
    /// drawn itself. A function that never returns would otherwise hide all that it does.
    pub(super) fn passes_over(&self, frame: &mut Frame) -> bool {
        let Runtime { engines, windows, .. } = self.runtime;
        let site = match &frame.state {
            State::Timed(call)
                if self.runtime.is_cut(&call.owner) && engines.times_in_windows() =>
            {
                frame.arguments.site.filter(|_| call.parent.is_none())
            }
            State::Skipped(Some(call))
                if windows.is_open()
                    && engines.times_in_windows()
                    && sys::now() - call.start > PATIENCE =>
            {
                let so_far = call.returned(sys::now());
                frame
                    .span
                    .with_subscriber(|(_, dispatch)| self.lane.send_skipped(&so_far, dispatch));
                frame.state = State::Passed(so_far.start);
                Some(so_far.site)
            }
            _ => return false,
        };
        site.inspect(|site| set_long(site, true));
        true
    }
}

pub(super) fn set_long(site: &Site, is_long: bool) {
    if site.draws.is_long.swap(is_long, Relaxed) != is_long && is_long {
        warn_once!(
            "`{}` outlasts the budget's windows. While its calls do, they are not timed: its callees \
             count as outermost calls, and its own work as untimed",
            printable(site.name)
        );
    }
}
