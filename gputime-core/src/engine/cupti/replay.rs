//! Makes one operation of a replay, from its own record or from those of its nodes.

use crate::base::{MICROSECOND, Nanos};
use crate::cuda::cupti::{Content, Replay};
use crate::model::reading::{Finished, Reading};
use crate::model::schema::OpKind;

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
    let (gaps, end) = gaps(nodes, start);
    // The launch hands a large graph over piece by piece, and CUPTI slows it: the device may starve.
    let doubt = gaps.max(during_launch(replay, start, end));
    Some(Reading { start, end, duration: end - start, doubt, ..first })
}

/// How much tracing has put a replay's end off, of the time that it added to the launch call which
/// `began` then. The rest may have run beside the work.
///
/// That is the wait for the first node, and the gaps between nodes. One record for the whole graph
/// hides those. They are from none to all of the time for which the call went on, and count as half.
pub(super) fn delay(replay: &Replay, nodes: &[Finished], began: Nanos) -> Nanos {
    let Some(Finished { reading: first, kind, .. }) = nodes.first() else {
        return 0;
    };
    let hidden = match kind {
        OpKind::Graph => during_launch(replay, first.start, first.end) / 2,
        _ => 0,
    };
    let waited = (first.start.min(replay.returned) - began).max(0);
    (waited + hidden + gaps(nodes, first.start).0).min(replay.cost)
}

/// How much of that stretch came before the launch call returned.
fn during_launch(replay: &Replay, start: Nanos, end: Nanos) -> Nanos {
    replay.returned.clamp(start, end) - start
}

/// The time from `start` on in which none of `nodes` ran, and when the last ended.
fn gaps(nodes: &[Finished], start: Nanos) -> (Nanos, Nanos) {
    nodes.iter().fold((0, start), |(gaps, end), Finished { reading, .. }| {
        (gaps + (reading.start - end).max(0), end.max(reading.end))
    })
}

fn is_aside(replay: &Replay, node: &Reading) -> bool {
    replay.stream.is_none_or(|stream| node.stream != u64::from(stream))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::sight::Sight;

    /// For a call from 0 to 1,000, of which tracing took 900.
    fn delay_of(kind: OpKind, times: &[(Nanos, Nanos)]) -> Nanos {
        let replay =
            Replay { returned: 1000, cost: 900, content: Content::Plain, device: 0, stream: None };
        let node = |&(start, end)| Finished {
            blocks: 0,
            is_pageable: false,
            blocking: Default::default(),
            sight: Sight::OF_RECORDS,
            name: "",
            kind,
            bytes: None,
            launch: None,
            node: 0,
            reading: Reading { start, end, ..Reading::default() },
        };
        delay(&replay, &times.iter().map(node).collect::<Vec<_>>(), 0)
    }

    #[test]
    fn gaps_count_after_the_call_too_and_never_for_more_than_it_cost() {
        assert_eq!(delay_of(OpKind::Kernel, &[(10, 500), (600, 2000), (2200, 3000)]), 310);
        assert_eq!(delay_of(OpKind::Kernel, &[(10, 500), (5000, 6000)]), 900);
    }

    #[test]
    fn half_counts_of_the_time_for_which_a_whole_graph_ran_beside_its_call() {
        assert_eq!(delay_of(OpKind::Graph, &[(200, 3000)]), 600);
        assert_eq!(delay_of(OpKind::Graph, &[(20, 100)]), 60);
    }
}
