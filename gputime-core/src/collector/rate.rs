//! Holds a budget under the events engine, by choosing how many calls each timed one stands for.

use crate::base::{MILLISECOND, Nanos};
use crate::model::cost::{Costs, Part, spendable};

/// How fast the past is forgotten.
const MEMORY: f64 = 4e9;
/// A program may spend this long a time's budget at once. So a short, cheap one is timed whole.
const CREDIT: Nanos = 1000 * MILLISECOND;
const MOST: f64 = (1 << 20) as f64;

/// How things stand in one pass.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub(super) time: Nanos,
    pub(super) costs: Costs,
    /// How many calls and operations have been timed, and how many those stand for.
    pub(super) weights: [u64; 2],
}

pub(super) struct Rate {
    last: Reading,
    /// The mean weight of what was last timed.
    weight: f64,
    /// Of late: the time, what timing everything would have cost, and what the rest did.
    recent: [f64; 3],
    /// What has been spent beyond the budget.
    debt: f64,
    one_in: u32,
}

impl Rate {
    pub(super) fn new(time: Nanos) -> Self {
        let last = Reading { time, ..Reading::default() };
        Self { last, weight: 1.0, recent: [0.0; 3], debt: f64::MIN, one_in: 1 }
    }

    /// What the program asks for, in a window, is not the budget's to pay.
    pub(super) fn pass_over(&mut self, now: Reading) {
        self.last = now;
    }

    /// The rate for the calls to come: a power of two.
    pub(super) fn next(&mut self, share: f64, now: Reading) -> u32 {
        let last = std::mem::replace(&mut self.last, now);
        let (passed, new) = ((now.time - last.time) as f64, now.costs.since(&last.costs));
        let [timed, all] = [0, 1].map(|which| now.weights[which].wrapping_sub(last.weights[which]));
        if timed > 0 {
            self.weight = all as f64 / timed as f64;
        }
        // The host and the device work side by side, so the program is slowed by the larger.
        let cost = new.of(&[Part::Calls, Part::Work]).max(new.of(&[Part::Device])) as f64;
        let terms = [passed, cost * self.weight, new.of(&[Part::LeftOut]) as f64];
        let kept = (-passed / MEMORY).exp();
        self.recent = std::array::from_fn(|which| self.recent[which] * kept + terms[which]);

        let [time, unsampled, left_out] = self.recent;
        let allowed = spendable(share, left_out / time.max(1.0));
        self.debt = (self.debt - allowed * passed).max(-allowed * CREDIT as f64) + cost;
        // A debt is to be paid back, and may show a load that is too new to be much of the past.
        let urgency = 1.0 + self.debt.max(0.0) / (allowed * CREDIT as f64);
        let fitting = (urgency * unsampled / (allowed * time).max(1.0)).clamp(1.0, MOST);
        let fitting = (fitting.ceil() as u32).next_power_of_two();
        self.one_in =
            if self.debt > 0.0 { fitting.max(self.one_in) } else { fitting.min(self.one_in) };
        self.one_in
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::cost::Meter;

    /// The share of each spell that timing takes, and the rate at its end. A spell is so many
    /// seconds, in which timing everything would take such a share.
    fn run<const N: usize>(spells: [(Nanos, f64); N]) -> [(f64, u32); N] {
        const PASS: Nanos = 5 * MILLISECOND;
        let (meter, mut rate, mut now, mut one_in) =
            (Meter::default(), Rate::new(0), Reading::default(), 1);
        spells.map(|(seconds, unsampled)| {
            let before = meter.read();
            for _ in 0..200 * seconds {
                meter.add(Part::Work, (unsampled * PASS as f64) as Nanos / Nanos::from(one_in));
                let weights = [now.weights[0] + 1, now.weights[1] + u64::from(one_in)];
                now = Reading { time: now.time + PASS, costs: meter.read(), weights };
                one_in = rate.next(0.01, now);
            }
            (meter.read().since(&before).of(&[Part::Work]) as f64 / (seconds as f64 * 1e9), one_in)
        })
    }

    #[test]
    fn a_program_that_is_cheap_to_time_is_timed_whole() {
        assert_eq!(run([(30, 0.005)])[0].1, 1);
    }

    #[test]
    fn the_rate_follows_the_load_up_and_down() {
        let found = run([(20, 0.4), (60, 0.002), (20, 0.9)]);
        assert!(found.iter().all(|(share, _)| *share <= 0.01), "{found:?}");
        assert_eq!(found.map(|(_, one_in)| one_in), [64, 1, 128]);
    }
}
