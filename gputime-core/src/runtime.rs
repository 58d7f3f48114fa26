//! All that the callers' threads and the collector share.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use tracing::Metadata;
use tracing_subscriber::filter::Targets;

use crate::base::intern::Interner;
use crate::engine::Engines;
use crate::ledger::Ledger;
use crate::model::hearers::Hearers;
use crate::model::site::{Paths, SpanSites};
use crate::queue::{Hall, Queue};
use crate::sys;
use crate::window::Windows;

/// A program has one, in `process`. A unit test makes its own.
pub(crate) struct Runtime {
    enabled: AtomicBool,
    /// One in how many outermost calls is timed. Under a budget the collector sets it.
    pub(crate) sample: AtomicU32,
    /// Spans close as their calls return.
    pub(crate) detach: AtomicBool,
    /// The field that reports are grouped by, and the values that it has had.
    pub(crate) group_by: OnceLock<String>,
    pub(crate) groups: Interner<100>,
    /// Which of the program's own spans are timed, and whether any such has been entered.
    pub(crate) spans: OnceLock<Targets>,
    pub(crate) has_met_span: AtomicBool,
    pub(crate) span_sites: SpanSites,
    /// Work from a thread with no timed call goes to the only call that is active.
    pub(crate) adopts: AtomicBool,
    pub(crate) hearers: Hearers,
    pub(crate) hall: Hall,
    pub(crate) thread_names: Interner<256>,
    pub(crate) paths: Paths,
    /// How many spare frames all threads together keep, beyond the few that each may.
    pub(crate) spares: AtomicUsize,
    pub(crate) engines: Engines,
    /// The engine has been started.
    pub(crate) is_settled: AtomicBool,
    pub(crate) windows: Windows,
    pub(crate) queue: Queue,
    pub(crate) ledger: Ledger,
    /// What the collector's thread runs. It is given from above, so that callers need not know it.
    collect: fn(&'static Self),
}

impl Runtime {
    pub(crate) fn new(collect: fn(&'static Self)) -> Self {
        Self {
            enabled: true.into(),
            sample: 1.into(),
            detach: false.into(),
            group_by: OnceLock::new(),
            groups: Interner::default(),
            spans: OnceLock::new(),
            has_met_span: false.into(),
            span_sites: SpanSites::default(),
            adopts: false.into(),
            hearers: Hearers::default(),
            hall: Hall::default(),
            thread_names: Interner::default(),
            paths: Paths::default(),
            spares: 0.into(),
            engines: Engines::default(),
            is_settled: false.into(),
            windows: Windows::default(),
            queue: Queue::default(),
            ledger: Ledger::default(),
            collect,
        }
    }

    /// A forked child has no collector, and any of our locks may be held for ever.
    #[inline]
    pub(crate) fn is_enabled(&self) -> bool {
        (self.is_switched_on() || self.windows.is_demanded.load(Relaxed)) && !sys::is_forked_child()
    }

    /// Whether timing is on outside any window on demand.
    #[inline]
    pub(crate) fn is_switched_on(&self) -> bool {
        self.enabled.load(Relaxed)
    }

    pub(crate) fn set_enabled(&self, enabled: bool) {
        if self.enabled.swap(enabled, Relaxed) != enabled && !sys::is_forked_child() {
            self.tell_meter();
            // A window may be due, or be due to end.
            self.budget().inspect(|_| self.queue.signals.nudge());
        }
    }

    pub(crate) fn tell_meter(&self) {
        self.engines.meter.set_off(|| !self.is_enabled());
    }

    /// The share of the time that timing may take.
    pub(crate) fn budget(&self) -> Option<f64> {
        self.engines.choice.budget.get().copied()
    }

    /// Whether each entry of such a span is to be a call.
    pub(crate) fn times_span(&self, span: &Metadata<'_>) -> bool {
        let chooses = |spans: &Targets| spans.would_enable(span.target(), span.level());
        span.is_span() && self.spans.get().is_some_and(chooses)
    }

    /// Starts the collector if need be, and returns whether it runs.
    pub(crate) fn start(&'static self) -> bool {
        self.queue.signals.start(move || (self.collect)(self))
    }
}
