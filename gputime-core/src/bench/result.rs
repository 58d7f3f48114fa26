//! What a benchmark found.

use super::{Cache, Conditions};
use crate::model::report::{FirstCall, Report};
use crate::model::schema::Quality;

/// The GPU time of one run of a closure. It displays as a summary.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Benchmark {
    /// Its name.
    pub name: String,
    /// The name of the device.
    pub device: String,
    /// The median of the samples.
    pub median_ns: u64,
    /// Where the true median is, with 95% confidence, if the samples are independent.
    pub interval_ns: (u64, u64),
    /// The middle half of the samples lies between these.
    pub quartiles_ns: (u64, u64),
    /// The samples, in the order taken.
    pub samples_ns: Vec<u64>,
    /// How many samples are over three interquartile ranges outside the quartiles. They still count.
    pub outliers: usize,
    /// The change in the median from the first third of the samples to the last, as a share, if it
    /// is over 1% and more than noise.
    pub drift: Option<f64>,
    /// `Measured`, or `Bound` if host time may be in the samples.
    pub quality: Quality,
    /// Why sampling ended.
    pub stop: Stop,
    /// How many runs are not among the samples, because the host was late in enqueuing them.
    pub discarded: usize,
    /// The cold first call, which is not a sample. Its GPU time is a bound.
    pub first: FirstCall,
    /// How many runs came between the first call and the samples.
    pub warm_up_runs: usize,
    /// Whether times had settled when the warm-up ended.
    pub settled: bool,
    /// The state of the L2 cache.
    pub cache: Cache,
    /// What an empty kernel reads, which was taken off each sample.
    pub bias_ns: u64,
    /// What one run moves, if that was given.
    pub bytes: Option<u64>,
    /// What one run computes, if that was given.
    pub flops: Option<u64>,
    /// Throttling and other processes. `None` without the `nvml` feature, or if NVML cannot tell.
    pub conditions: Option<Conditions>,
    /// The timed functions that the closure calls, over a few further runs.
    pub breakdown: Option<Report>,
    pub(super) target: f64,
    pub(super) ordinal: u32,
    /// Summed over the samples.
    pub(super) host_ns: u64,
}

/// Why a benchmark took no more samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The median's interval was within the target, or within one step of the GPU's clock.
    Precise,
    /// Time ran out first.
    OutOfTime,
}
