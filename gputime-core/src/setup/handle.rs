//! The user's handle to what a layer has added up.

use std::fmt;
use std::sync::Arc;

use super::report_file::Occasion;
use super::saver::Saver;
use super::status::{catch_up, read};
use crate::layer::Totals;
use crate::model::report::Report;

/// Gets reports from a layer.
///
/// If a JSON file is set, it is saved about once a second, by each [`report`](Self::report), and a
/// last time when the last clone of the handle is dropped. If nothing has been timed by then, saving
/// goes on without a handle until the program exits.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    totals: Totals,
    saver: Option<Saver>,
}

impl Handle {
    pub(super) fn new(totals: Totals, saver: Option<Saver>) -> Self {
        Self(Arc::new(Shared { totals, saver }))
    }

    /// Waits at most a second for pending work, and reports on everything since the start.
    pub fn report(&self) -> Report {
        self.0.report(Occasion::Asked)
    }

    /// Reports on everything that has finished since the start. It never waits for the GPU.
    pub fn snapshot(&self) -> Report {
        read(&self.0.totals, Totals::since_start)
    }

    /// Reports on what has finished since this was last called, or else since the start. It never
    /// waits for the GPU.
    pub fn interval(&self) -> Report {
        read(&self.0.totals, Totals::interval)
    }

    /// The last report, without a second wait when the handle is dropped.
    pub(super) fn into_report(self) -> Report {
        match Arc::try_unwrap(self.0) {
            Ok(mut shared) => {
                let report = shared.report(Occasion::End);
                shared.saver = None;
                report
            }
            Err(shared) => shared.report(Occasion::Asked),
        }
    }
}

impl Shared {
    fn report(&self, occasion: Occasion) -> Report {
        catch_up();
        match &self.saver {
            Some(saver) => saver.save(occasion),
            None => read(&self.totals, Totals::since_start),
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(saver) = &self.saver {
            catch_up();
            if !read(&self.totals, Totals::since_start).functions.is_empty() {
                saver.save(Occasion::End);
            }
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = self.0.saver.as_ref().map(Saver::place);
        f.debug_struct("Handle").field("json", &json).finish_non_exhaustive()
    }
}
