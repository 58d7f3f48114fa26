//! The figures of a device.

use super::busy::Busy;
use crate::layer::sample::Scales;
use crate::layer::tally::{By, Tally, Weight};
use crate::model::report::{Device, LAUNCH_GAP_NS};
use crate::model::schema::{OpEvent, OpKind};

#[derive(Default)]
pub(in crate::layer) struct DeviceSums {
    name: String,
    uuid: String,
    gpu: Tally,
    doubt: Tally,
    pub(in crate::layer) busy: Busy,
    /// Without the copies.
    computing: Busy,
    /// With the staging of copies.
    staged: Busy,
    /// With each of those begun earlier by the time that launching it may take.
    fed: Busy,
    peak_bandwidth: Option<u64>,
}

impl DeviceSums {
    pub(in crate::layer) fn add(&mut self, op: &OpEvent, weight: Weight) {
        if self.name.is_empty() {
            self.name.push_str(&op.device_name);
            self.uuid.push_str(&op.device_uuid);
        }
        self.gpu.add(weight, op.gpu_ns);
        self.doubt.add(weight, op.doubt_ns);
        self.peak_bandwidth = self.peak_bandwidth.or(op.peak_bandwidth);
        self.busy.add(op.start_ns, op.end_ns, weight);
        let (start, end) = match (op.staging_ns.unwrap_or(0), op.kind) {
            (staging_ns, Some(OpKind::D2h)) => (op.start_ns, op.end_ns.saturating_add(staging_ns)),
            (staging_ns, _) => (op.start_ns.saturating_sub(staging_ns), op.end_ns),
        };
        self.staged.add(start, end, weight);
        self.fed.add(start.saturating_sub(LAUNCH_GAP_NS), end, weight);
        if !op.kind.is_some_and(OpKind::is_copy) {
            self.computing.add(op.start_ns, op.end_ns, weight);
        }
    }

    pub(in crate::layer) fn to_device(&self, index: u64, scales: &Scales) -> Device {
        let (busy_ns, doubt_ns) =
            (self.busy.length(scales).unwrap_or(0), self.doubt.sum(scales, By::Gpu));
        let range = |[low, high]: [u64; 2]| {
            let timed = self.busy.set.length().saturating_sub(self.doubt.timed());
            let low = timed.max((low as f64 / scales.lanes) as u64);
            [low.min(busy_ns), high.min(scales.wall_ns).max(busy_ns)]
        };
        let [computing_ns, staged_ns, fed_ns] =
            [&self.computing, &self.staged, &self.fed].map(|set| set.length(scales).unwrap_or(0));
        Device {
            index,
            name: self.name.clone(),
            uuid: Some(self.uuid.clone()).filter(|uuid| !uuid.is_empty()),
            gpu_ns: self.gpu.sum(scales, By::Gpu),
            doubt_ns,
            busy_ns,
            busy_range_ns: self
                .gpu
                .range(scales, doubt_ns)
                .map(|ends| range(scales.with_unseen(ends))),
            computing_ns: Some(computing_ns.min(busy_ns)),
            copying_ns: Some(staged_ns.saturating_sub(computing_ns)),
            launch_gaps_ns: Some(fed_ns.saturating_sub(staged_ns)),
            wall_ns: None,
            peak_bandwidth: self.peak_bandwidth,
        }
    }
}
