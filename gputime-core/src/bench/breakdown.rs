//! Times the functions inside a closure, in runs of their own.

use std::time::Duration;

use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;
use tracing_subscriber::layer::SubscriberExt;

use super::rig::Rig;
use super::{Error, Outcome};
use crate::layer::Totals;
use crate::model::report::{Overhead, Report, UNTIMED};
use crate::process;
use crate::watcher::watching;

const MOST_RUNS: u64 = 10;
const BUDGET_NS: u64 = 100_000_000;

/// `None` if the closure calls no timed function. One run of it takes about `run_ns`.
pub(super) fn of<R: Outcome>(
    rig: &Rig<'_>,
    work: &mut impl FnMut() -> R,
    run_ns: u64,
) -> Result<Option<Report>, Error<R::Error>> {
    let _window = process::is_enabled().then(process::keep_engine);
    // This run also pays for starting the collector and the engine.
    if !process::is_enabled() || timed(rig, work, 1)?.is_none() {
        return Ok(None);
    }
    // If that fails, the table says that short kernels read high.
    let runtime = process::runtime();
    if !runtime.engines.is_calibrated(runtime.sight(), rig.probe.device) {
        let _ = process::calibrate(&rig.probe.stream);
    }
    timed(rig, work, (BUDGET_NS / run_ns.max(1)).clamp(1, MOST_RUNS))
}

/// The subscriber is our own, so these runs stay out of the program's report.
fn timed<R: Outcome>(
    rig: &Rig<'_>,
    work: &mut impl FnMut() -> R,
    runs: u64,
) -> Result<Option<Report>, Error<R::Error>> {
    // While there is only one subscriber, `tracing` caches for all threads what one is told.
    let _second = Dispatch::new(NoSubscriber::new());
    let totals = Totals::default();
    let dispatch = Dispatch::new(tracing_subscriber::registry().with(watching(totals.clone())));
    for _ in 0..runs {
        rig.prepare()?;
        rig.probe.synchronize()?;
        tracing::dispatcher::with_default(&dispatch, || work().into_result())
            .map_err(Error::Work)?;
        rig.probe.synchronize()?;
    }
    process::flush(Duration::from_secs(1));
    // Advice on sampling to cut the cost of timing makes no sense for these few runs.
    let report =
        Report { overhead: Overhead::default(), ..process::with_status(totals.since_start()) };
    Ok(report.functions.iter().any(|row| row.id != UNTIMED).then_some(report))
}
