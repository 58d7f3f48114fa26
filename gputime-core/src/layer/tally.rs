//! A sum over timed calls, kept so that it can be scaled up to all calls.

use smallvec::SmallVec;

use super::sample::{Scale, Scales};
use crate::base::sum::add;

/// Where in the sample a call or an operation stands.
#[derive(Clone, Copy)]
pub(super) struct Weight {
    root: usize,
    /// How many it stands for, besides itself.
    others: u64,
}

impl Weight {
    /// For a term that stands only for itself.
    pub(super) const ONE: Self = Self { root: 0, others: 0 };

    pub(super) fn new(root: usize, weight: u64) -> Self {
        Self { root, others: weight.saturating_sub(1) }
    }
}

/// What a figure is taken to grow with.
#[derive(Clone, Copy)]
pub(super) enum By {
    Count,
    Host,
    Gpu,
}

/// The terms under one root.
#[derive(Clone)]
struct Part {
    root: usize,
    timed: u64,
    others: u64,
}

impl Part {
    fn basis(&self, scale: &Scale) -> f64 {
        (if scale.from_first { self.timed } else { self.others }) as f64
    }
}

#[derive(Clone, Default)]
pub(super) struct Tally(SmallVec<[Part; 1]>);

impl Tally {
    /// A `None` is no term.
    pub(super) fn add(&mut self, Weight { root, others }: Weight, amount: impl Into<Option<u64>>) {
        let Some(timed) = amount.into() else {
            return;
        };
        let others = timed.saturating_mul(others);
        match self.0.iter_mut().find(|part| part.root == root) {
            Some(part) => {
                add(&mut part.timed, timed);
                add(&mut part.others, others);
            }
            None => self.0.push(Part { root, timed, others }),
        }
    }

    /// The sum of the terms as they came.
    pub(super) fn timed(&self) -> u64 {
        self.0.iter().fold(0, |sum, part| sum.saturating_add(part.timed))
    }

    /// `None` if there was no term.
    pub(super) fn scaled(&self, scales: &Scales, by: By) -> Option<u64> {
        let left_out = |part: &Part| {
            let scale = scales.of(part.root);
            part.basis(scale)
                * match by {
                    By::Count => scale.count,
                    By::Host => scale.host,
                    By::Gpu => scale.gpu,
                }
        };
        let left_out = self.0.iter().map(left_out).reduce(|sum, part| sum + part)?;
        Some(self.timed().saturating_add(left_out.round() as u64))
    }

    /// Whether some term stands for more than was timed.
    pub(super) fn is_scaled(&self, scales: &Scales) -> bool {
        self.0.iter().any(|part| scales.of(part.root).by_time)
            || self.sum(scales, By::Gpu) > self.timed()
    }

    /// As [`Self::scaled`], for a figure that is zero without a term.
    pub(super) fn sum(&self, scales: &Scales, by: By) -> u64 {
        self.scaled(scales, by).unwrap_or(0)
    }

    /// The least and the most that a GPU time can be, of which `doubt_ns` is in doubt.
    pub(super) fn range(&self, scales: &Scales, doubt_ns: u64) -> Option<[u64; 2]> {
        let estimate = self.scaled(scales, By::Gpu).filter(|_| scales.has_ranges)?;
        let (mut low, mut in_calls, mut in_run) = (0.0, 0.0, 0.0);
        for part in &self.0 {
            let scale = scales.of(part.root);
            let [least, most] = scale.range(part.basis(scale)).map(|ns| ns + part.timed as f64);
            low += least;
            *(if scale.waits { &mut in_calls } else { &mut in_run }) += most;
        }
        let certain = 1.0 - doubt_ns as f64 / estimate.max(1) as f64;
        let high = in_calls + f64::min(in_run, scales.room);
        Some([(low.min(estimate as f64) * certain) as u64, (high.ceil() as u64).max(estimate)])
    }
}

/// The range of a sum of finished figures. It has one if some term is an estimate, and each such
/// term has one.
#[derive(Clone, Default)]
pub struct RangeSum {
    ends: [u64; 2],
    has_one: bool,
    lacks_one: bool,
}

impl RangeSum {
    /// Adds a GPU time, with its doubt and its own range.
    pub fn add(&mut self, gpu: Option<u64>, doubt: u64, range: Option<[u64; 2]>, sampled: bool) {
        let Some(gpu) = gpu else {
            return;
        };
        self.has_one |= range.is_some();
        self.lacks_one |= range.is_none() && sampled;
        let ends = range.unwrap_or([gpu.saturating_sub(doubt), gpu]);
        self.ends.iter_mut().zip(ends).for_each(|(sum, end)| add(sum, end));
    }

    /// The least and the most that the sum can be.
    pub fn finish(&self) -> Option<[u64; 2]> {
        (self.has_one && !self.lacks_one).then_some(self.ends)
    }
}
