//! The length of a union of intervals, in bounded memory.

use smallvec::SmallVec;

/// The most segments a set holds. The newer half are always exact.
const CAPACITY: usize = 512;

/// A stretch of time, of which `covered` belongs to the set.
#[derive(Clone, Copy, Debug)]
struct Segment {
    start: u64,
    end: u64,
    covered: u64,
}

impl Segment {
    fn is_solid(self) -> bool {
        self.covered == self.end - self.start
    }

    /// How much of `start..end` is covered, taking the cover as evenly spread.
    fn covered_within(self, start: u64, end: u64) -> u64 {
        let shared = self.end.min(end).saturating_sub(self.start.max(start));
        scale(self.covered, shared, self.end - self.start)
    }
}

fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    if value == denominator {
        return numerator;
    }
    (u128::from(value) * u128::from(numerator) / u128::from(denominator.max(1))) as u64
}

/// A union of intervals.
///
/// When it is full, old neighbours are joined into segments that remember how much of them was
/// covered. The length stays exact unless a later interval begins or ends inside such a segment;
/// the overlap with that one segment is then prorated.
#[derive(Clone, Debug, Default)]
pub(crate) struct IntervalSet {
    /// Sorted, and disjoint.
    segments: SmallVec<[Segment; 1]>,
}

impl IntervalSet {
    pub(crate) fn insert(&mut self, start: u64, end: u64) {
        if start < end {
            let covered = end - start;
            self.add(Segment { start, end, covered });
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        other.segments.iter().for_each(|segment| self.add(*segment));
    }

    pub(crate) fn length(&self) -> u64 {
        self.segments.iter().map(|segment| segment.covered).sum()
    }

    /// How much of `start..end` it leaves uncovered.
    pub(crate) fn missing_from(&self, start: u64, end: u64) -> u64 {
        let covered = self.segments.iter().map(|segment| segment.covered_within(start, end));
        end.saturating_sub(start).saturating_sub(covered.sum())
    }

    /// When the last interval ends.
    pub(crate) fn end(&self) -> Option<u64> {
        self.segments.last().map(|segment| segment.end)
    }

    fn add(&mut self, new: Segment) {
        match self.segments.last_mut() {
            Some(last) if new.start < last.end => {
                if last.start <= new.start && last.is_solid() && new.is_solid() {
                    last.end = last.end.max(new.end);
                    last.covered = last.end - last.start;
                    return;
                }
                self.add_overlapping(new);
            }
            _ => self.segments.push(new),
        }
        if self.segments.len() > CAPACITY {
            self.coarsen();
        }
    }

    #[inline(never)]
    fn add_overlapping(&mut self, new: Segment) {
        let first = self.segments.partition_point(|old| old.end <= new.start);
        let last = self.segments.partition_point(|old| old.start < new.end);
        let mut joined = new;
        for old in &self.segments[first..last] {
            let inside = old.covered_within(new.start, new.end);
            let shared = scale(new.covered, inside, new.end - new.start);
            joined.covered += old.covered - shared;
            joined.start = joined.start.min(old.start);
            joined.end = joined.end.max(old.end);
        }
        joined.covered = joined.covered.min(joined.end - joined.start);
        if first == last {
            self.segments.insert(first, joined);
        } else {
            self.segments[first] = joined;
            self.segments.drain(first + 1..last);
        }
    }

    /// Joins the older half in pairs, so resolution falls with age.
    #[cold]
    fn coarsen(&mut self) {
        for pair in 0..CAPACITY / 4 {
            let (older, newer) = (self.segments[2 * pair], self.segments[2 * pair + 1]);
            self.segments[pair] = Segment {
                start: older.start,
                end: newer.end,
                covered: older.covered + newer.covered,
            };
        }
        self.segments.drain(CAPACITY / 4..CAPACITY / 2);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn set_of(intervals: &[(u64, u64)]) -> IntervalSet {
        let mut set = IntervalSet::default();
        for (start, length) in intervals {
            set.insert(*start, start + length);
        }
        set
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn the_length_is_the_number_of_covered_points(
            left in prop::collection::vec((0..2000u64, 0..60u64), 0..100),
            right in prop::collection::vec((0..2000u64, 0..60u64), 0..100),
        ) {
            let points: std::collections::BTreeSet<_> =
                left.iter().chain(&right).flat_map(|(start, length)| *start..start + length).collect();
            let mut set = set_of(&left);
            set.extend(&set_of(&right));
            prop_assert_eq!(set.length(), points.len() as u64);
            prop_assert_eq!(set.missing_from(500, 900), 400 - points.range(500..900).count() as u64);
        }
    }

    #[test]
    fn a_long_run_stays_small_and_exact() {
        let mut set = IntervalSet::default();
        for step in 0..100_000 {
            set.insert(step * 10, step * 10 + 3);
            set.insert(step * 10 + 2, step * 10 + 4);
        }
        assert!(set.segments.len() <= CAPACITY);
        assert_eq!(set.length(), 400_000);
        set.insert(0, 1_000_000);
        assert_eq!(set.length(), 1_000_000);
    }
}
