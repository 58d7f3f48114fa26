//! The figures of a function, a path or a group.

use super::busy::{Busy, scaled_union};
use super::host::HostSums;
use crate::base::intervals::IntervalSet;
use crate::base::sum::{add, add_some};
use crate::layer::running::Running;
use crate::layer::sample::Scales;
use crate::layer::tally::{By, RangeSum, Tally, Weight};
use crate::model::report::{FirstCall, Recorder, Row};
use crate::model::schema::{CallEvent, OpEvent, OpKind, Quality};

/// They make a [`Row`].
#[derive(Clone, Default)]
pub struct RowSums {
    /// Its names, and the figures that are never scaled.
    pub(in crate::layer) row: Row,
    calls: Tally,
    host: Tally,
    wait: Tally,
    cpu: Tally,
    on_host: HostSums,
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
    /// The rest are for merged rows.
    range: RangeSum,
    lacks_busy: bool,
    /// One has doubt, and does not say in which calls.
    lacks_least: bool,
    ended_gpu: u64,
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
    /// `row` has only its names.
    pub fn new(row: Row) -> Self {
        Self { row, ..Self::default() }
    }

    pub(in crate::layer) fn add_call(&mut self, call: &CallEvent, weight: Weight) {
        let row = &mut self.row;
        if self.first.is_none() && !call.name.is_empty() && row.id.ends_with(&*call.name) {
            row.name = call.name.to_string();
        }
        self.sampled |= call.is_sampled();
        row.quality = row.quality.or(call.quality.filter(Quality::is_unknown));
        self.calls.add(weight, 1);
        self.gpu_self.add(weight, call.gpu_self_ns);
        self.on_host.add_call(call, weight);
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
        // A call that was only captured has not done its work yet.
        if call.captured.is_none() || call.gpu_ns.is_some() {
            self.bytes.add(weight, call.bytes);
            self.flops.add(weight, call.flops);
        }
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

    /// Counts another process's row. Its clock is unknown, so its unions are added and not joined.
    pub fn add_row(&mut self, other: &Row) {
        for (sum, term) in [
            (&mut self.calls, Some(other.calls)),
            (&mut self.host, Some(other.host_ns)),
            (&mut self.wait, Some(other.wait_ns)),
            (&mut self.cpu, other.cpu_ns),
            (&mut self.after_return, Some(other.latency_ns.saturating_sub(other.host_ns))),
            (&mut self.gpu, other.gpu_ns),
            (&mut self.gpu_self, other.gpu_self_ns),
            (&mut self.doubt, Some(other.doubt_ns)),
            (&mut self.queue, other.queue_ns),
            (&mut self.run, other.run_ns),
            (&mut self.bytes, other.bytes),
            (&mut self.flops, other.flops),
        ] {
            sum.add(Weight::ONE, term);
        }
        self.on_host.add_row(other);
        let row = &mut self.row;
        add(&mut row.captured, other.captured);
        add(&mut row.lost, other.lost);
        add(&mut row.total_ns, other.total_ns);
        row.running |= other.running;
        add(&mut self.ended_gpu, other.gpu_of_calls().unwrap_or(0));
        row.ended_gpu_ns = row.ended_gpu_ns.or(other.ended_gpu_ns).and(Some(self.ended_gpu));
        add_some(&mut row.busy_ns, other.busy_ns);
        add_some(&mut row.allocated_bytes, other.allocated_bytes);
        add_some(&mut row.live_bytes, other.live_bytes);
        add_some(&mut row.peak_bytes, other.peak_bytes);
        add_some(&mut row.missed_allocations, other.missed_allocations);
        add_some(&mut row.unexplained_wait_ns, other.unexplained_wait_ns);
        for (kind, ns) in &other.kinds_ns {
            add(row.kinds_ns.entry(*kind).or_default(), *ns);
        }
        // Every process pays for its own start-up, so no first call joins the distributions.
        row.first = row.first.into_iter().chain(other.first).max_by_key(|first| first.total_ns);
        row.quality = row.quality.or(other.quality.filter(Quality::is_unknown));
        self.sampled |= other.quality == Some(Quality::Estimate);
        // `partial` does not say whether it is also an estimate.
        let sampled = matches!(other.quality, Some(Quality::Estimate | Quality::Partial));
        self.range.add(other.gpu_ns, other.doubt_ns, other.gpu_range_ns, sampled);
        self.lacks_busy |= other.gpu_ns.is_some() && other.busy_ns.is_none();
        self.lacks_least |= other.doubt_ns > 0 && other.least_gpu_per_call.is_none();
        if let Some(least) = self.least(other.doubt_ns) {
            least.absorb(other.least_gpu_per_call.as_ref().or(other.gpu_per_call.as_ref()));
        }
        self.gpu_per_call.absorb(other.gpu_per_call.as_ref());
        self.latency.absorb(other.latency.as_ref());
    }

    /// The distribution without doubt, if it is kept once a term with this much doubt has come.
    fn least(&mut self, doubt_ns: u64) -> Option<&mut Recorder> {
        if doubt_ns > 0 {
            self.least_gpu_per_call.get_or_insert_with(|| self.gpu_per_call.clone());
        }
        self.least_gpu_per_call.as_mut()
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
            if let Some(least) = self.least(one.doubt_ns) {
                least.record(gpu_ns.saturating_sub(one.doubt_ns));
            }
            self.gpu_per_call.record(gpu_ns);
        }
    }

    /// Counts an operation of the row's calls, or of their callees.
    pub(in crate::layer) fn add_busy(&mut self, op: &OpEvent, weight: Weight) {
        self.busy.add(op.start_ns, op.end_ns, weight);
    }

    /// Counts an operation that no call will count.
    pub(in crate::layer) fn add_untimed(&mut self, op: &OpEvent, kind: OpKind, weight: Weight) {
        for sum in
            [&mut self.gpu, &mut self.gpu_self].into_iter().chain(kind.among(&mut self.kinds))
        {
            sum.add(weight, op.gpu_ns);
        }
        self.doubt.add(weight, op.doubt_ns);
    }

    /// The row, where nothing is to be scaled.
    pub fn whole(&self) -> Row {
        self.to_row(&Scales::NONE, &Running::default())
    }

    pub(in crate::layer) fn to_row(&self, scales: &Scales, open: &Running) -> Row {
        let gpu = |tally: &Tally| tally.scaled(scales, By::Gpu);
        let (ended_ns, ended_doubt_ns) = (gpu(&self.gpu), self.doubt.sum(scales, By::Gpu));
        let gpu_ns = open.on(ended_ns, |work| work.gpu);
        let doubt_ns = open.on_sum(ended_doubt_ns, |work| work.doubt);
        let lost = open.on_sum(self.row.lost, |work| work.lost);
        let host_ns = self.host.sum(scales, By::Host);
        let latency_ns = host_ns.saturating_add(self.after_return.sum(scales, By::Gpu));
        let run_ns = gpu(&self.run).map(|ns| ns.min(latency_ns));
        let kinds = OpKind::ALL.into_iter().zip(&self.kinds).enumerate();
        let kinds = kinds.filter_map(|(index, (kind, sum))| {
            Some((kind, open.on(gpu(sum), |work| Some(work.kinds[index]).filter(|ns| *ns > 0))?))
        });
        let total_ns = self.row.total_ns.saturating_add(self.total_ns(host_ns, latency_ns, scales));
        // Calls that have ended may have run beside the open ones.
        let [now, before] = [open.now, open.before].map(|work| work?.span);
        // One that ends in this interval is longer than the interval.
        let total_ns = before
            .map_or(total_ns, |_| total_ns.max(self.total.length()))
            .saturating_add(now.map_or(0, |(first, last)| self.total.missing_from(first, last)))
            .saturating_sub(before.map_or(0, |(first, last)| last - first));
        // Operations arrive before their call, which may still be pending.
        let busy_ns = self.busy.length(scales).zip(gpu_ns).map(|(busy, gpu)| busy.min(gpu));
        let least = self.least_gpu_per_call.as_ref().filter(|_| !self.lacks_least);
        // A call that stood only for itself may since have become all that is known of others.
        let calls = self.calls.sum(scales, By::Count);
        let sampled = self.sampled || calls > self.calls.timed() || self.gpu.is_scaled(scales);
        let quality = Quality::of(gpu_ns, doubt_ns, sampled, lost);
        let row = Row {
            calls,
            running: self.row.running || open.now.is_some(),
            ended_gpu_ns: (gpu_ns != ended_ns)
                .then(|| ended_ns.unwrap_or(0))
                .or(self.row.ended_gpu_ns),
            lost,
            host_ns,
            wait_ns: self.wait.sum(scales, By::Host),
            cpu_ns: self.cpu.scaled(scales, By::Host),
            latency_ns,
            total_ns,
            gpu_ns,
            gpu_self_ns: open.on(gpu(&self.gpu_self), |work| work.own.or(work.gpu.and(Some(0)))),
            gpu_range_ns: self
                .gpu
                .range(scales, ended_doubt_ns)
                .map(|range| open.on_range(range, |work| work.gpu))
                .filter(|_| sampled)
                .or(self.range.finish()),
            doubt_ns,
            busy_ns: busy_ns.or(self.row.busy_ns).filter(|_| !self.lacks_busy),
            queue_ns: gpu(&self.queue).map(|ns| ns.min(latency_ns - run_ns.unwrap_or(0))),
            run_ns,
            // Scaled as the GPU time is, so that the rates are those that were measured.
            bytes: gpu(&self.bytes),
            flops: gpu(&self.flops),
            quality: self.row.quality.or(quality),
            kinds_ns: kinds.chain(self.row.kinds_ns.clone()).collect(),
            first: self.first.as_ref().map(|first| first.call).or(self.row.first),
            latency: self.latency.distribution(),
            gpu_per_call: self.gpu_per_call.distribution(),
            least_gpu_per_call: least.and_then(Recorder::distribution),
            ..self.row.clone()
        };
        self.on_host.fill(row, scales)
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
