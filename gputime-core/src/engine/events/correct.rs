//! From the time between two events to the time that an operation took.
//!
//! On a busy stream the start event fires as the operation begins. On a starved one it fires at
//! once, and the pair also holds the enqueue. A slow enqueue may have been slow before it handed the
//! work over, or after, and nothing shows which. So each reading is a range, from the host's return
//! to the end event at one extreme to the whole pair at the other. It is measured if the range is
//! narrow, and otherwise the top of the range is given as a bound.

use super::clock::Placed;
use super::stopwatch::{Enqueue, Shape};
use crate::base::{MICROSECOND, Nanos};

/// How far the range may reach from a measured figure. With the jitter of events on top, that
/// keeps the figure within 5 µs or 2%.
const LEEWAY: Nanos = 3_500;
const LEEWAY_PER_MILLE: Nanos = 15;
/// With no bias taken off, a figure is at least this much too long.
const LEAST_BIAS: Nanos = 3 * MICROSECOND;
/// Recording an event takes less than this, when nothing intervenes.
const USUAL_RECORD: Nanos = 3 * MICROSECOND;
/// How much the latency of an event varies.
const JITTER: Nanos = 2 * MICROSECOND;
/// No kernel takes less. Without it, an empty one could read as zero once the bias is off.
const FLOOR: Nanos = 500;

/// What an empty kernel reads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Bias {
    /// Between its events, on a busy stream.
    pub(super) busy: Nanos,
    /// Between its events, on a starved stream.
    pub(super) starved: Nanos,
    /// From the return of its launch to its end event, on a starved stream.
    pub(super) since_return: Nanos,
    /// The least from the call of its launch to its end event.
    pub(super) since_call: Nanos,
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
    if enqueue.shared || matches!(shape, Shape::Loose | Shape::Region) {
        return Corrected { duration: raw, doubt: raw, calibrated: false };
    }
    let calibrated = bias.is_some();
    let bias = bias.unwrap_or_default();
    let on_host = enqueue.closed - enqueue.began;
    let most = raw - bias.busy;
    let (likely, least, most) = match end {
        None => (most, most - on_host, most),
        Some(end) => {
            let since_return = end.time - enqueue.returned - bias.since_return;
            let since_call = end.time + end.error - enqueue.called - bias.since_call;
            let least = (since_return - end.error).min(most) - late_end(enqueue, end);
            (since_return.min(most), least, most.min(since_call.max(since_return)))
        }
    };
    let least = least - delay;

    // If the whole stall came after the hand-over, the pair is an ordinary starved one.
    let if_stalled_after = (raw - bias.starved).min(most);
    let short_by = if_stalled_after - likely - if calibrated { 0 } else { LEAST_BIAS };
    let leeway = LEEWAY.max(likely * LEEWAY_PER_MILLE / 1000);
    if short_by <= leeway && likely - least <= leeway {
        Corrected { duration: likely.max(FLOOR), doubt: 0, calibrated }
    } else {
        let duration = most.max(FLOOR);
        Corrected { duration, doubt: (duration - least).min(duration), calibrated }
    }
}

/// How long the work may have been over before the end event was recorded.
fn late_end(enqueue: &Enqueue, end: Placed) -> Nanos {
    let was_waited_for = end.time - end.error - enqueue.closed > end.latency + JITTER;
    if was_waited_for { 0 } else { (enqueue.closed - enqueue.returned - USUAL_RECORD).max(0) }
}

#[cfg(test)]
mod tests;
