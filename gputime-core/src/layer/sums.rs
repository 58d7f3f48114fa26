//! The running figures of one row of a report.

use crate::base::intervals::IntervalSet;
use crate::base::sum::{Weight, add, add_some};
use crate::report::{Device, FirstCall, Operation, Recorder, Row};
use crate::schema::{CallEvent, OpEvent, OpKind, Quality};

/// A union of intervals, some of which may stand for several.
#[derive(Clone, Default)]
struct Union {
    set: IntervalSet,
    summed: u64,
    weighted: u64,
}

impl Union {
    fn insert(&mut self, start: u64, end: u64, weight: Weight) {
        self.set.insert(start, end);
        add(&mut self.summed, end.saturating_sub(start));
        weight.add(&mut self.weighted, end.saturating_sub(start));
    }

    /// The calls that were not sampled are taken to overlap as much as those that were.
    fn length(&self, wall_ns: u64) -> u64 {
        let scaled = u128::from(self.set.length()) * u128::from(self.weighted)
            / u128::from(self.summed.max(1));
        scaled.min(wall_ns.into()) as u64
    }
}

#[derive(Clone, Default)]
pub(super) struct RowSums {
    /// The plain sums, kept in place.
    pub(super) row: Row,
    kinds: [Option<u64>; OpKind::ALL.len()],
    total: Union,
    busy: Option<Union>,
    sampled: bool,
    first: Option<Sample>,
    latency: Recorder,
    gpu_per_call: Recorder,
}

/// One call, as the distributions see it.
#[derive(Clone)]
struct Sample {
    start_ns: u64,
    call: FirstCall,
    whole: bool,
}

impl RowSums {
    pub(super) fn new(row: Row) -> Self {
        Self { row, ..Self::default() }
    }

    pub(super) fn add_call(&mut self, call: &CallEvent) {
        let (row, weight) = (&mut self.row, Weight::new(call.weight));
        if row.calls == 0 && !call.name.is_empty() && row.id.ends_with(&*call.name) {
            row.name = call.name.to_string();
        }
        self.sampled |= weight.get() > 1 || call.sample.is_some();
        row.quality = row.quality.or(call.quality.filter(Quality::is_unknown));
        weight.add(&mut row.calls, 1);
        weight.add_some(&mut row.gpu_self_ns, call.gpu_self_ns);
        if call.recursive {
            return;
        }
        weight.add(&mut row.host_ns, call.host_ns);
        weight.add(&mut row.wait_ns, call.wait_ns);
        weight.add(&mut row.latency_ns, call.total_ns);
        weight.add(&mut row.doubt_ns, call.doubt_ns.unwrap_or(0));
        add(&mut row.captured, call.captured.unwrap_or(0));
        add(&mut row.lost, call.lost);
        weight.add_some(&mut row.gpu_ns, call.gpu_ns);
        weight.add_some(&mut row.queue_ns, call.queue_ns);
        weight.add_some(&mut row.run_ns, call.busy_ns);
        weight.add_some(&mut row.cpu_ns, call.cpu_ns);
        weight.add_some(&mut row.bytes, call.bytes);
        weight.add_some(&mut row.flops, call.flops);
        for (sum, time) in self.kinds.iter_mut().zip(call.by_kind()) {
            weight.add_some(sum, time);
        }
        self.total.insert(call.start_ns, call.start_ns.saturating_add(call.total_ns), weight);

        let mut sample = Sample {
            start_ns: call.start_ns,
            call: FirstCall { total_ns: call.total_ns, host_ns: call.host_ns, gpu_ns: call.gpu_ns },
            whole: call.lost == 0,
        };
        // Calls arrive as they finish, so the first to begin may not be the first to come.
        match &mut self.first {
            None => return self.first = Some(sample),
            Some(first) if sample.start_ns < first.start_ns => std::mem::swap(first, &mut sample),
            Some(_) => {}
        }
        self.latency.record(sample.call.total_ns);
        if let Some(gpu_ns) = sample.call.gpu_ns.filter(|_| sample.whole) {
            self.gpu_per_call.record(gpu_ns);
        }
    }

    /// Counts an operation of the row's calls, or of their callees.
    pub(super) fn add_busy(&mut self, op: &OpEvent) {
        self.busy.get_or_insert_default().insert(op.start_ns, op.end_ns, Weight::new(op.weight));
    }

    /// Counts an operation that no call will count.
    pub(super) fn add_untimed(&mut self, op: &OpEvent, kind: OpKind) {
        let sums = [&mut self.row.gpu_ns, &mut self.row.gpu_self_ns];
        for sum in sums.into_iter().chain(kind.among(&mut self.kinds)) {
            add_some(sum, Some(op.gpu_ns));
        }
    }

    pub(super) fn to_row(&self, wall_ns: u64) -> Row {
        let kinds = OpKind::ALL.into_iter().zip(self.kinds);
        let busy = self.busy.as_ref().zip(self.row.gpu_ns);
        Row {
            total_ns: self.total.length(wall_ns),
            // Operations arrive before their call, which may still be pending.
            busy_ns: busy.map(|(busy, gpu_ns)| busy.length(wall_ns).min(gpu_ns)),
            quality: self.row.quality.or(Quality::of(
                self.row.gpu_ns,
                self.row.doubt_ns,
                self.sampled,
                self.row.lost,
            )),
            kinds_ns: kinds.filter_map(|(kind, ns)| Some((kind, ns?))).collect(),
            first: self.first.as_ref().map(|first| first.call),
            latency: self.latency.distribution(),
            gpu_per_call: self.gpu_per_call.distribution(),
            ..self.row.clone()
        }
    }
}

pub(super) struct OpSums {
    operation: Operation,
    sampled: bool,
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
            doubt_ns: 0,
            quality: Quality::Measured,
            calibrated: false,
            bytes: None,
            grid: text(&first.grid),
            block: text(&first.block),
            duration: Default::default(),
        };
        Self { operation, sampled: false, duration: Recorder::default() }
    }

    pub(super) fn add(&mut self, op: &OpEvent) {
        let (sums, weight) = (&mut self.operation, Weight::new(op.weight));
        self.sampled |= weight.get() > 1;
        sums.calibrated |= op.calibrated;
        weight.add(&mut sums.count, 1);
        weight.add(&mut sums.gpu_ns, op.gpu_ns);
        weight.add(&mut sums.doubt_ns, op.doubt_ns.unwrap_or(0));
        weight.add_some(&mut sums.bytes, op.bytes);
        self.duration.record(op.gpu_ns);
    }

    pub(super) fn to_operation(&self) -> Operation {
        let sums = &self.operation;
        Operation {
            quality: Quality::of(Some(sums.gpu_ns), sums.doubt_ns, self.sampled, 0)
                .unwrap_or(sums.quality),
            duration: self.duration.distribution().unwrap_or_default(),
            ..sums.clone()
        }
    }
}

#[derive(Default)]
pub(super) struct DeviceSums {
    name: String,
    gpu_ns: u64,
    busy: Union,
}

impl DeviceSums {
    pub(super) fn add(&mut self, op: &OpEvent) {
        if self.name.is_empty() {
            self.name.push_str(&op.device_name);
        }
        Weight::new(op.weight).add(&mut self.gpu_ns, op.gpu_ns);
        self.busy.insert(op.start_ns, op.end_ns, Weight::new(op.weight));
    }

    pub(super) fn to_device(&self, index: u64, wall_ns: u64) -> Device {
        Device {
            index,
            name: self.name.clone(),
            gpu_ns: self.gpu_ns,
            busy_ns: self.busy.length(wall_ns),
        }
    }
}
