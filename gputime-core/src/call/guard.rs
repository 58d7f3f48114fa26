//! A synchronous call.

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU64;

use super::Entry;
use super::frame::Frame;
use super::laps::lap;
use super::local::Local;

/// Times until it is dropped. Made by `region!`.
///
/// It belongs to its thread. In a function without the attribute, do not hold it across `.await`.
#[must_use = "timing ends when the guard is dropped: bind it with `let _region = ..`"]
pub struct CallGuard {
    frame: Option<NonZeroU64>,
    not_send: PhantomData<*const ()>,
}

/// Begins a call, unless no subscriber wants it.
#[inline]
pub fn enter(entry: Option<Entry>) -> CallGuard {
    CallGuard { frame: entry.and_then(begin), not_send: PhantomData }
}

pub(super) fn begin(entry: Entry) -> Option<NonZeroU64> {
    Local::with(|local| {
        let frame = local.begin_attributed(entry.0);
        local.end_lap(false);
        frame
    })?
}

pub(super) fn end(frame: NonZeroU64) {
    lap(|_| Local::with(|local| local.end(frame.get())));
}

impl CallGuard {
    /// Runs `work`, and then ends the call.
    #[doc(hidden)]
    pub fn within<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    /// Takes the call off this thread without ending it.
    pub(super) fn suspend(mut self) -> Option<Box<Frame>> {
        let frame = self.frame.take()?;
        Local::with(|local| local.remove(frame.get()))?
    }
}

impl Drop for CallGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(frame) = self.frame {
            end(frame);
        }
    }
}

impl fmt::Debug for CallGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallGuard").field("id", &self.frame).finish()
    }
}
