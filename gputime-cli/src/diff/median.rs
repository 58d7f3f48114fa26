//! A distribution's median, and how well its samples pin that down.

use gputime_core::Distribution;

/// With five samples a side, chance alone puts all the new above all the old once in 252 times.
pub(super) const FEWEST_SAMPLES: u64 = 5;
/// Each side of a 99% interval, and the normal deviate that leaves that much.
const TAIL: f64 = 0.005;
const DEVIATE: f64 = 2.576;

/// The least and the most that a duration can be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Range {
    pub(super) low: f64,
    pub(super) high: f64,
}

/// What a call typically takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Typical {
    pub(super) ns: u64,
    pub(super) samples: u64,
    /// Where the samples' own median is: somewhere in its bucket.
    pub(super) bucket: Range,
    /// Where the median of all such calls is, with 99% confidence.
    pub(super) interval: Range,
}

impl Typical {
    /// The interval comes from ranks alone, so it assumes no shape, and outliers do not widen it.
    pub(super) fn median(distribution: &Distribution) -> Option<Self> {
        let mut buckets = distribution.buckets.clone();
        buckets.sort_unstable();
        let samples = buckets.iter().try_fold(0u64, |sum, (_, count)| sum.checked_add(*count));
        let samples = samples.filter(|samples| *samples > 0)?;
        let at = |rank: u64| {
            let mut below = 0;
            let reaches = |(_, count): &&(u64, u64)| {
                below += count;
                below >= rank
            };
            buckets.iter().find(reaches).map(|(ns, _)| *ns)
        };
        let between = |low, high| {
            let (low, high) = (distribution.bucket_edges(low).0, distribution.bucket_edges(high).1);
            Range { low: low as f64, high: high as f64 }
        };
        let (ns, rank) = (at(samples.div_ceil(2))?, lower_rank(samples));
        let interval = between(at(rank)?, at(samples - rank + 1)?);
        Some(Self { ns, samples, bucket: between(ns, ns), interval })
    }

    /// A sum over calls says nothing of the noise.
    pub(super) fn mean(sum_ns: u64, calls: u64, samples: u64) -> Option<Self> {
        let ns = sum_ns.checked_div(calls)?;
        let point = Range { low: ns as f64, high: ns as f64 };
        Some(Self { ns, samples, bucket: point, interval: point })
    }
}

/// The rank, from 1, at which the interval starts. Under eight samples, it is their whole range.
fn lower_rank(samples: u64) -> u64 {
    let n = samples as f64;
    if samples > 1000 {
        // 2 to the power -n would soon underflow, and by now the binomial is as good as normal.
        return ((n + 1.0 - DEVIATE * n.sqrt()) / 2.0) as u64;
    }
    // The chance that exactly `rank` samples are below the median, and that at most so many are.
    let (mut rank, mut exactly) = (0, 0.5f64.powf(n));
    let mut at_most = exactly;
    while at_most <= TAIL {
        exactly *= (n - rank as f64) / (rank + 1) as f64;
        at_most += exactly;
        rank += 1;
    }
    rank.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_those_of_the_sign_test() {
        let ranks = [1, 7, 8, 12, 20, 30, 100, 1000, 1001].map(lower_rank);
        assert_eq!(ranks, [1, 1, 1, 2, 4, 8, 37, 459, 460]);
    }

    #[test]
    fn the_interval_holds_the_true_median_99_times_in_100() {
        let mut random = fastrand::Rng::with_seed(1);
        for samples in [12, 50, 1200] {
            let holds = |_: &u32| {
                let mut distribution = Distribution::default();
                // Exponential, and so far from symmetric.
                let draw = |_| ((-1e6 * (1.0 - random.f64()).ln()) as u64, 1);
                distribution.buckets = (0..samples).map(draw).collect();
                let Range { low, high } = Typical::median(&distribution).unwrap().interval;
                (low..=high).contains(&(1e6 * 2f64.ln()))
            };
            let held = (0..1000).filter(holds).count();
            assert!((980..1000).contains(&held), "{held} of 1000, with {samples} samples");
        }
    }
}
