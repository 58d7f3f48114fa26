//! What the test suites share. They run unchanged on the simulator and on a GPU, under either engine.

#![allow(dead_code, unused_imports, unused_macros, reason = "each suite uses a different part")]

mod events;
mod process;
mod tolerance;
mod work;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use gputime::report::Row;
use gputime::{Handle, Report};
pub use gputime_testkit::{Gpu, ONE_THREAD, enqueue_spin, sim};
use tracing::Dispatch;
use tracing_subscriber::prelude::*;

pub use self::events::{Events, Fields, short_path};
pub use self::process::{Finished, SIMULATOR, is_child, own_process, run_child};
pub use self::tolerance::*;
pub use self::work::{spin, spin_untimed};

pub const US: u64 = 1_000;
pub const MS: u64 = 1_000_000;
/// Long enough for any flush that should complete.
pub const LONG: Duration = Duration::from_secs(30);

/// A GPU that no other test of this process is using.
pub struct Turn {
    gpu: Gpu,
    _turn: MutexGuard<'static, ()>,
}

impl std::ops::Deref for Turn {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        &self.gpu
    }
}

pub fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn gpu() -> Turn {
    // A context takes long to make, so one user keeps it for the whole process.
    static KEPT: OnceLock<Gpu> = OnceLock::new();
    let turn = take_turn();
    KEPT.get_or_init(|| Gpu::new().unwrap());
    Turn { gpu: Gpu::new().unwrap(), _turn: turn }
}

/// A subscriber with gputime's layer, which also keeps every event.
pub struct Timing {
    pub dispatch: Dispatch,
    pub handle: Handle,
    pub events: Events,
}

impl Timing {
    pub fn new() -> Self {
        // With only one scoped subscriber, `tracing` caches what a thread without it is told.
        static SECOND: OnceLock<Dispatch> = OnceLock::new();
        SECOND.get_or_init(|| Dispatch::new(tracing::subscriber::NoSubscriber::new()));
        let (layer, handle) = gputime::layer();
        let events = Events::default();
        let dispatch =
            Dispatch::new(tracing_subscriber::registry().with(layer).with(events.clone()));
        Self { dispatch, handle, events }
    }

    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        tracing::dispatcher::with_default(&self.dispatch, work)
    }

    /// The report, once all work has finished.
    pub fn report(&self) -> Report {
        assert!(gputime::flush(LONG).complete);
        self.handle.snapshot()
    }
}

/// Has `work` keep the current subscriber on whichever thread runs it.
pub fn with_this_subscriber<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let dispatch = tracing::dispatcher::get_default(Clone::clone);
    move || tracing::dispatcher::with_default(&dispatch, work)
}

/// Times `work` under a new subscriber.
pub fn report_of(work: impl FnOnce()) -> Report {
    let timing = Timing::new();
    timing.run(work);
    timing.report()
}

#[track_caller]
pub fn row<'a>(report: &'a Report, name: &str) -> &'a Row {
    report.function(name).unwrap_or_else(|| panic!("no row for {name} in\n{report}"))
}

/// The tree of timed calls, as in `outer/inner 2`, in alphabetical order.
pub fn tree(report: &Report) -> Vec<String> {
    let line = |row: &Row| format!("{} {}", short_path(row.path.iter().map(|id| &**id)), row.calls);
    let mut lines: Vec<_> = report.paths.iter().filter(|row| row.calls > 0).map(line).collect();
    lines.sort();
    lines
}

/// Waits for something that another thread is bound to bring about.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < LONG, "it did not come about in {LONG:?}");
        sleep(5 * MS);
    }
}

pub fn is_cupti(report: &Report) -> bool {
    report.engine == "cupti"
}

pub fn sleep(ns: u64) {
    // There a sleep overshoots by up to a millisecond.
    let (began, slack) = (Instant::now(), if cfg!(windows) { 2 * MS } else { 0 });
    std::thread::sleep(Duration::from_nanos(ns.saturating_sub(slack)));
    while began.elapsed() < Duration::from_nanos(ns) {
        std::thread::yield_now();
    }
}
