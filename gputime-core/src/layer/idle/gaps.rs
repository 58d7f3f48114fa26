//! Idle time that no call has claimed yet, in bounded memory.

/// The most pieces that are kept. The newer half are always exact.
const CAPACITY: usize = 2048;

/// A stretch of time, of which `idle` is unclaimed.
#[derive(Clone, Copy)]
struct Piece {
    start: u64,
    end: u64,
    idle: u64,
}

impl Piece {
    /// The part within `start..end`, taking the idle time as evenly spread.
    fn within(self, start: u64, end: u64) -> Option<Self> {
        let (start, end) = (self.start.max(start), self.end.min(end));
        let share = u128::from(self.idle) * u128::from(end.checked_sub(start)?);
        let idle = (share / u128::from(self.end - self.start)) as u64;
        (idle > 0).then_some(Self { start, end, idle })
    }
}

/// Gaps in order of time.
///
/// When it is full, small old neighbours are joined. A claim stays exact unless it begins or ends
/// inside a joined piece, and large gaps are the last to be joined.
#[derive(Clone, Default)]
pub(super) struct Gaps(Vec<Piece>);

impl Gaps {
    /// Adds a gap that is later than all the others.
    pub(super) fn push(&mut self, start: u64, end: u64) {
        if start < end {
            self.0.push(Piece { start, end, idle: end - start });
            self.coarsen();
        }
    }

    /// Takes out the idle time within `start..end`, and returns how much that was.
    pub(super) fn claim(&mut self, start: u64, end: u64) -> u64 {
        let first = self.0.partition_point(|piece| piece.end <= start);
        let last = self.0.partition_point(|piece| piece.start < end);
        if start >= end || first >= last {
            return 0;
        }
        let rest = [self.0[first].within(0, start), self.0[last - 1].within(end, u64::MAX)];
        let kept: u64 = rest.iter().flatten().map(|piece| piece.idle).sum();
        let touched: u64 =
            self.0.splice(first..last, rest.into_iter().flatten()).map(|piece| piece.idle).sum();
        self.coarsen();
        touched - kept
    }

    /// When the last gap ends.
    pub(super) fn end(&self) -> u64 {
        self.0.last().map_or(0, |piece| piece.end)
    }

    fn coarsen(&mut self) {
        if self.0.len() <= CAPACITY {
            return;
        }
        let older: Vec<_> = self.0.drain(..CAPACITY / 2).collect();
        let size = |pair: &[Piece]| pair[0].idle + pair[1].idle;
        let mut sizes: Vec<_> = older.chunks_exact(2).map(size).collect();
        let median = *sizes.select_nth_unstable(CAPACITY / 8).1;
        let joined = older.chunks_exact(2).flat_map(|pair| match size(pair) {
            idle if idle <= median => [Some(Piece { end: pair[1].end, idle, ..pair[0] }), None],
            _ => [Some(pair[0]), Some(pair[1])],
        });
        self.0.splice(..0, joined.flatten());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn each_idle_moment_is_claimed_once(
            steps in prop::collection::vec((0..20u64, 0..20u64), 0..50),
            claims in prop::collection::vec((0..1000u64, 0..200u64), 0..50),
        ) {
            let (mut gaps, mut points, mut now) = (Gaps::default(), Vec::new(), 0);
            for (busy, idle) in steps {
                gaps.push(now + busy, now + busy + idle);
                points.extend(now + busy..now + busy + idle);
                now += busy + idle;
            }
            for (start, length) in claims {
                let before = points.len();
                points.retain(|point| !(start..start + length).contains(point));
                prop_assert_eq!(gaps.claim(start, start + length), (before - points.len()) as u64);
            }
        }
    }

    #[test]
    fn a_long_run_stays_small_and_loses_nothing() {
        let mut gaps = Gaps::default();
        (0..200_000).for_each(|step| gaps.push(step * 10, step * 10 + 3));
        assert!(gaps.0.len() <= CAPACITY);
        let first_half = gaps.claim(0, 1_000_000);
        assert!(first_half.abs_diff(300_000) < 10, "{first_half}");
        assert_eq!(first_half + gaps.claim(0, u64::MAX), 600_000);
    }
}
