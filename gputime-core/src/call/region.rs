//! The streams that are timed as a whole while a call runs.

use super::spares::Spares;
use super::submit::{count_miss, start_stopwatch, submit};
use crate::collector::CallRecord;
use crate::driver::{AsStream, HeldStream, RawStream};
use crate::engine::events::{Load, Shape, Stopwatch};
use crate::engine::{Miss, cupti};
use crate::schema::{Loss, OpKind};

thread_local! {
    /// Empty lists to use again, so that a call with a region allocates nothing.
    static SPARE: Spares<Vec<Region>, 64> = const { Spares::new() };
}

/// Kept on the heap, because most calls have none and a call's data is moved several times.
#[derive(Default)]
pub(super) struct Regions(Vec<Region>);

struct Region {
    /// `None` if it might be destroyed before the call ends.
    stream: Option<HeldStream>,
    open: Option<Result<Stopwatch, Miss>>,
}

impl Regions {
    pub(super) fn add(&mut self, stream: RawStream<'_>, lasts: bool) {
        if self.0.capacity() == 0 {
            self.0 = Spares::take(&SPARE);
        }
        self.0.push(Region { stream: HeldStream::new(stream, lasts), open: None });
    }

    #[inline(always)]
    pub(super) fn open(&mut self) {
        self.0.iter_mut().for_each(Region::open);
    }

    #[inline(always)]
    pub(super) fn close(&mut self, call: &mut CallRecord) {
        self.0.iter_mut().rev().for_each(|region| region.close(call));
    }

    fn recycle(&mut self) {
        self.0.clear();
        Spares::keep(&SPARE, std::mem::take(&mut self.0));
    }
}

impl Drop for Regions {
    #[inline]
    fn drop(&mut self) {
        if self.0.capacity() > 0 {
            self.recycle();
        }
    }
}

impl Region {
    fn start(&self) -> Result<Stopwatch, Miss> {
        let stream = self.stream.as_ref().ok_or(Miss::Lost(Loss::BorrowedStream))?;
        start_stopwatch(stream.as_stream(), Shape::Region, Load::Any)
    }

    #[inline(never)]
    fn open(&mut self) {
        self.open = (!cupti::is_attached()).then(|| self.start());
    }

    #[inline(never)]
    fn close(&mut self, call: &mut CallRecord) {
        let Some(mut open) = self.open.take() else {
            return;
        };
        // If the capture has ended since, the work that followed it was not timed.
        if matches!(open, Err(Miss::Captured)) && self.start().is_ok() {
            count_miss(call, Miss::Lost(Loss::CaptureBoundary));
        }
        let stopped = open.as_mut().map_err(|miss| *miss).and_then(Stopwatch::stop);
        submit(call, call.owner.path.site.name, OpKind::Region, None, stopped);
    }
}
