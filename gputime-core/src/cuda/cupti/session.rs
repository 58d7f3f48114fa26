//! CUPTI, once it is attached.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::api::Symbols;
use super::buffers::Buffers;
use super::calls::{ApiCall, Role};
use super::graphs::Graphs;
use super::leak::LeakWatch;
use crate::base::Nanos;
use crate::sys;

/// What the callbacks call. None may call CUDA.
pub(crate) trait Listener: Sync {
    /// On the thread that made the call.
    fn returned(&self, call: &ApiCall<'_>);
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
    /// By callback id.
    pub(super) functions: Vec<Option<(&'static str, Role)>>,
    pub(crate) graphs: Graphs,
    pub(crate) buffers: Mutex<Buffers>,
    /// The serial of the buffer that was handed out last.
    pub(super) latest: AtomicU64,
    pub(super) leak_watch: LeakWatch,
    pub(super) stopped: AtomicBool,
    pub(super) process: u32,
}

/// CUPTI's buffer callbacks take no argument of ours.
pub(super) static ATTACHED: OnceLock<Cupti> = OnceLock::new();

pub(super) fn attached() -> Option<&'static Cupti> {
    ATTACHED.get()
}

impl Cupti {
    /// Whether no more records will come. CUPTI must then not be called: after a fatal error that
    /// would attach it again, and in a forked child a flush never returns.
    pub(crate) fn has_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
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
        if !self.has_stopped() {
            // SAFETY: buffer callbacks are registered, and this is not inside one.
            let _ = unsafe { self.symbols.cuptiActivityFlushAll(forced.into()) };
        }
    }

    /// How far the records' clock is ahead of the host's. Which clock that is depends on the system.
    pub(crate) fn clock_lead(&self) -> Option<Nanos> {
        sys::lead_of(|| {
            let mut time = 0;
            // SAFETY: it writes one integer.
            let is_read =
                !self.has_stopped() && unsafe { self.symbols.cuptiGetTimestamp(&mut time) }.is_ok();
            is_read.then_some(time as Nanos)
        })
    }
}
