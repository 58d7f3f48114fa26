//! Keeps the slices of one track apart: Perfetto drops one that overlaps another by even 1 ns.

use std::collections::VecDeque;

/// How many slices are remembered, for placing one that arrives out of order.
const MEMORY: usize = 4096;
/// Events are placed on the host's clock to about this, so neighbours can seem to overlap.
const CLOCK_ERROR_NS: u64 = 6_000;

#[derive(Default)]
pub(super) struct Lane {
    /// Starts and ends, sorted and disjoint.
    taken: VecDeque<(u64, u64)>,
    /// All time before this counts as taken.
    forgotten: u64,
}

impl Lane {
    /// Takes `start..end`, less any slight overlap, and returns what it took. `None` if it is not free.
    pub(super) fn take(&mut self, start: u64, end: u64) -> Option<(u64, u64)> {
        // An empty slice would nest in its neighbour.
        let end = end.max(start + 1);
        let middle = start.midpoint(end);
        let next = self.taken.partition_point(|(taken, _)| *taken <= middle);
        let free_from = next.checked_sub(1).map_or(self.forgotten, |last| self.taken[last].1);
        let free_until = self.taken.get(next).map_or(u64::MAX, |(taken, _)| *taken);
        let fitted = (start.max(free_from), end.min(free_until));
        let cut = (end - start) - fitted.1.saturating_sub(fitted.0);
        if cut > CLOCK_ERROR_NS.min((end - start) / 2) {
            return None;
        }
        self.taken.insert(next, fitted);
        if self.taken.len() > MEMORY {
            self.forgotten = self.taken.pop_front().map_or(0, |(_, end)| end);
        }
        Some(fitted)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn what_is_taken_never_overlaps(wanted in prop::collection::vec((0..3000u64, 0..100u64), 0..200)) {
            let mut lane = Lane::default();
            let mut taken: Vec<_> =
                wanted.iter().filter_map(|(start, length)| lane.take(*start, start + length)).collect();
            taken.sort_unstable();
            prop_assert!(taken.iter().all(|(start, end)| start < end));
            prop_assert!(taken.windows(2).all(|pair| pair[0].1 <= pair[1].0));
        }
    }

    #[test]
    fn order_does_not_matter_and_only_a_slight_overlap_is_cut() {
        let mut lane = Lane::default();
        assert_eq!(lane.take(200_000, 300_000), Some((200_000, 300_000)));
        assert_eq!(lane.take(100_000, 200_001), Some((100_000, 200_000)));
        assert_eq!(lane.take(299_000, 400_000), Some((300_000, 400_000)));
        assert_eq!(lane.take(390_000, 500_000), None);
    }

    #[test]
    fn forgotten_time_is_not_given_out_again() {
        let mut lane = Lane::default();
        (0..10_000).for_each(|n| assert!(lane.take(n * 10, n * 10 + 10).is_some()));
        assert_eq!((lane.taken.len(), lane.take(0, 10)), (MEMORY, None));
    }
}
