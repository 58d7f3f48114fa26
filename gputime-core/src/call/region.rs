//! The streams that are timed as a whole while a call runs.

use super::frame::Region;
use super::local::Local;
use crate::cuda::{AsStream, HeldStream, RawStream};
use crate::engine::{Load, Shape, Stopwatch, Work};
use crate::model::reading::Miss;
use crate::model::schema::{Loss, OpKind};
use crate::queue::CallRecord;

impl Region {
    pub(super) fn new(stream: RawStream<'_>, lasts: bool) -> Self {
        Self { stream: HeldStream::new(stream, lasts), open: None }
    }

    pub(super) fn open(&mut self, call: &CallRecord, local: &Local) {
        // What its events cost is known as they are read.
        local.end_lap(true);
        self.open = (!call.owner.sight.sees_all).then(|| self.start(call, local));
    }

    pub(super) fn close(&mut self, call: &mut CallRecord, local: &Local) {
        let Some(mut open) = self.open.take() else {
            return;
        };
        local.end_lap(true);
        // If the capture has ended since, the work that followed it was not timed.
        if let Err(Miss::Captured) = open
            && let Ok(mut trial) = self.start(call, local)
        {
            trial.cancel(&local.engine);
            call.tally.losses.add(Loss::CaptureBoundary, 1);
        }
        local.submit(
            call,
            open.as_mut()
                .map_err(|miss| *miss)
                .and_then(|stopwatch| stopwatch.stop(&local.engine, None)),
        );
    }

    fn start(&self, call: &CallRecord, local: &Local) -> Result<Stopwatch, Miss> {
        let stream = self.stream.as_ref().ok_or(Miss::Lost(Loss::BorrowedStream))?;
        let (name, kind) = (call.owner.path.site.name, OpKind::Region);
        local.start(stream.as_stream(), Work { name, kind, shape: Shape::Region, load: Load::Any })
    }
}
