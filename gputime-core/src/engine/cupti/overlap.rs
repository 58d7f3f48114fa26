//! Sets each record against the one ahead of it on its stream. A kernel may begin before that has ended.
//!
//! A programmatic dependent launch does that, and then waits for an unknown part of the overlap.

use rustc_hash::FxHashMap;

use crate::base::{MICROSECOND, Nanos};
use crate::cuda::cupti::Activity;
use crate::model::schema::OpKind;

/// Less than this is within the error of a reading.
const LEAST: Nanos = 2 * MICROSECOND;
pub(super) const MOST_STREAMS: usize = 4096;

/// Both by device and stream.
#[derive(Default)]
pub(super) struct Overlaps {
    /// The start and end of the kernel that ends last.
    kernels: FxHashMap<(Option<u32>, u32), (u64, u64)>,
    /// When the last record of any kind ended.
    ends: FxHashMap<(Option<u32>, u32), u64>,
}

impl Overlaps {
    /// When the record before this one ended, or zero. Give it records in the order of their starts.
    pub(super) fn free_before(&mut self, activity: &Activity) -> u64 {
        if self.ends.len() > MOST_STREAMS {
            self.ends.clear();
        }
        self.ends.insert((activity.device, activity.stream), activity.end).unwrap_or(0)
    }

    /// How long a kernel ran beside an earlier one. Give it records in the order of their starts.
    pub(super) fn of(
        &mut self,
        &Activity { kind, start, end, device, stream, .. }: &Activity,
    ) -> Nanos {
        if kind != OpKind::Kernel || start == 0 || end < start {
            return 0;
        }
        if self.kernels.len() >= MOST_STREAMS {
            self.kernels.retain(|_, (_, last_end)| *last_end > start);
        }
        let last = self.kernels.entry((device, stream)).or_default();
        let overlap = if last.0 <= start { last.1.min(end).saturating_sub(start) } else { 0 };
        // One that starts before the last means that the clock has stepped back.
        if end > last.1 || start < last.0 {
            *last = (start, end);
        }
        Nanos::try_from(overlap).ok().filter(|overlap| *overlap >= LEAST).unwrap_or(0)
    }
}
