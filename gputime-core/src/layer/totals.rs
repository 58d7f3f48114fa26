//! The layer itself.

use std::sync::{Arc, Mutex};

use tracing::Subscriber;
use tracing_subscriber::layer::{Context, Layer};

use super::Aggregator;
use crate::base::lock;
use crate::model::report::Report;
use crate::model::schema::Event;

/// The layer, still without its filter. Its clones share its sums.
#[derive(Clone, Default)]
pub(crate) struct Totals(Arc<Mutex<Sums>>);

#[derive(Default)]
struct Sums {
    since_start: Aggregator,
    /// Kept only once someone has asked for an interval.
    since_mark: Option<Aggregator>,
}

impl<S: Subscriber> Layer<S> for Totals {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        Event::read(event, |event| {
            let Sums { since_start, since_mark } = &mut *lock(&self.0);
            since_start.add(event);
            if let Some(since_mark) = since_mark {
                since_mark.add(event);
            }
        });
    }
}

impl Totals {
    pub(crate) fn since_start(&self) -> Report {
        lock(&self.0).since_start.report()
    }

    /// What has come since this was last called, or else since the start.
    pub(crate) fn interval(&self) -> Report {
        let sums = &mut *lock(&self.0);
        let ending = sums.since_mark.as_ref().unwrap_or(&sums.since_start);
        let report = ending.report();
        sums.since_mark = Some(ending.next());
        report
    }

    /// Whether there have been calls, and none had a group.
    pub(crate) fn lacks_groups(&self) -> bool {
        lock(&self.0).since_start.lacks_groups()
    }
}
