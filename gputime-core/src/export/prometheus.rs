//! Keeps the series in prometheus-client's registry.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{self, Registry, Unit};
use tracing::Subscriber;
use tracing_subscriber::layer::Layer;
use tracing_subscriber::registry::LookupSpan;

use super::series::{Counting, Labels, Metric, Sink, Sort};
use crate::watcher::watching;

const BUCKETS: [f64; 15] =
    [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];

/// A layer that keeps counters and histograms of timed calls, by function and device, in
/// prometheus-client's `registry`. Their names begin with `gputime_`.
///
/// It needs the feature `prometheus`. The program serves the registry, as it does for its own metrics.
pub fn prometheus_layer<S>(registry: &mut Registry) -> impl Layer<S> + Send + Sync + use<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    watching(Counting::new(Families::register(registry.sub_registry_with_prefix("gputime"))))
}

type Record = Box<dyn Fn(&Labels, u64) + Send>;
type Seconds = Counter<f64, AtomicU64>;
type Each<M> = Family<Labels, M>;

/// In the order of [`Metric::ALL`].
struct Families(Vec<Record>);

impl Families {
    fn register(registry: &mut Registry) -> Self {
        Self(Metric::ALL.iter().map(|metric| family(Place(registry, *metric))).collect())
    }
}

impl Sink for Families {
    fn record(&mut self, metric: Metric, labels: &Labels, number: u64) {
        self.0[metric as usize](labels, number);
    }
}

fn family(place: Place<'_>) -> Record {
    match (place.1, place.1.describe().0) {
        (Metric::Sample, _) => place.put(<Gauge>::default(), |it, _, n| it.set(n.cast_signed())),
        (Metric::Cost, _) => place.put(Seconds::default(), |it, _, ns| it.inc_by(seconds(ns))),
        (_, Sort::Count | Sort::Bytes) => place
            .put(Each::<Counter>::default(), |it, labels, n| it.get_or_create(labels).inc_by(n)),
        (_, Sort::Time) => place.put(Each::<Seconds>::default(), |it, labels, ns| {
            it.get_or_create(labels).inc_by(seconds(ns))
        }),
        (_, Sort::Histogram) => place
            .put(Each::new_with_constructor(|| Histogram::new(BUCKETS)), |it, labels, ns| {
                it.get_or_create(labels).observe(seconds(ns))
            }),
        (_, Sort::Level) => place.put(Each::<Gauge>::default(), |it, labels, change| {
            it.get_or_create(labels).inc_by(change.cast_signed())
        }),
        (_, Sort::Gauge) => place.put(Each::<Gauge>::default(), |it, labels, n| {
            it.get_or_create(labels).set(n.cast_signed())
        }),
    }
}

/// Where one metric is to be registered.
struct Place<'a>(&'a mut Registry, Metric);

impl Place<'_> {
    fn put<M, T>(self, kept: M, record: fn(&M, &Labels, u64) -> T) -> Record
    where
        M: registry::Metric + Clone,
        T: 'static,
    {
        let (registry, (sort, name, help)) = (self.0, self.1.describe());
        match sort {
            Sort::Count | Sort::Gauge => registry.register(name, help, kept.clone()),
            Sort::Bytes | Sort::Level => {
                registry.register_with_unit(name, help, Unit::Bytes, kept.clone())
            }
            _ => registry.register_with_unit(name, help, Unit::Seconds, kept.clone()),
        }
        Box::new(move |labels, number| _ = record(&kept, labels, number))
    }
}

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::schema::{CallEvent, Event};

    fn scrape(events: &[Event<'_>]) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        let counting = Counting::new(Families::register(&mut registry));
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
