//! Sets a benchmark against a CPU version, in the three ways that are each fair to some program.

use std::fmt;
use std::hint::black_box;
use std::time::{Duration, Instant};

use super::Benchmark;
use super::stats::Sorted;
use crate::base::units::Time;
use crate::model::schema::Quality;

const CPU_BUDGET: Duration = Duration::from_millis(500);
const FEWEST_CPU_RUNS: usize = 3;
const MOST_CPU_RUNS: usize = 101;

/// How many times faster than the CPU the GPU is. Under 1, it is slower.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SpeedUps {
    /// The median wall time of the CPU version.
    pub cpu_ns: u64,
    /// For data that stays on the GPU.
    pub kernels_only: f64,
    /// For data that is copied in and out each time.
    pub with_transfers: f64,
    /// For a program that does the job once: start-up and first calls, against the CPU's first.
    pub with_start_up: f64,
    /// Whether each of the first two rests on a bound, and so may be higher.
    at_least: [bool; 2],
}

impl Benchmark {
    /// Times `cpu`, at least three times, and compares it with this benchmark of the kernels.
    ///
    /// `transfers` is a benchmark of the copies in and out alone. `start_up` is what the program
    /// spent on making its context, loading modules and allocating.
    pub fn speed_ups<T>(
        &self,
        transfers: &Self,
        start_up: Duration,
        mut cpu: impl FnMut() -> T,
    ) -> SpeedUps {
        let (began, mut runs) = (Instant::now(), Vec::new());
        while runs.len() < FEWEST_CPU_RUNS
            || runs.len() < MOST_CPU_RUNS && began.elapsed() < CPU_BUDGET
        {
            let entered = Instant::now();
            black_box(cpu());
            runs.push(entered.elapsed().as_nanos() as u64);
        }
        let cpu_ns = Sorted::new(&runs).median();
        let cold_ns =
            start_up.as_nanos() as f64 + (self.first.total_ns + transfers.first.total_ns) as f64;
        let is_bound = |benchmark: &Self| benchmark.quality == Quality::Bound;
        SpeedUps {
            cpu_ns,
            kernels_only: cpu_ns as f64 / self.median_ns as f64,
            with_transfers: cpu_ns as f64 / (self.median_ns + transfers.median_ns) as f64,
            with_start_up: runs[0] as f64 / cold_ns,
            at_least: [is_bound(self), is_bound(self) || is_bound(transfers)],
        }
    }
}

impl fmt::Display for SpeedUps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Speed-up over the CPU's {}:", Time(self.cpu_ns))?;
        for (label, ratio, at_least) in [
            ("kernels only", self.kernels_only, self.at_least[0]),
            ("with transfers", self.with_transfers, self.at_least[1]),
            ("with start-up", self.with_start_up, false),
        ] {
            // Three significant figures, however small the ratio.
            let decimals = (2.0 - ratio.log10().floor()).clamp(0.0, 9.0) as usize;
            let mark = if at_least { "≥ " } else { "" };
            let slower = if ratio < 1.0 && !at_least { " (slower)" } else { "" };
            write!(f, "\n  {label:<16}{mark}{ratio:.decimals$}×{slower}")?;
        }
        Ok(())
    }
}
