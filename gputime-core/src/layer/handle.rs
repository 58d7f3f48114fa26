//! The layer, and the user's handle to what it has added up.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracing::Subscriber;
use tracing_subscriber::layer::{Context, Layer};

use super::Aggregator;
use crate::base::{lock, settings, warn};
use crate::driver::{self, process};
use crate::report::Report;
use crate::schema::Event;
use crate::{collector, engine};

/// Under a second, to leave time for building the report.
const PATIENCE: Duration = Duration::from_millis(950);

#[derive(Default)]
struct State {
    since_start: Aggregator,
    /// Kept only once someone has asked for an interval.
    since_mark: Option<Aggregator>,
}

struct Summing(Arc<Mutex<State>>);

impl<S: Subscriber> Layer<S> for Summing {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        Event::read(event, |event| {
            let State { since_start, since_mark } = &mut *lock(&self.0);
            since_start.add(event);
            since_mark.iter_mut().for_each(|aggregator| aggregator.add(event));
        });
    }
}

/// The layer, still without its filter, and a handle that saves reports to `json`.
pub(crate) fn layer<S: Subscriber>(json: Option<PathBuf>) -> (impl Layer<S> + Send + Sync, Handle) {
    let state = Arc::<Mutex<State>>::default();
    let shared = Shared { state: Arc::clone(&state), json, complained: AtomicBool::new(false) };
    (Summing(state), Handle(Arc::new(shared)))
}

/// Gets reports from a layer.
///
/// If a JSON file is set, it is written by each [`report`](Self::report), and again when the last
/// clone of the handle is dropped.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    state: Arc<Mutex<State>>,
    json: Option<PathBuf>,
    complained: AtomicBool,
}

impl Handle {
    /// Waits at most a second for pending work, and reports on everything since the start.
    pub fn report(&self) -> Report {
        self.0.report()
    }

    /// Reports on everything that has finished since the start. It never waits for the GPU.
    pub fn snapshot(&self) -> Report {
        self.0.read(|state| state.since_start.report())
    }

    /// Reports on what has finished since this was last called, or else since the start. It never
    /// waits for the GPU.
    pub fn interval(&self) -> Report {
        self.0.read(|state| {
            let ending = state.since_mark.as_ref().unwrap_or(&state.since_start);
            let report = ending.report();
            state.since_mark = Some(ending.next());
            report
        })
    }

    /// The last report, without a second wait when the handle is dropped.
    pub(crate) fn into_report(self) -> Report {
        match Arc::try_unwrap(self.0) {
            Ok(mut shared) => {
                let report = shared.report();
                shared.json = None;
                report
            }
            Err(shared) => shared.report(),
        }
    }
}

impl Shared {
    fn report(&self) -> Report {
        collector::flush(PATIENCE);
        let report = self.read(|state| state.since_start.report());
        let is_off = !settings::is_enabled() && report.functions.is_empty();
        if let Some(path) = self.json.as_ref().filter(|_| !is_off)
            && let Err(error) = report.save(path)
            && !self.complained.swap(true, Relaxed)
        {
            warn(format_args!("cannot write the report to {path:?}: {error}"));
        }
        report
    }

    fn read(&self, report: impl FnOnce(&mut State) -> Report) -> Report {
        if process::is_forked_child() {
            return Report { off: true, ..Aggregator::default().report() };
        }
        let mut state = lock(&self.state);
        let (report, lacks_groups) = (report(&mut state), state.since_start.lacks_groups());
        drop(state);
        Report {
            engine: engine::name().to_owned(),
            driver: Some(driver::status()),
            pending: collector::pending_calls(),
            off: !settings::is_enabled(),
            unmatched_group_by: settings::group_by().filter(|_| lacks_groups).map(str::to_owned),
            ..report
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.json.is_some() {
            self.report();
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("json", &self.0.json).finish_non_exhaustive()
    }
}
