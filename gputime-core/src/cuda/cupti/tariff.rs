//! What CUPTI adds to each driver call on this machine, and so what it has cost the program.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::calls::Effect;
use crate::base::Nanos;
use crate::model::cost::{Meter, Part};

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
    pub(super) fn charge(
        &self,
        meter: &Meter,
        effect: Effect,
        is_recorded: bool,
        [weight, calls]: [Nanos; 2],
    ) {
        let work = if matches!(effect, Effect::Launch | Effect::Transfer) { weight } else { 0 };
        meter.add(Part::Attached, calls * self.call + weight * self.callbacks + work * self.idle);
        if is_recorded {
            meter.add(Part::Work, work * self.record);
        }
    }

    /// The driver hands a graph over in about the time of one launch. The rest is CUPTI's.
    pub(super) fn charge_replay(&self, meter: &Meter, took: Nanos, unrecorded: Nanos) {
        meter.add(Part::Attached, (unrecorded - self.launch).max(0));
        meter.add(Part::Work, (took - unrecorded.max(self.launch)).max(0));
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
