//! A distribution's median, and how well its samples pin that down.

use gputime_core::Distribution;
use gputime_core::internal::Confidence;

/// With five samples a side, chance alone puts all the new above all the old once in 252 times.
pub(super) const FEWEST_SAMPLES: u64 = 5;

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
        let (ns, (low, high)) = (at(samples.div_ceil(2))?, Confidence::STRICT.ranks(samples));
        let interval = between(at(low)?, at(high)?);
        Some(Self { ns, samples, bucket: between(ns, ns), interval })
    }

    /// A sum over calls says nothing of the noise.
    pub(super) fn mean(sum_ns: u64, calls: u64, samples: u64) -> Option<Self> {
        let ns = sum_ns.checked_div(calls)?;
        let point = Range { low: ns as f64, high: ns as f64 };
        Some(Self { ns, samples, bucket: point, interval: point })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
