//! Adds up what timing cost, and works out what sampling would make of that.

use crate::base::sum::{add, add_some};
use crate::model::report::Overhead;
use crate::model::schema::{CallEvent, CostEvent, OpEvent};

#[derive(Default)]
pub(super) struct Costs {
    overhead: Overhead,
    call_ns: u64,
    skip_ns: u64,
    /// The timed calls and operations: all, and those that no sample could leave out.
    calls: u64,
    outermost: u64,
    ops: u64,
    untimed_ops: u64,
}

impl Costs {
    pub(super) fn add_call(&mut self, call: &CallEvent) {
        if !call.replayed {
            self.calls += 1;
            self.outermost += u64::from(call.parent_id.is_none());
        }
    }

    pub(super) fn add_op(&mut self, op: &OpEvent) {
        add_some(&mut self.overhead.blocked_ns, op.blocked_ns);
        self.ops += 1;
        self.untimed_ops += u64::from(op.path.is_empty());
    }

    pub(super) fn add_cost(&mut self, cost: &CostEvent) {
        let sums = &mut self.overhead;
        add(&mut sums.host_ns, cost.host_ns);
        add(&mut sums.device_ns, cost.device_ns);
        add_some(&mut sums.replay_ns, Some(cost.replay_ns).filter(|ns| *ns > 0));
        add_some(&mut sums.attached_ns, Some(cost.attached_ns).filter(|ns| *ns > 0));
        if cost.off_ns > 0 || cost.off_for_ns > 0 {
            let [off_ns, off_for_ns] = sums.off_ns.get_or_insert_default();
            add(off_ns, cost.off_ns);
            add(off_for_ns, cost.off_for_ns);
        }
        sums.budget_ppm = cost.budget_ppm;
        sums.graphs |= cost.graphs;
        sums.partial |= cost.partial;
        add(&mut self.call_ns, cost.call_ns);
        add(&mut self.skip_ns, cost.skip_ns);
    }

    /// `roots` is how many outermost functions there are. The first call of each is always timed.
    pub(super) fn overhead(&self, wall_ns: u64, sample: u64, roots: usize) -> Overhead {
        let Overhead { host_ns, device_ns, attached_ns, .. } = self.overhead;
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        // A call that is left out still has its span, and so costs at most what a timed one does.
        let passing = self.call_ns as f64 * share(self.outermost, self.calls) + self.skip_ns as f64;
        let passing = passing + attached_ns.unwrap_or(0) as f64;
        let always =
            share(roots as u64, self.outermost).max(share(self.untimed_ops, self.ops)).min(1.0);
        // The run would be shorter by what is saved.
        let allowed =
            wall_ns.saturating_sub(host_ns.max(device_ns)).max(wall_ns / 2) as f64 / 100.0;
        let rate = |cost: u64, stays: f64| {
            if cost <= wall_ns / 100 {
                return Some(sample);
            }
            let sampled = (cost as f64 - stays).max(0.0);
            let room = allowed - stays - sampled * always;
            (room > 0.0).then(|| (sampled * sample as f64 / room).ceil() as u64)
        };
        let rates = rate(host_ns, passing).zip(rate(device_ns, 0.0));
        // What would stay of the cost of replays is not known until some are left out.
        let rates = rates.filter(|_| !self.overhead.graphs || host_ns <= wall_ns / 100);
        let sample_for_one_percent = rates.map_or(0, |(host, device)| host.max(device));
        Overhead { sample_for_one_percent, ..self.overhead }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WALL: u64 = 1_000_000_000;

    /// The advice for a second in which so many outermost calls have had ten callees each.
    fn advice(outermost: u64, cost: CostEvent) -> u64 {
        let mut costs = Costs { calls: 11 * outermost, outermost, ..Costs::default() };
        costs.add_cost(&cost);
        costs.overhead(WALL, 1, 1).sample_for_one_percent
    }

    #[test]
    fn sampling_is_advised_only_where_it_would_work() {
        let cost = CostEvent { host_ns: WALL / 10, call_ns: WALL / 100, ..CostEvent::default() };
        assert_eq!(advice(1000, cost.clone()), 13);
        assert_eq!(advice(1000, CostEvent { device_ns: WALL / 5, ..cost.clone() }), 26);
        assert_eq!(advice(1000, CostEvent { host_ns: WALL / 200, call_ns: 0, ..cost.clone() }), 1);
        // There is nothing to draw from; CUPTI's share stays; the calls themselves cost too much.
        assert_eq!(advice(2, cost.clone()), 0);
        assert_eq!(advice(1000, CostEvent { attached_ns: WALL / 50, ..cost.clone() }), 0);
        assert_eq!(advice(1000, CostEvent { skip_ns: WALL / 100, ..cost }), 0);
    }
}
