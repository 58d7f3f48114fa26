//! From the time between two events to the time that an operation took.
//!
//! On a busy stream the start event fires as the operation begins. On a starved one it fires at
//! once, and the pair also holds the enqueue. A slow enqueue may have been slow before it handed the
//! work over, or after, and nothing shows which. So each reading is a range: the work began when the
//! call returned, or as soon after it was made as usual. A figure that is close to both ends is
//! measured. Where there is none, the most that the work can have taken is given as a bound.

use super::clock::{Placed, USUAL_WINDOW};
use super::pair::{Enqueue, Shape};
use crate::base::{MICROSECOND, Nanos};
use crate::engine::calibration::FLOOR;

/// A measured figure is within this, or 2%.
const TOLERANCE: Nanos = 5 * MICROSECOND;
/// With no bias taken off, a figure is at least this much too long.
const LEAST_BIAS: Nanos = 3 * MICROSECOND;
/// A cold host is slow throughout the enqueue, and about one part in six follows the hand-over.
const PARTS: Nanos = 6;
/// Recording an event takes less than this, when nothing intervenes.
const USUAL_RECORD: Nanos = 3 * MICROSECOND;

/// What an empty kernel reads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Bias {
    /// Between its events, on a busy stream.
    pub(super) busy: Nanos,
    /// From the return of its launch to its end event, on a starved stream.
    pub(super) since_return: Nanos,
    /// From the call of its launch to its end event, on a starved stream.
    pub(super) since_call: Nanos,
    /// The least of those times.
    pub(super) least_since_call: Nanos,
}

/// A device's, for each way to record a launch's events.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) struct Biases {
    pub(super) pooled: Bias,
    pub(super) tracked: Bias,
}

impl Biases {
    pub(super) fn of(self, shape: Shape) -> Option<Bias> {
        match shape {
            Shape::Launch => Some(self.pooled),
            Shape::Tracked => Some(self.tracked),
            _ => None,
        }
    }
}

/// What the device tells of a pair.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fired {
    pub(super) raw: Nanos,
    pub(super) end: Option<Placed>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Corrected {
    pub(super) duration: Nanos,
    pub(super) doubt: Nanos,
    pub(super) calibrated: bool,
    /// The enqueue was slow enough to matter.
    pub(super) stalled: bool,
}

/// `delay` is the most that other work on the device can have added to the pair.
pub(super) fn correct(
    Fired { raw, end }: Fired,
    shape: Shape,
    enqueue: &Enqueue,
    bias: Option<Bias>,
    delay: Nanos,
) -> Corrected {
    // A stream that never ran dry may still have waited for another.
    if enqueue.shared || matches!(shape, Shape::Loose | Shape::Staged | Shape::Region) {
        return Corrected { duration: raw, doubt: raw, calibrated: false, stalled: false };
    }
    let calibrated = bias.is_some();
    let bias = bias.unwrap_or_default();
    let pair = raw - bias.busy;
    // What the work took if the whole of a stall came before the hand-over, and if it came after.
    let (before, after, least, most) = match end {
        None => (pair, pair, pair - (enqueue.closed - enqueue.began), pair),
        Some(end) => {
            let before = (end.time - enqueue.returned - bias.since_return).min(pair);
            let since_call = end.time - enqueue.called;
            let most = (since_call + end.error - bias.least_since_call).clamp(before, pair);
            let after = since_call - bias.since_call;
            let after = after.min(most) - if calibrated { 0 } else { LEAST_BIAS };
            let least = (end.time - end.error - enqueue.returned - bias.since_return).min(pair);
            (before, after.max(before), least - late_end(enqueue, end), most)
        }
    };
    let (least, stalled) = (least - delay, after - before > TOLERANCE);
    let figure = before + (after - before) / PARTS;
    // The rest of the tolerance is for the jitter of events, which mostly lengthens a reading.
    let tolerance = TOLERANCE.max(before / 50);
    if after - figure <= tolerance * 9 / 10 && figure - least <= tolerance * 7 / 10 {
        Corrected { duration: figure.max(FLOOR), doubt: 0, calibrated, stalled }
    } else {
        let duration = most.max(FLOOR);
        Corrected { duration, doubt: (duration - least).min(duration), calibrated, stalled }
    }
}

/// How long the work may have been over before the end event was recorded.
fn late_end(enqueue: &Enqueue, end: Placed) -> Nanos {
    let was_waited_for = end.time - end.error - enqueue.closed > USUAL_WINDOW;
    if was_waited_for { 0 } else { (enqueue.closed - enqueue.returned - USUAL_RECORD).max(0) }
}

#[cfg(test)]
mod tests;
