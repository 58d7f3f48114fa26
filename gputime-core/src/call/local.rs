//! All that one thread keeps.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::spares::Spares;
use super::stack::Stack;
use crate::base::Nanos;
use crate::model::cost::Lap;
use crate::model::driver_time::DriverTime;
use crate::model::site::{KnownSites, Steps};
use crate::queue::{Doors, Lane};
use crate::runtime::Runtime;
use crate::{engine, sys};

pub(super) struct Local {
    /// The first that the thread met.
    pub(super) runtime: &'static Runtime,
    pub(super) stack: Stack,
    pub(super) lane: Lane,
    pub(super) engine: engine::Local,
    pub(super) steps: Steps,
    pub(super) span_sites: KnownSites,
    /// Made as its first call begins.
    pub(super) doors: OnceCell<Arc<Doors>>,
    /// The id of the span that we are entering or leaving ourselves, or 0.
    pub(super) own_span: Cell<u64>,
    pub(super) name: OnceCell<&'static str>,
    /// All the time that this thread has spent blocked on the GPU.
    pub(super) waited: Cell<Nanos>,
    /// The rest of its time in the driver, as far as the engine sees.
    pub(super) in_driver: Cell<DriverTime>,
    /// It is inside [`untimed`].
    pub(super) is_untimed: Cell<bool>,
    /// A buffer for a group's value, and the values that it has met.
    pub(super) groups: Cell<(String, FxHashSet<&'static str>)>,
    pub(super) spares: Spares,
    /// Counts callees, for `long`.
    pub(super) callees: Cell<u32>,
    /// The step of ours that is being timed.
    pub(super) lap: Cell<Option<Lap>>,
}

thread_local! {
    static LOCAL: OnceCell<Local> = const { OnceCell::new() };
}

impl Local {
    #[cold]
    fn new(runtime: &'static Runtime) -> Self {
        Self {
            runtime,
            stack: Stack::default(),
            lane: Lane::new(&runtime.queue),
            engine: engine::Local::default(),
            steps: Steps::default(),
            span_sites: KnownSites::default(),
            doors: OnceCell::new(),
            own_span: Cell::new(0),
            name: OnceCell::new(),
            waited: Cell::new(0),
            in_driver: Cell::default(),
            is_untimed: Cell::new(false),
            groups: Cell::default(),
            lap: Cell::new(None),
            callees: Cell::new(0),
            spares: Spares::new(&runtime.spares),
        }
    }

    /// `None` where no call can be active: on a thread that has none of this yet or is being torn
    /// down, and in a forked child.
    // The few functions that are inlined by force are measured in docs/performance.md.
    #[inline(always)]
    pub(super) fn with<T>(work: impl FnOnce(&Self) -> T) -> Option<T> {
        let local =
            |local: &OnceCell<Self>| local.get().filter(|_| !sys::is_forked_child()).map(work);
        LOCAL.try_with(local).ok()?
    }

    /// Makes the thread's own if need be, and returns whether it has one.
    pub(super) fn prepare(runtime: &'static Runtime) -> bool {
        !sys::is_forked_child()
            && LOCAL.try_with(|local| _ = local.get_or_init(|| Self::new(runtime))).is_ok()
    }

    /// For news that must reach the collector from any thread. One that is being torn down is lent a
    /// passing `Local`. Only in a forked child is nothing done.
    pub(super) fn anywhere(runtime: &'static Runtime, work: impl FnOnce(&Self)) {
        if Self::prepare(runtime) {
            Self::with(work);
        } else if !sys::is_forked_child() {
            work(&Self::new(runtime));
        }
    }
}

/// Runs `work` with timed functions off on this thread.
pub(crate) fn untimed<T>(runtime: &'static Runtime, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<bool>);
    impl Drop for Restore {
        fn drop(&mut self) {
            Local::with(|local| local.is_untimed.set(self.0 == Some(true)));
        }
    }
    Local::prepare(runtime);
    let _restore = Restore(Local::with(|local| local.is_untimed.replace(true)));
    work()
}
