//! The running figures of one row of a report.

use std::collections::BTreeMap;

use super::sample::Scales;
use super::tally::{By, Tally, Weight};
use crate::base::intervals::IntervalSet;
use crate::base::sum::add;
use crate::report::{Device, FirstCall, Operation, Recorder, Row};
use crate::schema::{CallEvent, OpEvent, OpKind, Quality};

/// A union of operations' intervals, some of which may stand for several.
#[derive(Clone, Default)]
struct Busy {
    set: IntervalSet,
    summed: Tally,
}

impl Busy {
    fn add(&mut self, op: &OpEvent, weight: Weight) {
        self.set.insert(op.start_ns, op.end_ns);
        self.summed.add(weight, op.end_ns.saturating_sub(op.start_ns));
    }

    fn length(&self, scales: &Scales) -> Option<u64> {
        let summed = self.summed.scaled(scales, By::Gpu)?;
        Some(scaled_union(&self.set, self.summed.timed(), summed, scales))
    }
}

/// The calls that were not sampled are taken to overlap as much as those that were.
fn scaled_union(set: &IntervalSet, timed: u64, all: u64, scales: &Scales) -> u64 {
    let scaled = u128::from(set.length()) * u128::from(all) / u128::from(timed.max(1));
    scaled.min(scales.wall_ns.into()) as u64
}

#[derive(Clone, Default)]
pub(super) struct RowSums {
    /// Its names, and the figures that are never scaled.
    pub(super) row: Row,
    calls: Tally,
    host: Tally,
    wait: Tally,
    cpu: Tally,
    /// How long the work went on after the return.
    after_return: Tally,
    gpu: Tally,
    gpu_self: Tally,
    doubt: Tally,
    queue: Tally,
    run: Tally,
    bytes: Tally,
    flops: Tally,
    kinds: [Tally; OpKind::ALL.len()],
    total: IntervalSet,
    busy: Busy,
    sampled: bool,
    first: Option<OneCall>,
    latency: Recorder,
    gpu_per_call: Recorder,
    /// Until a call has doubt, it would be a copy of `gpu_per_call`.
    least_gpu_per_call: Option<Recorder>,
}

/// One call, as the distributions see it.
#[derive(Clone)]
struct OneCall {
    start_ns: u64,
    call: FirstCall,
    doubt_ns: u64,
    whole: bool,
}

impl RowSums {
    pub(super) fn new(row: Row) -> Self {
        Self { row, ..Self::default() }
    }

    pub(super) fn add_call(&mut self, call: &CallEvent, weight: Weight) {
        let row = &mut self.row;
        if self.first.is_none() && !call.name.is_empty() && row.id.ends_with(&*call.name) {
            row.name = call.name.to_string();
        }
        self.sampled |= call.is_sampled();
        row.quality = row.quality.or(call.quality.filter(Quality::is_unknown));
        self.calls.add(weight, 1);
        self.gpu_self.add(weight, call.gpu_self_ns);
        if call.recursive {
            return;
        }
        add(&mut row.captured, call.captured.unwrap_or(0));
        add(&mut row.lost, call.lost);
        self.host.add(weight, call.host_ns);
        self.wait.add(weight, call.wait_ns);
        self.cpu.add(weight, call.cpu_ns);
        self.after_return.add(weight, call.total_ns.saturating_sub(call.host_ns));
        self.gpu.add(weight, call.gpu_ns);
        self.doubt.add(weight, call.doubt_ns);
        self.queue.add(weight, call.queue_ns);
        self.run.add(weight, call.busy_ns);
        self.bytes.add(weight, call.bytes);
        self.flops.add(weight, call.flops);
        for (sum, time) in self.kinds.iter_mut().zip(call.by_kind()) {
            sum.add(weight, time);
        }
        self.total.insert(call.start_ns, call.start_ns.saturating_add(call.total_ns));
        self.record(OneCall {
            start_ns: call.start_ns,
            call: FirstCall { total_ns: call.total_ns, host_ns: call.host_ns, gpu_ns: call.gpu_ns },
            doubt_ns: call.doubt_ns.unwrap_or(0),
            whole: call.lost == 0,
        });
    }

    fn record(&mut self, mut one: OneCall) {
        // Calls arrive as they finish, so the first to begin may not be the first to come.
        match &mut self.first {
            None => return self.first = Some(one),
            Some(first) if one.start_ns < first.start_ns => std::mem::swap(first, &mut one),
            Some(_) => {}
        }
        self.latency.record(one.call.total_ns);
        if let Some(gpu_ns) = one.call.gpu_ns.filter(|_| one.whole) {
            if one.doubt_ns > 0 || self.least_gpu_per_call.is_some() {
                let least =
                    self.least_gpu_per_call.get_or_insert_with(|| self.gpu_per_call.clone());
                least.record(gpu_ns.saturating_sub(one.doubt_ns));
            }
            self.gpu_per_call.record(gpu_ns);
        }
    }

    /// Counts an operation of the row's calls, or of their callees.
    pub(super) fn add_busy(&mut self, op: &OpEvent, weight: Weight) {
        self.busy.add(op, weight);
    }

    /// Counts an operation that no call will count.
    pub(super) fn add_untimed(&mut self, op: &OpEvent, kind: OpKind, weight: Weight) {
        for sum in
            [&mut self.gpu, &mut self.gpu_self].into_iter().chain(kind.among(&mut self.kinds))
        {
            sum.add(weight, op.gpu_ns);
        }
        self.doubt.add(weight, op.doubt_ns);
    }

    pub(super) fn to_row(&self, scales: &Scales) -> Row {
        let gpu = |tally: &Tally| tally.scaled(scales, By::Gpu);
        let (gpu_ns, doubt_ns) = (gpu(&self.gpu), self.doubt.sum(scales, By::Gpu));
        let host_ns = self.host.sum(scales, By::Host);
        let latency_ns = host_ns.saturating_add(self.after_return.sum(scales, By::Gpu));
        let run_ns = gpu(&self.run).map(|ns| ns.min(latency_ns));
        let kinds = OpKind::ALL.into_iter().zip(&self.kinds);
        let quality = Quality::of(gpu_ns, doubt_ns, self.sampled, self.row.lost);
        Row {
            calls: self.calls.sum(scales, By::Count),
            host_ns,
            wait_ns: self.wait.sum(scales, By::Host),
            cpu_ns: self.cpu.scaled(scales, By::Host),
            latency_ns,
            total_ns: self.total_ns(host_ns, latency_ns, scales),
            gpu_ns,
            gpu_self_ns: gpu(&self.gpu_self),
            gpu_range_ns: self.gpu.range(scales, doubt_ns).filter(|_| self.sampled),
            doubt_ns,
            // Operations arrive before their call, which may still be pending.
            busy_ns: self.busy.length(scales).zip(gpu_ns).map(|(busy, gpu)| busy.min(gpu)),
            queue_ns: gpu(&self.queue).map(|ns| ns.min(latency_ns - run_ns.unwrap_or(0))),
            run_ns,
            // Scaled as the GPU time is, so that the rates are those that were measured.
            bytes: gpu(&self.bytes),
            flops: gpu(&self.flops),
            quality: self.row.quality.or(quality),
            kinds_ns: BTreeMap::from_iter(kinds.filter_map(|(kind, sum)| Some((kind, gpu(sum)?)))),
            first: self.first.as_ref().map(|first| first.call),
            latency: self.latency.distribution(),
            gpu_per_call: self.gpu_per_call.distribution(),
            least_gpu_per_call: self.least_gpu_per_call.as_ref().and_then(Recorder::distribution),
            ..self.row.clone()
        }
    }

    fn total_ns(&self, host_ns: u64, latency_ns: u64, scales: &Scales) -> u64 {
        let timed = self.host.timed().saturating_add(self.after_return.timed());
        let total_ns = scaled_union(&self.total, timed, latency_ns, scales);
        // Only calls that run side by side have a union that is shorter than their host time.
        if self.total.length() < self.host.timed() {
            return total_ns;
        }
        total_ns.max(if scales.is_whole { host_ns.min(scales.wall_ns) } else { host_ns })
    }
}

pub(super) struct OpSums {
    /// Its names, and the figures that are never scaled.
    operation: Operation,
    count: Tally,
    gpu: Tally,
    doubt: Tally,
    bytes: Tally,
    duration: Recorder,
}

impl OpSums {
    pub(super) fn new(function: &str, name: &str, kind: OpKind, first: &OpEvent) -> Self {
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let operation = Operation {
            function: function.to_owned(),
            name: name.to_owned(),
            kind,
            count: 0,
            gpu_ns: 0,
            gpu_range_ns: None,
            doubt_ns: 0,
            quality: Quality::Measured,
            calibrated: false,
            bytes: None,
            grid: text(&first.grid),
            block: text(&first.block),
            duration: Default::default(),
        };
        let [count, gpu, doubt, bytes] = Default::default();
        Self { operation, count, gpu, doubt, bytes, duration: Recorder::default() }
    }

    pub(super) fn add(&mut self, op: &OpEvent, weight: Weight) {
        self.operation.calibrated |= op.calibrated;
        self.count.add(weight, 1);
        self.gpu.add(weight, op.gpu_ns);
        self.doubt.add(weight, op.doubt_ns);
        self.bytes.add(weight, op.bytes);
        self.duration.record(op.gpu_ns);
    }

    pub(super) fn to_operation(&self, scales: &Scales) -> Operation {
        let (gpu_ns, doubt_ns) = (self.gpu.sum(scales, By::Gpu), self.doubt.sum(scales, By::Gpu));
        let count = self.count.sum(scales, By::Count);
        let gpu_range_ns = self.gpu.range(scales, doubt_ns);
        let sampled =
            count > self.count.timed() || gpu_range_ns.is_some_and(|[_, high]| high > gpu_ns);
        Operation {
            count,
            gpu_ns,
            gpu_range_ns: gpu_range_ns.filter(|_| sampled),
            doubt_ns,
            bytes: self.bytes.scaled(scales, By::Gpu),
            quality: Quality::of(Some(gpu_ns), doubt_ns, sampled, 0).unwrap_or(Quality::Measured),
            duration: self.duration.distribution().unwrap_or_default(),
            ..self.operation.clone()
        }
    }
}

#[derive(Default)]
pub(super) struct DeviceSums {
    name: String,
    gpu: Tally,
    doubt: Tally,
    busy: Busy,
}

impl DeviceSums {
    pub(super) fn add(&mut self, op: &OpEvent, weight: Weight) {
        if self.name.is_empty() {
            self.name.push_str(&op.device_name);
        }
        self.gpu.add(weight, op.gpu_ns);
        self.doubt.add(weight, op.doubt_ns);
        self.busy.add(op, weight);
    }

    pub(super) fn to_device(&self, index: u64, scales: &Scales) -> Device {
        let (busy_ns, doubt_ns) =
            (self.busy.length(scales).unwrap_or(0), self.doubt.sum(scales, By::Gpu));
        let range = |[low, high]: [u64; 2]| {
            let timed = self.busy.set.length().saturating_sub(self.doubt.timed());
            let low = timed.max((low as f64 / scales.lanes) as u64);
            [low.min(busy_ns), high.min(scales.wall_ns).max(busy_ns)]
        };
        Device {
            index,
            name: self.name.clone(),
            gpu_ns: self.gpu.sum(scales, By::Gpu),
            doubt_ns,
            busy_ns,
            busy_range_ns: self.gpu.range(scales, doubt_ns).map(range),
        }
    }
}
