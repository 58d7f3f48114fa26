//! The program's one runtime, and the functions that act on it.

mod settings;

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) use self::settings::Settings;
use crate::base::Nanos;
use crate::cuda::{self, AsStream};
use crate::engine::{CalibrateError, Calibration, Observer, Probe};
use crate::model::report::Report;
use crate::runtime::Runtime;
use crate::{call, collector};

/// With the environment's settings in force.
#[inline]
pub(crate) fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let runtime = Runtime::new(collector::run);
        Settings::of_environment().store(&runtime);
        runtime
    });
    &RUNTIME
}

/// Whether timing is on.
#[inline]
pub fn is_enabled() -> bool {
    runtime().is_enabled()
}

/// Turns timing on or off while the program runs, whatever `GPUTIME` says.
///
/// Calls that are already under way are timed to their end.
pub fn set_enabled(enabled: bool) {
    runtime().set_enabled(enabled);
}

/// Times everything for `duration` from now, and then goes back to how things were.
///
/// It is for a program that has timing off, and so pays nothing before or after. It returns once the
/// window is open. Calls that begin in the window are timed to their end, for up to a second more.
///
/// It uses CUPTI unless an engine is named. Attaching that, and detaching it, each hold up the
/// program's driver calls until the device has done its work, and for 3 to 50 ms more. In a program
/// that uses graphs CUPTI must stay, and gputime says what that costs.
///
/// So with CUPTI it can hang a program whose kernels wait for later launches, or never end.
pub fn window(duration: Duration) {
    runtime().demand_window(duration.as_nanos().try_into().unwrap_or(Nanos::MAX));
}

/// Where the engine comes and goes, has it stay and time everything for as long as the result lives.
pub(crate) fn keep_engine() -> Option<impl Drop> {
    let runtime = runtime();
    let has_budget = runtime.budget().is_some() && runtime.is_enabled();
    let is_needed = has_budget || runtime.engines.times_in_windows() || !runtime.windows.is_shut();
    is_needed.then(|| runtime.demand_window(0))?
}

/// Starts the engine now, if one has been named or is needed. The default waits for the first timed call, since
/// the program may yet choose another.
pub(crate) fn start_chosen_engine() {
    let runtime = runtime();
    if runtime.budget().is_some() {
        // The first window waits for the program to have something to time.
        let _ = runtime.is_enabled() && !runtime.engines.choice.names_events() && runtime.start();
    } else if runtime.engines.choice.is_made() && runtime.is_enabled() {
        runtime.settle();
    }
}

/// Where the CUPTI engine would find its library, and the library's API version.
///
/// # Errors
///
/// Says why there is none to use.
pub fn find_cupti() -> Result<(String, u32), String> {
    runtime().engines.choice.find_cupti()
}

/// Adds to a report what no event tells: how things stand in the process now.
pub(crate) fn with_status(report: Report) -> Report {
    let runtime = runtime();
    let has_events = !report.functions.is_empty();
    Report {
        engine: if has_events { report.engine } else { runtime.engines.sight().name.to_owned() },
        driver: Some(cuda::status()),
        pending: runtime.queue.pending_calls(),
        unmatched_spans: runtime
            .spans
            .get()
            .filter(|_| !runtime.has_met_span.load(Relaxed))
            .map(ToString::to_string),
        off: !runtime.is_enabled(),
        ..report
    }
}

/// Measures what an empty kernel reads on the stream's device, and from then on takes that off each
/// kernel's time. It is a few microseconds under the events engine, and about one under CUPTI.
///
/// It waits for the stream, loads a small module and takes about 10 ms. Call it once at start-up,
/// while the device is quiet.
///
/// # Errors
///
/// If there is no driver, the stream is being captured, the device is busy or a driver call fails.
/// Timing then goes on as before.
pub fn calibrate(stream: &(impl AsStream + ?Sized)) -> Result<Calibration, CalibrateError> {
    start_chosen_engine();
    let (runtime, _window) = (runtime(), keep_engine());
    let calibration = runtime.engines.calibrate(runtime.sight(), &Probe::new(stream.as_stream())?);
    // It is the collector that lets go of the context again.
    Observer::wake(&runtime);
    calibration
}

/// What a [`flush`] left undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flushed {
    /// Whether all the GPU work enqueued before the flush finished, and was reported, in time.
    pub complete: bool,
    /// How many calls, in the whole process, have returned but have no event yet.
    pub pending: u64,
}

impl Flushed {
    /// That of a process with nothing to flush.
    #[doc(hidden)]
    pub const NOTHING: Self = Self { complete: true, pending: 0 };
}

/// Waits until the GPU work of timed calls has finished and been reported, or for `timeout` if that
/// is sooner. A call whose handle or future is still alive stays pending.
///
/// Call it before the program exits, before destroying a context that gputime knows only by a raw
/// handle, and before a device reset. A complete flush also gives up the events and the keep-alive
/// that gputime holds in each context that no thread is using.
pub fn flush(timeout: Duration) -> Flushed {
    let queue = &runtime().queue;
    let Some(collector) = queue.signals.collector() else {
        return Flushed::NOTHING;
    };
    // A layer that flushes would be waiting for itself.
    let timeout = if call::is_collector() { Duration::ZERO } else { timeout };
    Flushed { complete: queue.signals.flush(collector, timeout), pending: queue.pending_calls() }
}
