//! Percentiles in bounded memory.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// How a duration varies. Percentiles are within 0.4%; the other figures are exact.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Distribution {
    /// How many were measured.
    pub count: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The median.
    pub p50_ns: u64,
    /// The 95th percentile.
    pub p95_ns: u64,
    /// The 99th percentile.
    pub p99_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// The mean.
    pub mean_ns: u64,
    /// The standard deviation.
    pub stddev_ns: u64,
    /// The histogram, as rising durations with their counts.
    pub buckets: Vec<(u64, u64)>,
}

/// Builds a [`Distribution`].
#[derive(Clone, Debug, Default)]
pub struct Recorder {
    /// Made on first use.
    histogram: Option<Histogram<u64>>,
    min: u64,
    max: u64,
    sum: u128,
    sum_of_squares: u128,
}

impl Recorder {
    /// Adds one duration.
    pub fn record(&mut self, ns: u64) {
        self.record_many(ns, 1);
    }

    fn record_many(&mut self, ns: u64, count: u64) {
        if self.histogram.is_none() {
            (self.histogram, self.min) = (Histogram::new(2).ok(), ns);
        }
        if self.histogram.as_mut().is_some_and(|histogram| histogram.record_n(ns, count).is_ok()) {
            (self.min, self.max) = (self.min.min(ns), self.max.max(ns));
            let (ns, count) = (u128::from(ns), u128::from(count));
            self.sum = self.sum.saturating_add(ns * count);
            self.sum_of_squares =
                self.sum_of_squares.saturating_add((ns * ns).saturating_mul(count));
        }
    }

    /// Records all that `other` holds. Its buckets give the percentiles, but not the extremes and
    /// the moments, which it knows better.
    pub(crate) fn absorb(&mut self, other: Option<&Distribution>) {
        let Some(other) = other else {
            return;
        };
        let held = |recorder: &Self| recorder.histogram.as_ref().map_or(0, Histogram::len);
        let (before, min, max) = (held(self), self.min, self.max);
        let (sum, sum_of_squares) = (self.sum, self.sum_of_squares);
        other.buckets.iter().for_each(|(ns, count)| self.record_many(*ns, *count));
        let count = u128::from(held(self) - before);
        if count == 0 {
            return;
        }
        self.min = if before == 0 { other.min_ns } else { min.min(other.min_ns) };
        self.max = max.max(other.max_ns).max(self.min);
        let (mean, deviation) = (u128::from(other.mean_ns), u128::from(other.stddev_ns));
        let square = (mean * mean).saturating_add(deviation * deviation);
        self.sum = sum.saturating_add(mean * count);
        self.sum_of_squares = sum_of_squares.saturating_add(square.saturating_mul(count));
    }

    /// Records what a distribution has gained since it was `before`, to the width of a bucket.
    pub fn absorb_since(&mut self, now: Option<&Distribution>, before: Option<&Distribution>) {
        let mut earlier = Self::default();
        earlier.absorb(before);
        for (ns, count) in now.iter().flat_map(|now| &now.buckets) {
            let histogram = earlier.histogram.as_ref().filter(|histogram| *ns <= histogram.max());
            let new =
                count.saturating_sub(histogram.map_or(0, |histogram| histogram.count_at(*ns)));
            if new > 0 {
                self.record_many(*ns, new);
            }
        }
    }

    /// `None` if nothing was recorded.
    pub fn distribution(&self) -> Option<Distribution> {
        let histogram = self.histogram.as_ref().filter(|histogram| !histogram.is_empty())?;
        let middle = |ns| histogram.median_equivalent(ns).clamp(self.min, self.max);
        let percentile = |quantile| middle(histogram.value_at_quantile(quantile));
        let count = u128::from(histogram.len());
        let mean = self.sum as f64 / count as f64;
        let variance = self.sum_of_squares as f64 / count as f64 - mean * mean;
        let buckets = histogram.iter_recorded();
        Some(Distribution {
            count: histogram.len(),
            min_ns: self.min,
            p50_ns: percentile(0.5),
            p95_ns: percentile(0.95),
            p99_ns: percentile(0.99),
            max_ns: self.max,
            mean_ns: mean.round() as u64,
            stddev_ns: variance.max(0.0).sqrt().round() as u64,
            buckets: buckets
                .map(|step| (middle(step.value_iterated_to()), step.count_at_value()))
                .collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn distribution_of(samples: &[u64]) -> Distribution {
        let mut recorder = Recorder::default();
        samples.iter().for_each(|ns| recorder.record(*ns));
        recorder.distribution().unwrap()
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn percentiles_are_within_the_stated_error(mut samples in prop::collection::vec(1..10_000_000_000u64, 1..300)) {
            let found = distribution_of(&samples);
            samples.sort_unstable();
            for (percent, found) in [(50, found.p50_ns), (95, found.p95_ns), (99, found.p99_ns)] {
                let exact = samples[(samples.len() * percent).div_ceil(100) - 1];
                prop_assert!(found.abs_diff(exact) <= exact / 250, "p{percent}: {found} for {exact}");
            }
            prop_assert_eq!((found.min_ns, found.max_ns), (samples[0], samples[samples.len() - 1]));
        }

        #[test]
        fn what_was_gained_is_the_later_part(
            [early, late] in [(); 2].map(|()| prop::collection::vec(1..10_000_000u64, 1..50)),
        ) {
            let mut recorder = Recorder::default();
            let whole = distribution_of(&[&early[..], &late].concat());
            recorder.absorb_since(Some(&whole), Some(&distribution_of(&early)));
            let (found, late) = (recorder.distribution().unwrap(), distribution_of(&late));
            prop_assert_eq!(found.count, late.count);
            prop_assert!(found.p50_ns.abs_diff(late.p50_ns) <= late.p50_ns / 120);
        }

        #[test]
        fn absorbing_the_parts_is_like_recording_the_whole(
            parts in prop::collection::vec(prop::collection::vec(1..10_000_000u64, 1..50), 1..6),
        ) {
            let mut recorder = Recorder::default();
            parts.iter().for_each(|part| recorder.absorb(Some(&distribution_of(part))));
            let (found, whole) = (recorder.distribution().unwrap(), distribution_of(&parts.concat()));
            prop_assert!(found.mean_ns.abs_diff(whole.mean_ns) <= 1);
            prop_assert!(found.stddev_ns.abs_diff(whole.stddev_ns) <= 2);
            prop_assert_eq!(Distribution { mean_ns: whole.mean_ns, stddev_ns: whole.stddev_ns, ..found }, whole);
        }
    }
}
