//! From events to counters, gauges and histograms, whichever library keeps them.

mod advance;
mod labels;
mod metric;

use std::collections::BTreeMap;
use std::sync::Mutex;

use rustc_hash::FxHashMap;
use tracing::Subscriber;
use tracing_subscriber::layer::{Context, Layer};

use self::advance::Advance;
pub(super) use self::labels::Labels;
use self::labels::{Device, LabelSets};
pub(super) use self::metric::{Metric, Sort};
use crate::base::lock;
use crate::base::sum::total;
use crate::base::text::printable;
use crate::model::schema::{CallEvent, Event, HeldEvent, Loss, OpEvent, Quality, function_of};

/// How often the work of open calls is counted, by the events' own clock.
const SETTLE_PERIOD_NS: u64 = 250_000_000;
const MOST_DEVICES: usize = 1024;

/// What keeps the series.
pub(super) trait Sink: Send + 'static {
    fn record(&mut self, metric: Metric, labels: &Labels, number: u64);
}

/// The layer, still without its filter.
pub(super) struct Counting<K>(Mutex<Series<K>>);

impl<K: Sink> Counting<K> {
    pub(super) fn new(mut sink: K) -> Self {
        sink.record(Metric::Sample, &Vec::new(), 1);
        let (sets, advance, settled_ns, cards, holders) = Default::default();
        Self(Mutex::new(Series { sink, sets, advance, settled_ns, sample: 1, cards, holders }))
    }

    pub(super) fn count(&self, event: Event<'_>) {
        lock(&self.0).count(event);
    }
}

impl<S: Subscriber, K: Sink> Layer<S> for Counting<K> {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        Event::read(event, |event| self.count(event));
    }
}

struct Series<K> {
    sink: K,
    sets: LabelSets,
    advance: Advance,
    settled_ns: u64,
    sample: u64,
    cards: BTreeMap<u64, Labels>,
    /// Several paths may share a series, so each moves it by its own change. These are the last figures
    /// of each device and path. The process caps their number.
    holders: FxHashMap<(u64, String), [u64; 5]>,
}

impl<K: Sink> Series<K> {
    fn count(&mut self, event: Event<'_>) {
        match event {
            Event::Call(call) => self.add_call(call),
            Event::Op(op) => self.add_op(op),
            Event::Dropped(dropped) => {
                let labels = self.sets.of(&dropped.path, Device::None);
                add_loss(&mut self.sink, labels, dropped.loss(), dropped.calls);
            }
            Event::Skipped(skipped) => {
                self.set_sample(self.sample.max(skipped.sample));
                let labels = self.sets.of(&skipped.path, Device::None);
                self.sink.record(Metric::Skipped, labels, skipped.calls);
                self.sink.record(Metric::SkippedHost, labels, skipped.host_ns);
            }
            // One follows the last work, so none stays uncounted.
            Event::Cost(cost) => {
                self.sink.record(
                    Metric::Cost,
                    &Vec::new(),
                    cost.host_ns.saturating_add(cost.off_ns),
                );
                self.settle();
            }
            Event::Held(held) => self.add_held(held),
            Event::Window(_) | Event::Memory(_) => {}
        }
    }

    fn add_op(&mut self, op: &OpEvent) {
        if self.cards.len() < MOST_DEVICES && !self.cards.contains_key(&op.device) {
            let [uuid, name] = [&op.device_uuid, &op.device_name].map(|text| printable(text));
            let labels = vec![("device", op.device.to_string()), ("uuid", uuid), ("name", name)];
            self.sink.record(Metric::DeviceInfo, &labels, 1);
            self.cards.insert(op.device, labels);
        }
        self.advance.open.add_op(op);
        if op.end_ns > self.settled_ns.saturating_add(SETTLE_PERIOD_NS) {
            // The first operation only starts the clock.
            if std::mem::replace(&mut self.settled_ns, op.end_ns) > 0 {
                self.settle();
            }
        }
        if !op.path.is_empty() {
            return;
        }
        let (labels, doubt_ns) =
            (self.sets.of("", Device::One(op.device)), op.doubt_ns.unwrap_or(0));
        for (metric, ns) in
            [(Metric::Gpu, op.gpu_ns), (Metric::GpuSelf, op.gpu_ns), (Metric::Doubt, doubt_ns)]
        {
            self.sink.record(metric, labels, ns.saturating_mul(op.weight.max(1)));
        }
        if op.weight > 1 {
            self.set_sample(op.weight);
        }
    }

    fn add_call(&mut self, call: &CallEvent) {
        let weight = call.weight.max(1);
        self.set_sample(call.sample.unwrap_or(weight));
        let Self { sink, sets, advance, .. } = self;
        advance.open.add_call(call);
        let device = match call.device {
            Some(device) => Device::One(device),
            None if call.gpu_ns.is_some() => Device::Several,
            None => Device::None,
        };
        let labels = sets.of(&call.path, device);
        sink.record(Metric::Calls, labels, weight);
        for (loss, count) in call.own_losses() {
            add_loss(sink, labels, loss, count.into());
        }
        let mut add = |metric, ns: Option<u64>| {
            let all = ns.map(|ns| ns.saturating_mul(weight));
            if let Some(ns) = all.map(|ns| advance.rest(metric, function_of(&call.path), ns)) {
                sink.record(metric, labels, ns);
            }
        };
        add(Metric::GpuSelf, call.gpu_self_ns);
        // The enclosing call of the same function counts the rest.
        if call.recursive {
            return;
        }
        add(Metric::Gpu, call.gpu_ns);
        add(Metric::Doubt, call.gpu_ns.map(|_| call.doubt_ns.unwrap_or(0)));
        add(Metric::Host, Some(call.host_ns));
        add(Metric::Wait, Some(call.wait_ns));
        sink.record(Metric::CallLatency, labels, call.total_ns);
        if let Some(gpu_ns) = call.gpu_ns.filter(|_| call.lost == 0) {
            sink.record(Metric::CallGpu, labels, gpu_ns);
            let is_bound = Quality::is_bound(gpu_ns, call.doubt_ns.unwrap_or(0));
            sink.record(Metric::Bounds, labels, is_bound.into());
        }
    }

    fn add_held(&mut self, held: &HeldEvent) {
        let labels = self.sets.of(&held.path, Device::One(held.device));
        let now = [
            (Metric::Allocated, held.allocated_bytes),
            (Metric::Live, held.live_bytes),
            (Metric::Peak, held.peak_bytes),
            (Metric::Failures, held.failures.unwrap_or(0)),
            (Metric::Missed, total(held.missed().map(|(_, count)| count))),
        ];
        let key = (held.device, held.path.to_string());
        let last = self.holders.insert(key, now.map(|(_, figure)| figure)).unwrap_or_default();
        for ((metric, now), last) in now.into_iter().zip(last) {
            let is_level = metric.describe().0 == Sort::Level;
            let change = if is_level { now.wrapping_sub(last) } else { now.saturating_sub(last) };
            self.sink.record(metric, labels, change);
        }
    }

    fn set_sample(&mut self, sample: u64) {
        if std::mem::replace(&mut self.sample, sample) != sample {
            self.sink.record(Metric::Sample, &Vec::new(), sample);
        }
    }

    fn settle(&mut self) {
        let Self { sink, sets, advance, .. } = self;
        advance.settle(|metric, function, device, ns| {
            sink.record(metric, sets.of(function, device.map_or(Device::Several, Device::One)), ns);
        });
        // A recorder may have come late, or may forget what does not change.
        sink.record(Metric::Sample, &Vec::new(), self.sample);
        self.cards.values().for_each(|labels| sink.record(Metric::DeviceInfo, labels, 1));
    }
}

fn add_loss(sink: &mut impl Sink, labels: &Labels, loss: Loss, count: u64) {
    let mut labels = labels.clone();
    labels.push(("reason", loss.to_string()));
    sink.record(Metric::Lost, &labels, count);
}
