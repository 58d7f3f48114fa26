//! From the time between two events to the time that an operation took.
//!
//! On a busy stream the start event fires as the operation begins. On a starved one it fires at
//! once, and the pair also holds however long the host took to enqueue. The operation cannot have
//! begun much before that call returned, so we measure from the return instead.

use super::clock::Placed;
use super::stopwatch::{Enqueue, Shape};
use crate::base::{MICROSECOND, Nanos};

/// How late an event appears on the host clock, and the most error that the rule can bear.
const SLACK: Nanos = 4 * MICROSECOND;
/// A longer gap on the host is a stall, not the ordinary cost of a driver call.
const STALL: Nanos = 8 * MICROSECOND;
/// How much the latency of an event varies.
const JITTER: Nanos = 400;
/// No kernel takes less. Without it, an empty one could read as zero once the bias is off.
const FLOOR: Nanos = 500;

/// What an empty kernel reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Bias {
    pub(super) starved: Nanos,
    pub(super) busy: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Corrected {
    pub(super) duration: Nanos,
    pub(super) doubt: Nanos,
    pub(super) calibrated: bool,
}

pub(super) fn correct(
    raw: Nanos,
    end: Option<Placed>,
    shape: Shape,
    enqueue: &Enqueue,
    bias: Option<Bias>,
) -> Corrected {
    let bound =
        |doubt: Nanos| Corrected { duration: raw, doubt: doubt.min(raw), calibrated: false };
    let measured = |duration: Nanos, bias: Option<Nanos>| Corrected {
        duration: bias.map_or(duration, |bias| (duration - bias).max(FLOOR)),
        doubt: 0,
        calibrated: bias.is_some(),
    };
    if enqueue.shared || shape == Shape::Loose {
        return bound(raw);
    }
    let on_host = enqueue.closed - enqueue.began;
    let Some(end) = end else {
        return bound(if shape == Shape::Region { raw } else { on_host });
    };
    // If all was enqueued before the stream reached the start event, the host played no part.
    let start = end.time - raw;
    if start - end.error > enqueue.closed + SLACK {
        return measured(raw, bias.map(|bias| bias.busy));
    }
    if shape == Shape::Region {
        return bound(raw);
    }
    if end.error > SLACK {
        return bound(on_host);
    }

    let since_return = end.time - enqueue.returned;
    let stall = raw - since_return;
    let ended_with_enqueue = end.time - enqueue.closed <= end.latency + JITTER;
    if stall > STALL && ended_with_enqueue {
        // The work may have run during the call, as it does in a launch that blocks.
        return bound(raw);
    }
    if stall > STALL && enqueue.preempted {
        // The thread may have lost its core after it handed the work over.
        return bound(stall);
    }
    let mut corrected = match bias {
        _ if start > enqueue.returned + SLACK => measured(raw, bias.map(|bias| bias.busy)),
        Some(bias) => measured(since_return, Some(bias.starved)),
        None => measured(since_return.min(raw).max(FLOOR), None),
    };
    let late_end = enqueue.closed - enqueue.returned;
    if late_end > STALL && end.time - enqueue.closed <= end.latency + SLACK {
        corrected.doubt = late_end.min(corrected.duration);
    }
    corrected
}

#[cfg(test)]
mod tests {
    use super::*;

    const US: Nanos = MICROSECOND;
    const BIAS: Option<Bias> = Some(Bias { starved: 6 * US, busy: 4 * US });

    fn enqueue(returned: Nanos) -> Enqueue {
        Enqueue { returned: returned * US, closed: (returned + 1) * US, ..Enqueue::default() }
    }

    /// The duration and doubt, in microseconds, of events that fired at `start` and `end`.
    fn read(
        start: Nanos,
        end: Nanos,
        shape: Shape,
        enqueue: Enqueue,
        bias: Option<Bias>,
    ) -> (Nanos, Nanos) {
        let placed = Placed { time: end * US, error: 0, latency: 5 * US };
        let corrected = correct((end - start) * US, Some(placed), shape, &enqueue, bias);
        (corrected.duration / US, corrected.doubt / US)
    }

    #[test]
    fn a_kernel_reads_the_same_idle_busy_or_stalled() {
        assert_eq!(read(6, 21, Shape::Launch, enqueue(5), BIAS), (10, 0));
        assert_eq!(read(900, 914, Shape::Launch, enqueue(5), BIAS), (10, 0));
        assert_eq!(read(6, 221, Shape::Launch, enqueue(205), BIAS), (10, 0));
        assert_eq!(read(6, 221, Shape::Launch, enqueue(205), None), (16, 0));
    }

    #[test]
    fn a_kernel_that_ended_before_its_launch_returned_is_a_bound_and_not_nothing() {
        assert_eq!(read(6, 1011, Shape::Launch, enqueue(1005), BIAS), (1005, 1005));
    }

    #[test]
    fn a_preempted_launch_keeps_the_whole_pair_and_doubts_the_stall() {
        let preempted = Enqueue { preempted: true, ..enqueue(406) };
        assert_eq!(read(6, 1011, Shape::Launch, preempted, BIAS), (1005, 400));
    }

    #[test]
    fn an_end_event_that_was_recorded_late_is_doubted() {
        let late = Enqueue { closed: 505 * US, ..enqueue(5) };
        assert_eq!(read(6, 510, Shape::Launch, late, None), (504, 500));
    }

    #[test]
    fn a_region_is_a_bound_unless_its_stream_never_ran_dry() {
        assert_eq!(read(6, 500, Shape::Region, enqueue(100), None), (494, 494));
        assert_eq!(read(200, 500, Shape::Region, enqueue(100), None), (300, 0));
    }
}
