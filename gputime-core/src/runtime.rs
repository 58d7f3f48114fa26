//! All that the callers' threads and the collector share.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use crate::base::intern::Interner;
use crate::engine::Engines;
use crate::model::site::Paths;
use crate::queue::Queue;
use crate::sys;

/// A program has one, in `process`. A unit test makes its own.
pub(crate) struct Runtime {
    pub(crate) enabled: AtomicBool,
    /// One in how many outermost calls is timed.
    pub(crate) sample: AtomicU32,
    /// Spans close as their calls return.
    pub(crate) detach: AtomicBool,
    /// The field that reports are grouped by, and the values that it has had.
    pub(crate) group_by: OnceLock<String>,
    pub(crate) groups: Interner<100>,
    pub(crate) paths: Paths,
    /// How many spare frames all threads together keep, beyond the few that each may.
    pub(crate) spares: AtomicUsize,
    pub(crate) engines: Engines,
    pub(crate) queue: Queue,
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
            paths: Paths::default(),
            spares: 0.into(),
            engines: Engines::default(),
            queue: Queue::default(),
            collect,
        }
    }

    /// A forked child has no collector, and any of our locks may be held for ever.
    #[inline]
    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled.load(Relaxed) && !sys::is_forked_child()
    }

    /// Starts the collector if need be, and returns whether it runs.
    pub(crate) fn start(&'static self) -> bool {
        self.queue.signals.start(move || (self.collect)(self))
    }
}
