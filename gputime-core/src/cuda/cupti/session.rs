//! CUPTI, once it is loaded.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64};
use std::sync::{Mutex, OnceLock};

use super::api::{Callback, DRIVER_API, Error, Symbols};
use super::buffers::Buffers;
use super::calls::{ApiCall, Function};
use super::gate::Gate;
use super::graphs::Graphs;
use super::leak::LeakWatch;
use super::tariff::Tariff;
use crate::base::{Nanos, lock, warn_once};
use crate::model::allocation::MemoryNews;
use crate::model::cost::Meter;
use crate::model::driver_time::DriverTime;
use crate::sys;

/// The states that `detach` has a diagram of.
pub(super) const DETACHED: u8 = 0;
pub(super) const ATTACHED: u8 = 1;
const KEPT: u8 = 2;
/// As `KEPT`, because detaching has failed.
pub(super) const STUCK: u8 = 3;

/// What the callbacks call. None may call CUDA.
pub(crate) trait Listener: Sync {
    /// Whether the work that this thread is about to enqueue is to be recorded.
    fn wants(&self) -> bool;
    /// On the thread that made the call.
    fn returned(&self, call: &ApiCall<'_>);
    /// A short way in place of [`Self::returned`], for a wanted launch that has succeeded. False, with
    /// nothing done, if that must be called after all. It must not panic.
    fn takes(&self, launch: &ApiCall<'_>) -> bool;
    /// The thread has spent this in a call that allocates or frees. It must not panic.
    fn spent(&self, time: DriverTime);
    /// Whether calls to memory pools are worth their callbacks. It is asked as CUPTI is attached.
    fn wants_pools(&self) -> bool;
    /// Whether it wants [`Self::memory`].
    fn follows_memory(&self) -> bool;
    /// On the thread that it comes from.
    fn memory(&self, news: MemoryNews);
    /// The program has been held up for this long, while CUPTI was made ready.
    fn paused(&self, time: Nanos);
    /// There are records to take, or buffers to ask for.
    fn wake(&self);
    /// A lasting copy of a kernel's name.
    fn intern(&self, name: &CStr) -> Option<&'static str>;
    /// How many records may wait to be taken.
    fn most_records(&self) -> usize;
}

pub(crate) struct Cupti {
    pub(super) symbols: Symbols,
    pub(super) listener: &'static dyn Listener,
    /// It is made for the listener's type.
    pub(super) callback: Callback,
    pub(super) meter: &'static Meter,
    /// By callback id.
    pub(super) functions: Vec<Option<Function>>,
    pub(crate) graphs: Graphs,
    pub(crate) buffers: Mutex<Buffers>,
    /// The serial of the buffer that was handed out last.
    pub(super) latest: AtomicU64,
    /// See `Symbol`.
    pub(super) era: AtomicU64,
    pub(super) leak_watch: LeakWatch,
    pub(super) stopped: AtomicBool,
    pub(super) is_unusable: AtomicBool,
    pub(super) process: u32,
    pub(super) state: AtomicU8,
    pub(super) subscriber: AtomicPtr<std::ffi::c_void>,
    pub(super) gate: Gate,
    pub(super) sees_pools: AtomicBool,
    /// `None` inside if it could not be measured.
    pub(super) tariff: OnceLock<Option<Tariff>>,
    /// Held by the thread that measures it, so that CUPTI is not detached meanwhile.
    pub(super) in_trial: Mutex<()>,
}

/// CUPTI's buffer callbacks take no argument of ours.
pub(super) static LOADED: OnceLock<Cupti> = OnceLock::new();

#[inline]
pub(super) fn loaded() -> Option<&'static Cupti> {
    LOADED.get()
}

/// Whether a thread's driver calls are our own, and what they are for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Own {
    No,
    Trial,
    Detaching,
    Detached,
}

thread_local! {
    pub(super) static OWN: Cell<Own> = const { Cell::new(Own::No) };
}

impl Cupti {
    /// While it is not, any call of CUPTI would attach it again.
    pub(crate) fn is_attached(&self) -> bool {
        self.state.load(Relaxed) != DETACHED
    }

    /// Rules out detaching. False if it is too late for that.
    pub(super) fn keep(&self) -> bool {
        self.is_kept()
            || self.state.compare_exchange(ATTACHED, KEPT, SeqCst, SeqCst) != Err(DETACHED)
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.state.load(Relaxed) == KEPT
    }

    /// Whether its own cost could not be measured.
    pub(crate) fn lacks_tariff(&self) -> bool {
        matches!(self.tariff.get(), Some(None))
    }

    /// Runs `work` with a callback on one of the trivial functions.
    pub(super) fn with_trivial_callback<T>(
        &self,
        name: &str,
        work: impl FnOnce() -> T,
    ) -> Result<T, Error> {
        let is_trivial = |it: &Option<Function>| it.is_some_and(|it| it.name == name);
        let id = self.functions.iter().position(is_trivial).unwrap_or(0) as u32;
        let subscriber = self.subscriber.load(SeqCst);
        // SAFETY: the subscriber is ours, and is not used once CUPTI has been detached.
        let enable =
            |on| unsafe { self.symbols.cuptiEnableCallback(on, subscriber, DRIVER_API, id) };
        enable(1)?;
        let result = work();
        if OWN.get() != Own::Detached {
            enable(0)?;
        }
        Ok(result)
    }

    /// Whether the calls to memory pools have had their callbacks since it was last attached.
    pub(crate) fn sees_pools(&self) -> bool {
        self.sees_pools.load(Relaxed)
    }

    /// Records cannot be switched on.
    #[cold]
    pub(super) fn fail(&self, (function, code): Error) {
        self.note_stop();
        // SAFETY: the subscriber is ours. A second try is refused.
        let _ = unsafe { self.symbols.cuptiUnsubscribe(self.subscriber.load(SeqCst)) };
        self.is_unusable.store(self.latest.load(Relaxed) == 0, Relaxed);
        let outcome = match self.is_unusable() {
            true => "using the events engine",
            false => "GPU work is lost from here on",
        };
        warn_once!("{outcome}, because {function} failed with CUPTI error {code}");
        self.listener.wake();
    }

    /// Whether it has stopped before its first record, as if it had never been attached.
    pub(crate) fn is_unusable(&self) -> bool {
        self.is_unusable.load(Relaxed)
    }

    /// Whether no more records will come. CUPTI must then not be called: after a fatal error that
    /// would attach it again, and in a forked child a flush never returns.
    pub(crate) fn has_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    fn may_be_called(&self) -> bool {
        self.is_attached() && !self.has_stopped()
    }

    pub(super) fn note_stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    /// Whether it was a parent of this process that attached.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// Has CUPTI return the buffers whose records are complete, or with `forced`, all of them. A
    /// record that is not complete then has no times, and is never given again.
    pub(crate) fn flush(&self, forced: bool) {
        if self.may_be_called() {
            let note_closed = || lock(&self.buffers).flushed = self.latest.load(Relaxed);
            note_closed();
            // SAFETY: buffer callbacks are registered, and this is not inside one.
            let _ = unsafe { self.symbols.cuptiActivityFlushAll(forced.into()) };
            note_closed();
        }
    }

    /// How far the records' clock is ahead of the host's. Which clock that is depends on the system.
    pub(crate) fn clock_lead(&self) -> Option<Nanos> {
        sys::lead_of(|| {
            let mut time = 0;
            // SAFETY: it writes one integer.
            let is_read = self.may_be_called()
                && unsafe { self.symbols.cuptiGetTimestamp(&mut time) }.is_ok();
            is_read.then_some(time as Nanos)
        })
    }
}
