//! Decides whether a call is timed, by which engine, and how many calls it stands for.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::local::Local;
use crate::model::schema::Loss;
use crate::model::sight::Sight;
use crate::model::site::Site;
use crate::queue::{CallRecord, Owner};
use crate::runtime::Runtime;
use crate::sys;
use crate::window::{SLOT, Window};

/// The first four are as in [`Owner`].
pub(super) struct Draw {
    pub(super) weight: u32,
    pub(super) one_in: u32,
    pub(super) sight: &'static Sight,
    pub(super) window: u32,
    pub(super) hold: Option<Arc<Window>>,
}

/// Why an outermost call is not timed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Untimed {
    /// By a sample of one in so many.
    LeftOut(u32),
    /// Its function's last call was too long for the budget.
    Long,
    /// The window that had timing on is closing.
    Off,
}

impl Draw {
    fn of_window(window: Arc<Window>, weight: u32, one_in: u32) -> Self {
        let serial = if window.is_fleeting { window.serial } else { 0 };
        Self { weight, one_in, sight: window.sight, window: serial, hold: Some(window) }
    }
}

impl Runtime {
    /// For an outermost call.
    pub(super) fn draw(&self, site: &Site) -> Result<Draw, Untimed> {
        let (draws, one_in) = (&site.draws, self.sample.load(Relaxed));
        let (weight, one_in) = match (self.windows.hold(), self.budget()) {
            (Some(window), _) => return draw_in(window, site),
            _ if !self.is_switched_on() => return Err(Untimed::Off),
            (_, None) if one_in == 1 => (1, 1),
            (_, None) => (draws.one_in(one_in).ok_or(Untimed::LeftOut(one_in))?, one_in),
            _ if draws.is_long.load(Relaxed) => return Err(Untimed::Long),
            _ if self.engines.times_in_windows() => {
                draws.between_windows();
                return Err(Untimed::LeftOut(2));
            }
            _ => (draws.at_most_one_in(one_in).ok_or(Untimed::LeftOut(one_in.max(2)))?, 1),
        };
        Ok(Draw { weight, one_in, sight: self.engines.sight(), window: 0, hold: None })
    }

    /// Whether a call is timed no more, though it has not returned.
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
            call.tally.losses.add(Loss::Outlasted, 1);
        } else if self.engines.has_stopped(call.owner.sight) {
            call.tally.losses.add(Loss::EngineFailed, 1);
        }
    }
}

fn draw_in(window: Arc<Window>, site: &Site) -> Result<Draw, Untimed> {
    let (draws, now) = (&site.draws, sys::now());
    let weight = if now >= window.drawn_until {
        draws.beside_window(now, SLOT);
        1
    } else if draws.is_long.load(Relaxed) {
        return Err(Untimed::Long);
    } else {
        draws.in_window(window.serial, window.opened, SLOT)
    };
    Ok(Draw::of_window(window, weight, 1))
}

impl Local {
    /// A callee keeps to its caller's engine, unless a window has opened or shut meanwhile.
    pub(super) fn draw_below(&self, caller: &Owner) -> Draw {
        let &Owner { weight, one_in, mut sight, mut window, .. } = caller;
        let Runtime { engines, windows, .. } = self.runtime;
        // Between a budget's windows there is no engine to fall back on.
        if self.runtime.is_cut(caller) && !engines.times_in_windows() {
            (sight, window) = (engines.sight(), 0);
        }
        // A region would count the work of another engine again.
        let open = (window == 0).then(|| windows.hold()).flatten();
        match open.filter(|_| !self.engine.in_region()) {
            Some(open) => Draw::of_window(open, weight, one_in),
            None => Draw { weight, one_in, sight, window, hold: None },
        }
    }
}
