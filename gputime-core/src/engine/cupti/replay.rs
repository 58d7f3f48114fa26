//! Makes one operation of a replay, from its own record or from those of its nodes.

use crate::base::{MICROSECOND, Nanos};
use crate::cuda::cupti::{Content, Replay};
use crate::model::reading::{Finished, Reading};

/// More than a launch, or a step from one branch to another, takes.
const LONGEST_STEP: Nanos = 50 * MICROSECOND;

/// Whether a loop may have run laps that have no record. A loop's body is on a stream of its own.
///
/// `nodes` are in the order of their starts, and the replay cannot have begun before `earliest`.
pub(super) fn may_hide_laps(replay: &Replay, nodes: &[Finished], earliest: Nanos) -> bool {
    let mut seen_until = earliest.max(replay.returned);
    let follows_gap = |node: &Finished| {
        let gap = node.reading.start - seen_until;
        seen_until = seen_until.max(node.reading.end);
        gap > LONGEST_STEP && is_aside(replay, &node.reading)
    };
    replay.content == Content::Unknown && nodes.iter().any(follows_gap)
}

/// The time from the first of `nodes` to the last. What no node explains is in doubt, because
/// tracing adds to the gaps between them.
pub(super) fn whole(replay: &Replay, nodes: &[Finished], earliest: Nanos) -> Option<Reading> {
    let first = nodes.first()?.reading;
    let hides_laps = may_hide_laps(replay, &nodes[..1], earliest);
    let start = if hides_laps { earliest } else { first.start };
    let (mut end, mut gaps) = (start, 0);
    for Finished { reading, .. } in nodes {
        gaps += (reading.start - end).max(0);
        end = end.max(reading.end);
    }
    // The launch hands a large graph over piece by piece, and CUPTI slows it: the device may starve.
    let during_launch = replay.returned.clamp(start, end) - start;
    Some(Reading { start, end, duration: end - start, doubt: gaps.max(during_launch), ..first })
}

/// How much of its launch call a replay's work is seen to have waited for, from `began` on.
pub(super) fn waited_for_launch(replay: &Replay, nodes: &[Finished], began: Nanos) -> Nanos {
    let (mut end, mut waited) = (began, 0);
    for Finished { reading, .. } in nodes {
        waited += (reading.start.min(replay.returned) - end).max(0);
        end = end.max(reading.end);
    }
    waited
}

fn is_aside(replay: &Replay, node: &Reading) -> bool {
    replay.stream.is_none_or(|stream| node.stream != u64::from(stream))
}
