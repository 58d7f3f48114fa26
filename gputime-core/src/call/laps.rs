//! Tells the meter what beginning and ending calls takes.

use super::local::Local;
use crate::model::cost::{Lap, Part};

/// The attribute is about to make its span. The lap ends once the call has begun.
#[inline]
pub(crate) fn begin_lap() {
    if let Some(lap) = Lap::begin() {
        Local::with(|local| local.lap.set(Some(lap)));
    }
}

/// Runs a step that begins or ends a call. It is told whether it is being timed.
#[inline]
pub(crate) fn lap<T>(step: impl FnOnce(bool) -> T) -> T {
    let lap = Lap::begin().and_then(|lap| {
        Local::with(|local| {
            local.lap.set(Some(lap));
            local.is_in_timed_call()
        })
    });
    let result = step(lap.is_some());
    if let Some(was_timed) = lap {
        Local::with(|local| local.end_lap(was_timed));
    }
    result
}

impl Local {
    /// `is_timed` says that it was for a timed call, even if the thread is in none now.
    #[inline]
    pub(super) fn end_lap(&self, is_timed: bool) {
        if let Some(lap) = self.lap.take() {
            let (took, is_timed) = (lap.end(), is_timed || self.is_in_timed_call());
            self.runtime
                .engines
                .meter
                .add(if is_timed { Part::Calls } else { Part::LeftOut }, took);
        }
    }

    fn is_in_timed_call(&self) -> bool {
        self.stack.with_call(|_| ()).is_some()
    }
}
