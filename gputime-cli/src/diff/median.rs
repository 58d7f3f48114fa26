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
            let (low, high) =
                (bucket_edges(distribution, low).0, bucket_edges(distribution, high).1);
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

/// The shortest and longest durations that the bucket listed as `ns` may hold.
///
/// A live run lists the middles of a histogram's buckets. A list with any other value in it is of
/// exact durations.
fn bucket_edges(
    Distribution { buckets, min_ns, max_ns, .. }: &Distribution,
    ns: u64,
) -> (u64, u64) {
    // A histogram of two significant digits has 128 buckets to each power of two.
    let width = |ns: u64| 1 << ns.max(1).ilog2().saturating_sub(7);
    let is_middle = |ns| ns % width(ns) == width(ns) / 2 || ns == *min_ns || ns == *max_ns;
    if !buckets.iter().all(|(ns, _)| is_middle(*ns)) {
        return (ns, ns);
    }
    let low = ns - ns % width(ns);
    let high = low + (width(ns) - 1);
    (low.max(*min_ns).min(ns), high.min(*max_ns).max(ns))
}

#[cfg(test)]
mod tests {
    use gputime_core::internal::Recorder;

    use super::*;

    #[test]
    fn each_sample_is_within_the_edges_of_its_bucket() {
        let mut random = fastrand::Rng::with_seed(2);
        for count in 1..256 {
            let mut samples: Vec<_> = (0..count).map(|_| random.u64(..10_000_000)).collect();
            let mut recorder = Recorder::default();
            samples.iter().for_each(|ns| recorder.record(*ns));
            let found = recorder.distribution().unwrap();
            samples.sort_unstable();
            let listed = found.buckets.iter().flat_map(|(ns, count)| (0..*count).map(|_| *ns));
            for (sample, listed) in samples.iter().zip(listed) {
                let (low, high) = bucket_edges(&found, listed);
                assert!((low..=high).contains(sample) && high - low <= low / 128);
            }
        }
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
