//! Finds kernels that began before the one ahead of them on their stream had ended.
//!
//! A programmatic dependent launch does that, and then waits for an unknown part of the overlap.

use rustc_hash::FxHashMap;

use crate::base::{MICROSECOND, Nanos};
use crate::cuda::cupti::Activity;
use crate::model::schema::OpKind;

/// Less than this is within the error of a reading.
const LEAST: Nanos = 2 * MICROSECOND;
pub(super) const MOST_STREAMS: usize = 4096;

/// By device and stream, the start and end of the kernel that ends last.
#[derive(Default)]
pub(super) struct Overlaps(FxHashMap<(Option<u32>, u32), (u64, u64)>);

impl Overlaps {
    /// How long a kernel ran beside an earlier one. Give it records in the order of their starts.
    pub(super) fn of(
        &mut self,
        &Activity { kind, start, end, device, stream, .. }: &Activity,
    ) -> Nanos {
        if kind != OpKind::Kernel || start == 0 || end < start {
            return 0;
        }
        if self.0.len() >= MOST_STREAMS {
            self.0.retain(|_, (_, last_end)| *last_end > start);
        }
        let last = self.0.entry((device, stream)).or_default();
        let overlap = if last.0 <= start { last.1.min(end).saturating_sub(start) } else { 0 };
        // One that starts before the last means that the clock has stepped back.
        if end > last.1 || start < last.0 {
            *last = (start, end);
        }
        Nanos::try_from(overlap).ok().filter(|overlap| *overlap >= LEAST).unwrap_or(0)
    }
}
