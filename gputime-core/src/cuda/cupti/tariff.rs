//! What CUPTI adds to each driver call on this machine, and so what it has cost the program.

use super::calls::Effect;
use crate::base::Nanos;
use crate::model::cost::{Meter, Part};

/// A launch that takes this many times as long as in the trial has waited.
const SLOWEST: f64 = 3.0;

/// From `trial`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tariff {
    /// For a call that has its callbacks on.
    pub(super) callbacks: Nanos,
    /// On top of that for a launch, once records have ever been on.
    pub(super) idle: Nanos,
    /// On top of that while they are.
    pub(super) record: Nanos,
    /// What a launch call takes by itself.
    pub(super) launch: Nanos,
}

impl Tariff {
    /// For `count` calls like this one. `record` is what its record is a cost of, if it has one.
    ///
    /// The host may be slower now than at its best in the trial, or the program's launches colder. How
    /// long this one `took` shows that, unless it has waited for something.
    pub(super) fn charge(
        &self,
        meter: &Meter,
        effect: Effect,
        record: Option<Part>,
        took: Nanos,
        count: i64,
    ) {
        let traced = self.launch + self.idle + if record.is_some() { self.record } else { 0 };
        let pace = took as f64 / traced.max(1) as f64;
        let pace = if effect == Effect::Launch && pace < SLOWEST { pace } else { 1.0 };
        let add = |part, each: Nanos| meter.add(part, ((each * count) as f64 * pace) as Nanos);
        let has_work = matches!(effect, Effect::Launch | Effect::Transfer);
        add(Part::Attached, self.callbacks + if has_work { self.idle } else { 0 });
        if let Some(part) = record.filter(|_| has_work) {
            add(part, self.record);
        }
    }

    /// The driver hands a graph over in about the time of one launch. The rest is CUPTI's, and is
    /// returned. `times` are from [`Replays::note`](super::replays::Replays::note).
    pub(super) fn charge_replay(
        &self,
        meter: &Meter,
        times: [Nanos; 2],
        record: Option<Part>,
        is_wanted: bool,
    ) -> Nanos {
        let [all, attached] = times.map(|time| (time - self.launch).max(0));
        meter.add(Part::Attached, attached);
        meter.add(record.unwrap_or(Part::Attached), all - attached);
        meter.add(Part::Beside, if is_wanted { all } else { all - meter.likely_delay(all) });
        all
    }
}
