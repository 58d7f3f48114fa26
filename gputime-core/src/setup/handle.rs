//! The user's handle to what a layer has added up.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::base::warn;
use crate::layer::{Aggregator, Totals};
use crate::model::report::Report;
use crate::{process, sys};

/// Under a second, to leave time for building the report.
const PATIENCE: Duration = Duration::from_millis(950);

/// Gets reports from a layer.
///
/// If a JSON file is set, it is written by each [`report`](Self::report), and again when the last
/// clone of the handle is dropped.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    totals: Totals,
    json: Option<PathBuf>,
    complained: AtomicBool,
}

impl Handle {
    /// It saves its reports to `json`.
    pub(super) fn new(totals: Totals, json: Option<PathBuf>) -> Self {
        Self(Arc::new(Shared { totals, json, complained: AtomicBool::new(false) }))
    }

    /// Waits at most a second for pending work, and reports on everything since the start.
    pub fn report(&self) -> Report {
        self.0.report()
    }

    /// Reports on everything that has finished since the start. It never waits for the GPU.
    pub fn snapshot(&self) -> Report {
        self.0.read(Totals::since_start)
    }

    /// Reports on what has finished since this was last called, or else since the start. It never
    /// waits for the GPU.
    pub fn interval(&self) -> Report {
        self.0.read(Totals::interval)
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
        process::flush(PATIENCE);
        let report = self.read(Totals::since_start);
        let is_off = report.off && report.functions.is_empty();
        if let Some(path) = self.json.as_ref().filter(|_| !is_off)
            && let Err(error) = report.save(path)
            && !self.complained.swap(true, Relaxed)
        {
            warn(format_args!("cannot write the report to {path:?}: {error}"));
        }
        report
    }

    fn read(&self, report: fn(&Totals) -> Report) -> Report {
        if sys::is_forked_child() {
            return Report { off: true, ..Aggregator::default().report() };
        }
        let unmatched_group_by =
            process::runtime().group_by.get().filter(|_| self.totals.lacks_groups()).cloned();
        process::with_status(Report { unmatched_group_by, ..report(&self.totals) })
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
