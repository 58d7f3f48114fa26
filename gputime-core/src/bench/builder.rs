//! The ways in, and their settings.

use std::time::Duration;

/// Sets up a benchmark. `gputime diff` matches saved benchmarks by this name.
pub fn named(name: impl Into<String>) -> Builder {
    Builder {
        name: name.into(),
        target: 0.005,
        max_time: Duration::from_secs(2),
        cache: Cache::Warm,
        bytes: None,
        flops: None,
        breakdown: true,
    }
}

/// What the L2 cache holds as each run begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cache {
    /// Whatever the run before left in it.
    Warm,
    /// None of the closure's data. This takes device memory of twice the cache's size.
    Flushed,
}

/// A benchmark's settings.
#[derive(Clone, Debug)]
#[must_use = "nothing is measured until `run`"]
pub struct Builder {
    pub(super) name: String,
    pub(super) target: f64,
    pub(super) max_time: Duration,
    pub(super) cache: Cache,
    pub(super) bytes: Option<u64>,
    pub(super) flops: Option<u64>,
    pub(super) breakdown: bool,
}

impl Builder {
    /// How close to the median both ends of its interval must be. The default is 0.5.
    ///
    /// One step of the GPU's clock is always close enough, so zero asks for that.
    pub fn target_percent(self, percent: f64) -> Self {
        Self { target: percent.max(0.0) / 100.0, ..self }
    }

    /// How long to warm up and sample for, at most. The default is two seconds.
    ///
    /// Five samples are taken however long they take.
    pub fn max_time(self, max_time: Duration) -> Self {
        Self { max_time, ..self }
    }

    /// The state of the L2 cache. The default is warm.
    pub fn cache(self, cache: Cache) -> Self {
        Self { cache, ..self }
    }

    /// How many bytes one run reads and writes, for the bandwidth.
    pub fn bytes(self, bytes: u64) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// How many floating-point operations one run does, for their rate.
    pub fn flops(self, flops: u64) -> Self {
        Self { flops: Some(flops), ..self }
    }

    /// Whether to add a few runs that time the functions inside. The default is to do so.
    pub fn breakdown(self, breakdown: bool) -> Self {
        Self { breakdown, ..self }
    }
}
