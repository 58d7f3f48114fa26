//! Gives the series to the recorder of the `metrics` crate.

use metrics::{Key, Label, Level, Metadata, Recorder, Unit};
use rustc_hash::FxHashMap;
use tracing::Subscriber;
use tracing_subscriber::layer::Layer;
use tracing_subscriber::registry::LookupSpan;

use super::series::{Counting, Labels, Metric, Sink, Sort};
use crate::watcher::watching;

static SOURCE: Metadata<'static> = Metadata::new("gputime", Level::INFO, None);

/// A layer that gives counters and histograms of timed calls, by function and device, to the global
/// recorder of the `metrics` crate. Their names begin with `gputime_`.
///
/// It needs the feature `metrics`. Install the recorder first, or the series have no descriptions.
pub fn metrics_layer<S>() -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    metrics::with_recorder(|recorder| Metric::ALL.iter().for_each(|it| describe(recorder, *it)));
    watching(Counting::new(Keys::default()))
}

/// Its counters hold whole numbers, so times that add up are in nanoseconds.
fn name(metric: Metric) -> String {
    let (sort, name, _) = metric.describe();
    let unit = match sort {
        Sort::Count => "_total",
        Sort::Time => "_nanoseconds_total",
        Sort::Bytes => "_bytes_total",
        Sort::Histogram => "_seconds",
        Sort::Level => "_bytes",
        Sort::Gauge => "",
    };
    format!("gputime_{name}{unit}")
}

fn describe(recorder: &dyn Recorder, metric: Metric) {
    // The name has the unit, which some exporters would add again.
    let ((sort, _, help), name, unit) = (metric.describe(), name(metric).into(), None::<Unit>);
    match sort {
        Sort::Count | Sort::Time | Sort::Bytes => {
            recorder.describe_counter(name, unit, help.into())
        }
        Sort::Histogram => recorder.describe_histogram(name, unit, help.into()),
        Sort::Level | Sort::Gauge => recorder.describe_gauge(name, unit, help.into()),
    }
}

/// It keeps no handle, since a recorder may drop a series that has been idle.
#[derive(Default)]
struct Keys(FxHashMap<Metric, FxHashMap<Labels, (Key, u64)>>);

impl Sink for Keys {
    fn record(&mut self, metric: Metric, labels: &Labels, number: u64) {
        let keys = self.0.entry(metric).or_default();
        let (key, sum) = match keys.get_mut(labels) {
            Some(known) => known,
            None => {
                let pairs = labels.iter().map(|(name, value)| Label::new(*name, value.clone()));
                let key = Key::from_parts(name(metric), Vec::from_iter(pairs));
                keys.entry(labels.clone()).or_insert((key, 0))
            }
        };
        *sum = sum.wrapping_add(number);
        metrics::with_recorder(|recorder| match metric.describe().0 {
            Sort::Histogram => {
                recorder.register_histogram(key, &SOURCE).record(number as f64 / 1e9)
            }
            Sort::Level => recorder.register_gauge(key, &SOURCE).set(*sum as f64),
            Sort::Gauge => recorder.register_gauge(key, &SOURCE).set(number as f64),
            _ => recorder.register_counter(key, &SOURCE).increment(number),
        });
    }
}
