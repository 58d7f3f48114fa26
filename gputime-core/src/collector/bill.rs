//! Passes on what the meter reads.

use super::emit::Emitter;
use crate::base::{Nanos, unsigned};
use crate::model::cost::{Costs, Part};
use crate::model::schema::CostEvent;
use crate::runtime::Runtime;

/// What the events so far have told of: the costs, how long timing was off, and for how many events.
#[derive(Default)]
pub(super) struct Bill(Costs, Nanos, u64);

impl Bill {
    pub(super) fn send(&mut self, runtime: &Runtime, emitter: &mut Emitter) {
        let engines = &runtime.engines;
        let now =
            Self(engines.meter.read(), engines.meter.off_for(), emitter.weights[0] + emitter.skips);
        if now.2 > 0 {
            runtime.hearers.warn_of_unkept_files();
        }
        let new = now.0.since(&self.0);
        // The meter samples, and may have read nothing. Layers count on one to follow any work.
        if new == Costs::default() && now.2 == self.2 {
            return;
        }
        let [call_ns, work_ns, skip_ns, attached_ns, switch_ns, device_ns, off_ns] = [
            Part::Calls,
            Part::Work,
            Part::LeftOut,
            Part::Attached,
            Part::Switches,
            Part::Device,
            Part::Off,
        ]
        .map(|part| unsigned(new.of(&[part])));
        // A window on demand states its own pauses, and they are outside the wall time.
        let switch_ns = runtime.budget().map_or(0, |_| switch_ns);
        let replay_ns = unsigned(new.of(&[Part::Beside]));
        emitter.cost(&CostEvent {
            host_ns: (call_ns + work_ns + skip_ns + attached_ns + switch_ns)
                .saturating_sub(replay_ns),
            replay_ns,
            call_ns,
            skip_ns,
            attached_ns,
            device_ns,
            off_ns,
            off_for_ns: unsigned(now.1 - self.1),
            budget_ppm: runtime.budget().map(|share| (share * 1e6).ceil() as u64),
            graphs: engines.is_kept_by_graphs(),
            partial: engines.lacks_tariff(),
        });
        *self = now;
    }
}
