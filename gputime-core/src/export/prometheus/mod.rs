//! Calls as Prometheus counters and histograms.

mod memory;

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry, Unit};
use tracing::Subscriber;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use self::memory::{Holders, MemoryMetrics};
use crate::base::capped::{Capped, OTHER};
use crate::base::lock;
use crate::base::text::printable;
use crate::model::report::UNTIMED;
use crate::model::schema::{CallEvent, Event, Loss, Quality, function_of};
use crate::watcher::watching;

/// Pairs of a function and a device. Later ones share one pair, labelled [`OTHER`].
const MOST_PAIRS: usize = 512;

const BUCKETS: [f64; 15] =
    [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];

type Labels = Vec<(&'static str, String)>;
type Seconds = Family<Labels, Counter<f64, AtomicU64>>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

/// A layer that keeps counters and histograms of timed calls, by function and device, in
/// prometheus-client's `registry`. Their names begin with `gputime_`.
///
/// It needs the feature `prometheus`. The program serves the registry, as it does for its own metrics.
pub fn prometheus_layer<S>(registry: &mut Registry) -> impl Layer<S> + Send + Sync + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let metrics = Metrics::register(registry.sub_registry_with_prefix("gputime"));
    watching(Counting::new(metrics))
}

struct Counting {
    metrics: Metrics,
    sets: Mutex<LabelSets>,
    holders: Mutex<Holders>,
}

impl<S: Subscriber> Layer<S> for Counting {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        Event::read(event, |event| self.count(event));
    }
}

impl Counting {
    fn new(metrics: Metrics) -> Self {
        Self { metrics, sets: Mutex::default(), holders: Mutex::default() }
    }

    fn count(&self, event: Event<'_>) {
        let sets = &mut *lock(&self.sets);
        match event {
            Event::Call(call) => {
                let device = match call.device {
                    Some(device) => Device::One(device),
                    None if call.gpu_ns.is_some() => Device::Several,
                    None => Device::None,
                };
                self.metrics.add_call(sets.of(function_of(&call.path), device), call);
            }
            Event::Op(op) if op.path.is_empty() => {
                let labels = sets.of(UNTIMED, Device::One(op.device));
                let Metrics { gpu, gpu_self, doubt, .. } = &self.metrics;
                for (family, ns) in
                    [(gpu, op.gpu_ns), (gpu_self, op.gpu_ns), (doubt, op.doubt_ns.unwrap_or(0))]
                {
                    family.get_or_create(labels).inc_by(seconds(ns) * op.weight.max(1) as f64);
                }
                if op.weight > 1 {
                    self.metrics.sample.set(op.weight.cast_signed());
                }
            }
            Event::Dropped(dropped) => {
                let labels = sets.of(
                    if dropped.path.is_empty() { UNTIMED } else { function_of(&dropped.path) },
                    Device::None,
                );
                self.metrics.add_loss(labels, dropped.loss(), dropped.calls);
            }
            Event::Skipped(skipped) => {
                let labels = sets.of(function_of(&skipped.path), Device::None);
                let sample = &self.metrics.sample;
                sample.set(sample.get().max(skipped.sample.cast_signed()));
                self.metrics.skipped.get_or_create(labels).inc_by(skipped.calls);
                self.metrics.skipped_host.get_or_create(labels).inc_by(seconds(skipped.host_ns));
            }
            Event::Cost(cost) => {
                _ = self.metrics.cost.inc_by(seconds(cost.host_ns.saturating_add(cost.off_ns)))
            }
            Event::Held(held) => {
                let function = if held.path.is_empty() { UNTIMED } else { function_of(&held.path) };
                let labels = sets.of(function, Device::One(held.device));
                self.metrics.memory.add(labels, held, &mut lock(&self.holders));
            }
            Event::Op(_) | Event::Window(_) | Event::Memory(_) => {}
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Device {
    None,
    One(u64),
    Several,
    Other,
}

/// The label sets in use, each built once.
#[derive(Default)]
struct LabelSets(Capped<Device, Labels, MOST_PAIRS>);

impl LabelSets {
    fn of(&mut self, function: &str, device: Device) -> &Labels {
        let index = self.0.find(function, device, Device::Other, |function, device| {
            let device = match device {
                Device::None => "none".to_owned(),
                Device::One(ordinal) => ordinal.to_string(),
                Device::Several => "several".to_owned(),
                Device::Other => OTHER.to_owned(),
            };
            vec![("function", printable(function)), ("device", device)]
        });
        &self.0.rows[index]
    }
}

struct Metrics {
    calls: Family<Labels, Counter>,
    lost: Family<Labels, Counter>,
    bounds: Family<Labels, Counter>,
    skipped: Family<Labels, Counter>,
    skipped_host: Seconds,
    sample: Gauge,
    cost: Counter<f64, AtomicU64>,
    gpu: Seconds,
    gpu_self: Seconds,
    doubt: Seconds,
    host: Seconds,
    wait: Seconds,
    call_gpu: Histograms,
    call_latency: Histograms,
    memory: MemoryMetrics,
}

impl Metrics {
    fn register(registry: &mut Registry) -> Self {
        fn plain<M: Metric + Clone + Default>(
            registry: &mut Registry,
            name: &str,
            help: &str,
        ) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        fn timed<M: Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register_with_unit(name, help, Unit::Seconds, metric.clone());
            metric
        }
        let sum = |registry: &mut _, name, help| timed(registry, name, help, Seconds::default());
        let each = |registry: &mut _, name, help| {
            timed(
                registry,
                name,
                help,
                Histograms::new_with_constructor(|| Histogram::new(BUCKETS)),
            )
        };
        let bounds = "Calls whose GPU-only time went into the histogram as an upper bound";
        let sample =
            "One in how many outermost calls is timed. Above 1, the counters are estimates";
        let metrics = Self {
            calls: plain(registry, "calls", "Timed calls"),
            lost: plain(registry, "lost", "Operations and calls with no figure"),
            bounds: plain(registry, "bound_calls", bounds),
            skipped: plain(registry, "skipped_calls", "Outermost calls that the sample left out"),
            sample: plain(registry, "sample", sample),
            cost: timed(
                registry,
                "cost",
                "The host time that timing has added",
                Counter::default(),
            ),
            gpu: sum(registry, "gpu", "GPU-only time, with that of callees"),
            gpu_self: sum(registry, "gpu_self", "GPU-only time without callees, which adds up"),
            doubt: sum(registry, "doubt", "The part of the GPU-only time that may not be GPU work"),
            host: sum(registry, "host", "Time from entry to return"),
            skipped_host: sum(
                registry,
                "skipped_host",
                "The host time of the calls that were left out",
            ),
            wait: sum(registry, "wait", "Host time spent blocked on the GPU"),
            call_gpu: each(registry, "call_gpu", "The GPU-only time of each call"),
            call_latency: each(registry, "call_latency", "The host-inclusive time of each call"),
            memory: MemoryMetrics::register(registry),
        };
        metrics.sample.set(1);
        metrics
    }

    fn add_call(&self, labels: &Labels, call: &CallEvent) {
        let weight = call.weight.max(1);
        let add = |family: &Seconds, ns: Option<u64>| {
            if let Some(ns) = ns {
                family.get_or_create(labels).inc_by(seconds(ns) * weight as f64);
            }
        };
        self.calls.get_or_create(labels).inc_by(weight);
        self.sample.set(call.sample.unwrap_or(weight).cast_signed());
        add(&self.gpu_self, call.gpu_self_ns);
        for (loss, count) in call.own_losses() {
            self.add_loss(labels, loss, count.into());
        }
        // The enclosing call of the same function counts the rest.
        if call.recursive {
            return;
        }
        add(&self.gpu, call.gpu_ns);
        add(&self.doubt, call.gpu_ns.map(|_| call.doubt_ns.unwrap_or(0)));
        add(&self.host, Some(call.host_ns));
        add(&self.wait, Some(call.wait_ns));
        self.call_latency.get_or_create(labels).observe(seconds(call.total_ns));
        if let Some(gpu_ns) = call.gpu_ns.filter(|_| call.lost == 0) {
            self.call_gpu.get_or_create(labels).observe(seconds(gpu_ns));
            let is_bound = Quality::is_bound(gpu_ns, call.doubt_ns.unwrap_or(0));
            self.bounds.get_or_create(labels).inc_by(is_bound.into());
        }
    }

    fn add_loss(&self, labels: &Labels, loss: Loss, count: u64) {
        let mut labels = labels.clone();
        labels.push(("reason", loss.to_string()));
        self.lost.get_or_create(&labels).inc_by(count);
    }
}

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_sets_are_capped() {
        let mut sets = LabelSets::default();
        (0..5000).for_each(|n| _ = sets.of(&format!("f{}", n / 4), Device::One(n % 4)));
        assert_eq!(sets.0.rows.len(), MOST_PAIRS + 1);
        assert_eq!(sets.of("new", Device::None)[0].1, OTHER);
        assert_eq!(sets.of("f0", Device::One(1))[0].1, "f0");
    }

    fn scrape(events: &[Event<'_>]) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        let counting = Counting::new(Metrics::register(&mut registry));
        events.iter().for_each(|event| counting.count(*event));
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text
    }

    #[test]
    fn bounds_and_estimates_can_be_told_from_measurements() {
        let call = CallEvent {
            path: "f".into(),
            gpu_ns: Some(100),
            weight: 8,
            sample: Some(8),
            device: Some(0),
            ..Default::default()
        };
        let bound = CallEvent { doubt_ns: Some(50), ..call.clone() };
        let skipped = crate::model::schema::SkippedEvent {
            path: "f".into(),
            calls: 14,
            host_ns: 2_000_000_000,
            ..Default::default()
        };
        let text = scrape(&[Event::Call(&call), Event::Call(&bound), Event::Skipped(&skipped)]);
        for series in [
            "sample 8",
            r#"bound_calls_total{function="f",device="0"} 1"#,
            r#"skipped_calls_total{function="f",device="none"} 14"#,
            r#"skipped_host_seconds_total{function="f",device="none"} 2.0"#,
        ] {
            assert!(text.lines().any(|line| line == series), "no {series} in\n{text}");
        }
    }

    #[test]
    fn what_is_dropped_outside_any_call_is_untimed() {
        let dropped = crate::model::schema::DroppedEvent { calls: 3, ..Default::default() };
        let text = scrape(&[Event::Dropped(&dropped)]);
        let series = r#"lost_total{function="(untimed)",device="none",reason="backlog"} 3"#;
        assert!(text.contains(series), "{text}");
    }
}
