//! The time in which some operations ran.

use crate::base::intervals::IntervalSet;
use crate::layer::sample::Scales;
use crate::layer::tally::{By, Tally, Weight};

/// A union of operations' intervals, some of which may stand for several.
#[derive(Clone, Default)]
pub(in crate::layer) struct Busy {
    pub(super) set: IntervalSet,
    summed: Tally,
}

impl Busy {
    pub(in crate::layer) fn add(&mut self, start: u64, end: u64, weight: Weight) {
        self.set.insert(start, end);
        self.summed.add(weight, end.saturating_sub(start));
    }

    pub(in crate::layer) fn length(&self, scales: &Scales) -> Option<u64> {
        let summed = self.summed.scaled(scales, By::Gpu)?;
        Some(scaled_union(&self.set, self.summed.timed(), summed, scales))
    }
}

/// The calls that were not sampled are taken to overlap as much as those that were.
pub(super) fn scaled_union(set: &IntervalSet, timed: u64, all: u64, scales: &Scales) -> u64 {
    let scaled = u128::from(set.length()) * u128::from(all) / u128::from(timed.max(1));
    scaled.min(scales.wall_ns.into()) as u64
}
