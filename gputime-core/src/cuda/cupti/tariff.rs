//! What CUPTI adds to each driver call on this machine, and so what it has cost the program.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::calls::Effect;
use crate::base::Nanos;
use crate::model::cost::{Meter, Part};

/// A launch that takes this many times as long as in the trial has waited.
const SLOWEST: f64 = 3.0;

/// From `trial`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tariff {
    /// For any driver call at all.
    pub(super) call: Nanos,
    /// The rest are on top of that.
    pub(super) callbacks: Nanos,
    /// For a launch, once records have ever been on.
    pub(super) idle: Nanos,
    /// And while they are.
    pub(super) record: Nanos,
    /// What a launch takes by itself.
    pub(super) launch: Nanos,
}

/// Counts driver calls, those with no callback too: each takes the next correlation id.
pub(super) struct CallCount(AtomicI64);

impl Default for CallCount {
    fn default() -> Self {
        Self(AtomicI64::new(-1))
    }
}

impl CallCount {
    /// Ids begin anew with each attach.
    pub(super) fn reset(&self) {
        self.0.store(-1, Relaxed);
    }

    /// How many calls there have been since the last that was shown. Ids wrap, and threads may show
    /// them out of order, so it can be negative.
    pub(super) fn since_last(&self, correlation: u32) -> Nanos {
        let last = u32::try_from(self.0.swap(correlation.into(), Relaxed));
        last.map_or(0, |last| correlation.wrapping_sub(last).cast_signed().into())
    }
}

impl Tariff {
    /// For `weight` calls like this one, among `calls` of any sort.
    ///
    /// The host may be slower now than it was in the trial, or the program's launches colder. How
    /// long this one `took` shows that, unless it has waited for something.
    pub(super) fn charge(
        &self,
        meter: &Meter,
        effect: Effect,
        is_recorded: bool,
        [took, weight, calls]: [Nanos; 3],
    ) {
        let record = if is_recorded { self.record } else { 0 };
        let pace = took as f64 / (self.launch + self.call + self.idle + record).max(1) as f64;
        let pace = if effect == Effect::Launch && pace < SLOWEST { pace } else { 1.0 };
        let work = if matches!(effect, Effect::Launch | Effect::Transfer) { weight } else { 0 };
        let attached = calls * self.call + weight * self.callbacks + work * self.idle;
        meter.add(Part::Attached, (attached as f64 * pace) as Nanos);
        meter.add(Part::Work, ((work * record) as f64 * pace) as Nanos);
    }

    /// The driver hands a graph over in about the time of one launch. The rest is CUPTI's, and is returned.
    pub(super) fn charge_replay(&self, meter: &Meter, took: Nanos, unrecorded: Nanos) -> Nanos {
        let [all, attached] = [took, unrecorded].map(|time| (time - self.launch).max(0));
        meter.add(Part::Attached, attached);
        meter.add(Part::Work, all - attached);
        meter.add(Part::Beside, all);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_counted_across_a_wrap_and_out_of_order() {
        let count = CallCount::default();
        assert_eq!([u32::MAX - 4, 5, 3, 9].map(|id| count.since_last(id)), [0, 10, -2, 6]);
        count.reset();
        assert_eq!([1, 8].map(|id| count.since_last(id)), [0, 7]);
    }
}
