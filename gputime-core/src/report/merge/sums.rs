//! The figures of one row, over several processes.

use std::collections::BTreeMap;

use crate::base::sum::{add, add_some};
use crate::report::{Operation, Recorder, Row};
use crate::schema::{OpKind, Quality};

/// A sum has a range if some term is an estimate, and each such term has one.
#[derive(Default)]
pub(super) struct RangeSum {
    ends: [u64; 2],
    has_one: bool,
    lacks_one: bool,
}

impl RangeSum {
    pub(super) fn add(
        &mut self,
        gpu_ns: Option<u64>,
        doubt_ns: u64,
        range: Option<[u64; 2]>,
        sampled: bool,
    ) {
        let Some(gpu_ns) = gpu_ns else {
            return;
        };
        self.has_one |= range.is_some();
        self.lacks_one |= range.is_none() && sampled;
        let ends = range.unwrap_or([gpu_ns.saturating_sub(doubt_ns), gpu_ns]);
        self.ends.iter_mut().zip(ends).for_each(|(sum, end)| add(sum, end));
    }

    pub(super) fn finish(&self) -> Option<[u64; 2]> {
        (self.has_one && !self.lacks_one).then_some(self.ends)
    }
}

pub(super) fn add_each<K: Ord + Copy>(sums: &mut BTreeMap<K, u64>, amounts: &BTreeMap<K, u64>) {
    amounts.iter().for_each(|(key, amount)| add(sums.entry(*key).or_default(), *amount));
}

#[derive(Default)]
pub(super) struct RowSum {
    row: Row,
    sampled: bool,
    lacks_busy: bool,
    latency: Recorder,
    gpu_per_call: Recorder,
    range: RangeSum,
    least_gpu_per_call: Recorder,
    /// Some process has doubt, and does not say in which calls.
    lacks_least: bool,
}

impl RowSum {
    pub(super) fn name(&mut self, id: String, row: &Row) {
        if self.row.id.is_empty() {
            self.row.name = if id == row.id { &row.name } else { &id }.clone();
            self.row.id = id;
        }
    }

    pub(super) fn add(&mut self, id: String, row: &Row) {
        self.name(id, row);
        let sum = &mut self.row;
        add(&mut sum.calls, row.calls);
        add(&mut sum.host_ns, row.host_ns);
        add(&mut sum.wait_ns, row.wait_ns);
        add(&mut sum.total_ns, row.total_ns);
        add(&mut sum.latency_ns, row.latency_ns);
        add(&mut sum.doubt_ns, row.doubt_ns);
        add(&mut sum.captured, row.captured);
        add(&mut sum.lost, row.lost);
        add_some(&mut sum.gpu_ns, row.gpu_ns);
        add_some(&mut sum.gpu_self_ns, row.gpu_self_ns);
        add_some(&mut sum.busy_ns, row.busy_ns);
        add_some(&mut sum.cpu_ns, row.cpu_ns);
        add_some(&mut sum.queue_ns, row.queue_ns);
        add_some(&mut sum.run_ns, row.run_ns);
        add_some(&mut sum.bytes, row.bytes);
        add_some(&mut sum.flops, row.flops);
        add_each(&mut sum.kinds_ns, &row.kinds_ns);
        // Every process pays for its own start-up, so no first call joins the distributions.
        sum.first = sum.first.into_iter().chain(row.first).max_by_key(|first| first.total_ns);
        self.sampled |= row.quality == Some(Quality::Estimate);
        sum.quality = sum.quality.or(row.quality.filter(Quality::is_unknown));
        self.lacks_busy |= row.gpu_ns.is_some() && row.busy_ns.is_none();
        row.latency.iter().for_each(|part| self.latency.absorb(part));
        row.gpu_per_call.iter().for_each(|part| self.gpu_per_call.absorb(part));
        add_some(&mut sum.unexplained_wait_ns, row.unexplained_wait_ns);
        // `partial` does not say whether it is also an estimate.
        let sampled = matches!(row.quality, Some(Quality::Estimate | Quality::Partial));
        self.range.add(row.gpu_ns, row.doubt_ns, row.gpu_range_ns, sampled);
        self.lacks_least |= row.doubt_ns > 0 && row.least_gpu_per_call.is_none();
        if let Some(part) = row.least_gpu_per_call.as_ref().or(row.gpu_per_call.as_ref()) {
            self.least_gpu_per_call.absorb(part);
        }
    }

    pub(super) fn finish(self) -> Row {
        let row = self.row;
        Row {
            busy_ns: row.busy_ns.filter(|_| !self.lacks_busy),
            quality: row.quality.or(Quality::of(row.gpu_ns, row.doubt_ns, self.sampled, row.lost)),
            latency: self.latency.distribution(),
            gpu_per_call: self.gpu_per_call.distribution(),
            gpu_range_ns: self.range.finish(),
            least_gpu_per_call: self
                .least_gpu_per_call
                .distribution()
                .filter(|_| row.doubt_ns > 0 && !self.lacks_least),
            ..row
        }
    }
}

#[derive(Default)]
pub(super) struct OpSum {
    count: u64,
    gpu_ns: u64,
    doubt_ns: u64,
    bytes: Option<u64>,
    sampled: bool,
    unknown_quality: Option<Quality>,
    calibrated: bool,
    grid: Option<String>,
    block: Option<String>,
    range: RangeSum,
    duration: Recorder,
}

impl OpSum {
    pub(super) fn add(&mut self, op: Operation) {
        add(&mut self.count, op.count);
        add(&mut self.gpu_ns, op.gpu_ns);
        add(&mut self.doubt_ns, op.doubt_ns);
        add_some(&mut self.bytes, op.bytes);
        self.sampled |= op.quality == Quality::Estimate;
        self.unknown_quality =
            self.unknown_quality.or(Some(op.quality).filter(Quality::is_unknown));
        self.calibrated |= op.calibrated;
        self.range.add(
            Some(op.gpu_ns),
            op.doubt_ns,
            op.gpu_range_ns,
            op.quality == Quality::Estimate,
        );
        self.duration.absorb(&op.duration);
        if self.grid.is_none() {
            (self.grid, self.block) = (op.grid, op.block);
        }
    }

    pub(super) fn finish(self, (function, name, kind): (String, String, OpKind)) -> Operation {
        let quality = Quality::of(Some(self.gpu_ns), self.doubt_ns, self.sampled, 0);
        Operation {
            function,
            name,
            kind,
            count: self.count,
            gpu_ns: self.gpu_ns,
            gpu_range_ns: self.range.finish(),
            doubt_ns: self.doubt_ns,
            quality: self.unknown_quality.or(quality).unwrap_or(Quality::Measured),
            calibrated: self.calibrated,
            bytes: self.bytes,
            grid: self.grid,
            block: self.block,
            duration: self.duration.distribution().unwrap_or_default(),
        }
    }
}
