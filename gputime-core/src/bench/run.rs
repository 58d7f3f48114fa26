//! The course of a benchmark: the first call, the warm-up, the samples, the breakdown.

use std::time::{Duration, Instant};

use super::conditions::Watch;
use super::progress::Progress;
use super::rig::{Rig, Sample};
use super::stats::{self, Sorted};
use super::{Benchmark, Builder, Error, Outcome, Stop, breakdown, named};
use crate::base::unsigned;
use crate::cuda::AsStream;
use crate::model::report::FirstCall;
use crate::model::schema::Quality;

/// `gputime diff` gives no verdict on fewer.
const FEWEST_SAMPLES: usize = 5;

/// Runs `work` until the median of its GPU time on `stream` is known to 0.5%, or for two seconds.
///
/// The result displays as a summary. `benchmark::named` has the settings.
///
/// # Errors
///
/// The first error that `work` returns. Also if there is no driver, the stream is being captured,
/// the device is too busy to calibrate or a driver call fails.
pub fn bench<R: Outcome>(
    stream: &(impl AsStream + ?Sized),
    work: impl FnMut() -> R,
) -> Result<Benchmark, Error<R::Error>> {
    named("bench").run(stream, work)
}

impl Builder {
    /// As [`bench()`], with these settings.
    ///
    /// # Errors
    ///
    /// As [`bench()`].
    pub fn run<R: Outcome>(
        &self,
        stream: &(impl AsStream + ?Sized),
        mut work: impl FnMut() -> R,
    ) -> Result<Benchmark, Error<R::Error>> {
        run(self, &mut Rig::new(stream.as_stream(), self.cache)?, &mut work)
    }

    /// The summed GPU time of exactly `runs` runs, for a harness with statistics of its own, such
    /// as criterion's `iter_custom`. Of the settings, only the cache applies.
    ///
    /// # Errors
    ///
    /// As [`bench()`].
    pub fn sum<R: Outcome>(
        &self,
        stream: &(impl AsStream + ?Sized),
        runs: u64,
        mut work: impl FnMut() -> R,
    ) -> Result<Duration, Error<R::Error>> {
        let mut rig = Rig::new(stream.as_stream(), self.cache)?;
        // One run more, not counted, shows how long a blocker the others need.
        rig.sample(&mut work)?;
        (0..runs).map(|_| Ok(Duration::from_nanos(rig.sample(&mut work)?.gpu_ns))).sum()
    }
}

fn run<R: Outcome>(
    settings: &Builder,
    rig: &mut Rig<'_>,
    work: &mut impl FnMut() -> R,
) -> Result<Benchmark, Error<R::Error>> {
    let mut progress = Progress::new(&settings.name);
    let mut watch = Watch::new(rig.probe.driver.pci_bus_id(rig.probe.device).ok());
    let first = rig.cold(work)?;

    let began = Instant::now();
    let (mut warm_up, mut any_measured) = (Vec::new(), false);
    while !stats::has_settled(&warm_up) && began.elapsed() < settings.max_time / 4 {
        let sample = rig.sample(work)?;
        warm_up.push(sample.gpu_ns);
        any_measured |= sample.measured;
        progress.show("warming up", warm_up.len());
    }
    if !any_measured {
        rig.retry_blocker();
    }

    let (mut samples, mut look) = (Vec::new(), stats::FIRST_LOOK);
    let stop = loop {
        samples.push(rig.sample(work)?);
        progress.show("sampling", samples.len());
        if samples.len() == look {
            watch.look();
            if Sorted::new(&gpu_times(&usable(&samples).0)).is_precise(settings.target) {
                break Stop::Precise;
            }
            look = stats::next_look(look);
        }
        if began.elapsed() >= settings.max_time && usable(&samples).0.len() >= FEWEST_SAMPLES {
            watch.look();
            break Stop::OutOfTime;
        }
    };
    drop(progress);

    let (kept, quality) = usable(&samples);
    let samples_ns = gpu_times(&kept);
    let sorted = Sorted::new(&samples_ns);
    let run_ns = began.elapsed().as_nanos() as u64 / (warm_up.len() + samples.len()) as u64;
    Ok(Benchmark {
        name: settings.name.clone(),
        device: rig.probe.driver.device_name(rig.probe.device).unwrap_or_default(),
        median_ns: sorted.median(),
        interval_ns: sorted.interval(),
        quartiles_ns: sorted.quartiles(),
        outliers: sorted.outliers(),
        drift: stats::drift(&samples_ns),
        quality,
        stop,
        discarded: samples.len() - kept.len(),
        first: FirstCall {
            total_ns: first.total_ns,
            host_ns: first.host_ns,
            gpu_ns: Some(first.gpu_ns),
        },
        warm_up_runs: warm_up.len(),
        settled: stats::has_settled(&warm_up),
        cache: settings.cache,
        bias_ns: unsigned(rig.bias),
        bytes: settings.bytes,
        flops: settings.flops,
        conditions: watch.finish(),
        breakdown: if settings.breakdown { breakdown::of(rig, work, run_ns)? } else { None },
        samples_ns,
        target: settings.target,
        ordinal: rig.probe.device,
        host_ns: kept.iter().map(|sample| sample.host_ns).sum(),
    })
}

/// Where most samples are measured, the others were disturbed and are left out. Otherwise it is
/// the closure that cannot be hidden, and all count, as a bound.
fn usable(samples: &[Sample]) -> (Vec<Sample>, Quality) {
    let measured: Vec<_> = samples.iter().copied().filter(|sample| sample.measured).collect();
    if measured.len() > samples.len() / 2 {
        (measured, Quality::Measured)
    } else {
        (samples.to_vec(), Quality::Bound)
    }
}

fn gpu_times(samples: &[Sample]) -> Vec<u64> {
    samples.iter().map(|sample| sample.gpu_ns).collect()
}
