//! Decides when the calls to memory pools are seen.
//!
//! Time goes by in *spells*, from one of the collector's passes to the next. Where such calls are many, some
//! spells go unseen, and the calls of the next stand for theirs.

use crate::base::{MILLISECOND, Nanos};

/// So many are all seen, which is all of a short run.
const FIRST_CALLS: u64 = 20_000;
/// One call in this long is cheap enough.
const PERIOD: Nanos = MILLISECOND / 10;
const MOST_UNSEEN: u32 = 32;

#[derive(Clone, Copy, Default)]
pub(super) struct Duty {
    /// When the spell began, and how many calls had been seen by then.
    began: (Nanos, u64),
    /// How many spells are to go unseen in all, and how many of those are left, this one included.
    unseen: (u32, u32),
}

impl Duty {
    /// What a call stands for in this spell, or 0 if none is seen.
    pub(super) fn weight(&self) -> u32 {
        if self.unseen.1 > 0 { 0 } else { self.unseen.0 + 1 }
    }

    /// As it is from `now`, when so many `calls` have been seen.
    pub(super) fn next(self, now: Nanos, calls: u64) -> Self {
        let (length, (all, left)) = (now - self.began.0, self.unseen);
        let unseen = match left {
            _ if length < MILLISECOND => return self,
            1.. => (all, left - 1),
            0 if calls < FIRST_CALLS => (0, 0),
            0 => {
                let excess = (calls - self.began.1).saturating_mul(PERIOD.unsigned_abs())
                    / length.unsigned_abs();
                let usual = excess.min(MOST_UNSEEN.into()) as u32;
                // A fixed number could fall in step with the program.
                let count =
                    fastrand::Rng::with_seed(now.unsigned_abs()).u32(usual / 2..=usual + usual / 2);
                (count, count)
            }
        };
        Self { began: (now, calls), unseen }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many calls are seen in 10 s, and how many they stand for.
    fn run(in_spell: u64) -> (u64, u64) {
        let (mut duty, mut seen, mut estimate) = (Duty::default(), 0, 0);
        for spell in 1..=2000 {
            seen += in_spell * u64::from(duty.weight() > 0);
            estimate += in_spell * u64::from(duty.weight());
            duty = duty.next(spell * 5 * MILLISECOND, seen);
        }
        (seen, estimate)
    }

    #[test]
    fn few_calls_are_all_seen() {
        assert_eq!(run(40), (80_000, 80_000));
    }

    #[test]
    fn many_are_thinned_out_and_still_stand_for_all() {
        let (seen, estimate) = run(1000);
        assert!(
            seen < 130_000 && (1_969_000..=2_000_000).contains(&estimate),
            "{seen}, {estimate}"
        );
    }
}
