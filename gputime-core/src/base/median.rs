//! Where a true median lies, by the ranks of samples alone.
//!
//! How many samples fall below it is binomial, whatever their distribution. So the interval assumes
//! no shape, and outliers do not widen it.

/// How sure an interval is.
#[derive(Clone, Copy)]
pub struct Confidence {
    /// The chance that the median lies beyond one end, and the normal deviate that leaves that much.
    tail: f64,
    deviate: f64,
}

impl Confidence {
    /// 68%.
    pub const LOOSE: Self = Self { tail: 0.1587, deviate: 1.0 };
    /// 95%.
    pub const USUAL: Self = Self { tail: 0.025, deviate: 1.96 };
    /// 99%.
    pub const STRICT: Self = Self { tail: 0.005, deviate: 2.576 };

    /// The ranks, from 1, of the interval's ends. Of too few samples it is their whole range.
    pub fn ranks(self, samples: u64) -> (u64, u64) {
        let n = samples as f64;
        let mut rank = 0;
        if samples > 1000 {
            // 2 to the power -n would soon underflow, and by now the binomial is as good as normal.
            rank = ((n + 1.0 - self.deviate * n.sqrt()) / 2.0) as u64;
        } else {
            // The chance that exactly `rank` samples are below the median, and that at most so many are.
            let mut exactly = 0.5f64.powf(n);
            let mut at_most = exactly;
            while at_most <= self.tail {
                exactly *= (n - rank as f64) / (rank + 1) as f64;
                at_most += exactly;
                rank += 1;
            }
        }
        (rank.max(1), samples - rank.saturating_sub(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_those_of_the_sign_test() {
        let ranks = [1, 7, 8, 12, 20, 30, 100, 1000, 1001].map(|n| Confidence::STRICT.ranks(n).0);
        assert_eq!(ranks, [1, 1, 1, 2, 4, 8, 37, 459, 460]);
    }
}
