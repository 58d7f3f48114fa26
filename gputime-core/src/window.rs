//! A *window* is a stretch of time in which calls are timed that otherwise would not be.
//!
//! While it is **open**, a call that begins takes a hold on it. While it is **closing** no more do,
//! but their callees are still timed. It is **shut** when the holds have gone, or else after a time.
//! The collector makes those steps, and then has the engine leave.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use crate::base::{MILLISECOND, Nanos, lock};
use crate::model::cost::Mark;
use crate::model::sight::Sight;

/// How long a budget's window is, unless it costs so little that it can stay open.
pub(crate) const SLOT: Nanos = 100 * MILLISECOND;
/// How long a closing window waits for its calls.
pub(crate) const PATIENCE: Nanos = 1000 * MILLISECOND;

/// The serial of no window, so a call that has it counts as having outlasted its own.
pub(crate) const NEVER: u32 = u32::MAX;

pub(crate) struct Window {
    /// From 1.
    pub(crate) serial: u32,
    pub(crate) sight: &'static Sight,
    /// Its engine leaves with it, or timing ends with it, so a call that outlasts it is cut short.
    pub(crate) is_fleeting: bool,
    pub(crate) opened: Nanos,
    /// The calls that begin before this stand for those that were left out. None does, in a window
    /// that was not at a random time.
    pub(crate) drawn_until: Nanos,
    /// What work outside any call stands for until then.
    pub(crate) untimed_weight: u32,
}

/// What opens and closes windows. It is locked while an engine is started or stopped.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) stage: Stage,
    /// The last window to have opened.
    pub(crate) last: Option<Arc<Window>>,
    /// When the engine was last made ready for one, with what timing had cost before that.
    pub(crate) readied: Mark,
    /// Until when the program has asked for it, and how many demands have no end yet.
    pub(crate) demanded_until: Nanos,
    pub(crate) demands: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Stage {
    #[default]
    Shut,
    Open,
    /// It will be shut at this time, if not before.
    Closing(Nanos),
    /// It was shut at this time, and the engine has yet to leave.
    Leaving(Nanos),
}

#[derive(Default)]
pub(crate) struct Windows {
    pub(crate) plan: Mutex<Plan>,
    /// The window that is not shut.
    current: Mutex<Option<Arc<Window>>>,
    /// Its serial, or 0.
    serial: AtomicU32,
    is_open: AtomicBool,
    /// The program has asked for it, so timing is on whatever the settings say.
    pub(crate) is_demanded: AtomicBool,
}

impl Windows {
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    pub(crate) fn is_shut(&self) -> bool {
        self.serial.load(SeqCst) == 0
    }

    /// Whether the window with this serial has been shut. 0 is for none.
    pub(crate) fn has_shut(&self, serial: u32) -> bool {
        serial != 0 && serial != self.serial.load(SeqCst)
    }

    /// A hold on the window that is open.
    #[inline]
    pub(crate) fn hold(&self) -> Option<Arc<Window>> {
        self.is_open().then(|| lock(&self.current).clone().filter(|_| self.is_open()))?
    }

    /// One more hold on a window that may be closing.
    pub(crate) fn hold_again(&self, serial: u32) -> Option<Arc<Window>> {
        (serial != 0).then(|| lock(&self.current).clone().filter(|it| it.serial == serial))?
    }

    pub(crate) fn open(&self, window: &Arc<Window>) {
        let mut current = lock(&self.current);
        *current = Some(Arc::clone(window));
        self.serial.store(window.serial, SeqCst);
        self.is_open.store(true, SeqCst);
    }

    pub(crate) fn close(&self) {
        let _current = lock(&self.current);
        self.is_open.store(false, SeqCst);
    }

    /// Shuts the window if nothing holds it, or `anyway`. Returns whether it did.
    pub(crate) fn shut(&self, anyway: bool) -> bool {
        /// `current`, and the plan's `last`.
        const NOT_HOLDS: usize = 2;
        let is_free = |window: &mut Arc<Window>| anyway || Arc::strong_count(window) <= NOT_HOLDS;
        let is_shut = lock(&self.current).take_if(is_free).is_some();
        if is_shut {
            self.serial.store(0, SeqCst);
            self.is_demanded.store(false, SeqCst);
        }
        is_shut
    }
}
