//! The streams that are timed as a whole while a call runs.

use super::local::Local;
use crate::cuda::{AsStream, HeldStream, RawStream};
use crate::engine::{Load, Shape, Stopwatch, Work};
use crate::model::reading::Miss;
use crate::model::schema::{Loss, OpKind};
use crate::queue::CallRecord;

/// Kept on the heap, because most calls have none and a call's data is moved several times. The
/// list is used again, so that a call with a region allocates nothing.
#[derive(Default)]
pub(super) struct Regions(Vec<Region>);

pub(super) struct Region {
    /// `None` if it might be destroyed before the call ends.
    stream: Option<HeldStream>,
    open: Option<Result<Stopwatch, Miss>>,
}

impl Regions {
    pub(super) fn add(&mut self, stream: RawStream<'_>, lasts: bool) {
        if self.0.capacity() == 0 {
            self.0 = Local::with(|local| local.spare_regions.take()).flatten().unwrap_or_default();
        }
        self.0.push(Region { stream: HeldStream::new(stream, lasts), open: None });
    }

    pub(super) fn open(&mut self, call: &CallRecord, local: &Local) {
        for region in &mut self.0 {
            let is_needed = !local.runtime.engines.sight().sees_all;
            region.open = is_needed.then(|| region.start(call, local));
        }
    }

    pub(super) fn close(&mut self, call: &mut CallRecord, local: &Local) {
        for region in self.0.iter_mut().rev() {
            let Some(open) = region.open.take() else {
                continue;
            };
            // If the capture has ended since, the work that followed it was not timed.
            if let Err(Miss::Captured) = open
                && let Ok(trial) = region.start(call, local)
            {
                trial.cancel(&local.engine);
                call.tally.losses.add(Loss::CaptureBoundary, 1);
            }
            local.submit(call, open.and_then(|stopwatch| stopwatch.stop(&local.engine, None)));
        }
    }
}

impl Drop for Regions {
    fn drop(&mut self) {
        if self.0.capacity() > 0 {
            self.0.clear();
            Local::with(|local| local.spare_regions.keep(std::mem::take(&mut self.0)));
        }
    }
}

impl Region {
    fn start(&self, call: &CallRecord, local: &Local) -> Result<Stopwatch, Miss> {
        let stream = self.stream.as_ref().ok_or(Miss::Lost(Loss::BorrowedStream))?;
        let (name, kind) = (call.owner.path.site.name, OpKind::Region);
        local.start(stream.as_stream(), Work { name, kind, shape: Shape::Region, load: Load::Any })
    }
}
