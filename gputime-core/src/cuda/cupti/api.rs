//! Attaches to CUPTI, and calls it.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use super::buffers::{self, Buffers};
use super::calls::{self, ApiCall, CallbackData, DRIVER_API, FATAL_ERROR, RESOURCE, Role, STATE};
use super::find::{self, Found};
use super::graphs::{self, Graphs, Tracing};
use super::leak::LeakWatch;
use super::records::{CONCURRENT_KERNEL, GRAPH_TRACE, MEMCPY, MEMSET, PEER_MEMCPY};
use crate::base::Nanos;
use crate::cuda::load;
use crate::cuda::symbols::symbols;
use crate::sys;

const CALLBACK_IDS: u32 = 2048;
const HELD_BY_ANOTHER: u32 = 39;
const ON: u32 = 1;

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

type Pointer = *mut c_void;
type Callback = unsafe extern "C" fn(Pointer, u32, u32, *const CallbackData);
type Lend = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type TakeBack = unsafe extern "C" fn(Pointer, u32, *mut u8, usize, usize);

/// The function that failed, and its `CUptiResult`.
type Error = (&'static str, u32);

symbols! {
    Error = |function, status| (function, status);
    cuptiSubscribe(subscriber: &mut Pointer, callback: Callback, data: Pointer);
    cuptiUnsubscribe(subscriber: Pointer);
    cuptiGetCallbackName(domain: u32, id: u32, name: &mut *const c_char);
    cuptiEnableCallback(enable: u32, subscriber: Pointer, domain: u32, id: u32);
    cuptiGetTimestamp(time: &mut u64);
    cuptiGetDeviceId(context: Pointer, device: &mut u32);
    cuptiGetStreamIdEx(context: Pointer, stream: Pointer, per_thread: u8, id: &mut u32);
    cuptiGetGraphNodeId(node: Pointer, id: &mut u64);
    cuptiActivityRegisterCallbacks(lend: Lend, take_back: TakeBack);
    cuptiActivityEnable(kind: u32);
    cuptiActivityDisable(kind: u32);
    cuptiActivityFlushAll(forced: u32);
    cuptiActivityGetNextRecord(buffer: *mut u8, used: usize, record: &mut *mut u8);
    cuptiActivityGetNumDroppedRecords(context: Pointer, stream: u32, dropped: &mut usize);
}

pub(crate) struct Cupti {
    pub(super) symbols: Symbols,
    pub(super) listener: &'static dyn Listener,
    /// By callback id.
    pub(super) functions: Vec<Option<(&'static str, Role)>>,
    pub(super) graphs: Graphs,
    pub(super) buffers: Mutex<Buffers>,
    /// The serial of the buffer that was handed out last.
    pub(super) latest: AtomicU64,
    pub(super) leak_watch: LeakWatch,
    stopped: AtomicBool,
    process: u32,
}

/// CUPTI's buffer callbacks take no argument of ours.
static ATTACHED: OnceLock<Cupti> = OnceLock::new();

pub(super) fn attached() -> Option<&'static Cupti> {
    ATTACHED.get()
}

impl Cupti {
    /// Starts recording, for the rest of the process.
    pub(crate) fn attach(
        path: Option<&Path>,
        listener: &'static dyn Listener,
        graphs: Tracing,
    ) -> Result<&'static Self, String> {
        let mut may_try_another = true;
        find::first_usable(path, |Found { symbols, path, version }| {
            if !may_try_another {
                return Err(String::new());
            }
            Self::subscribe(symbols, version, listener, graphs).map_err(|(function, code)| {
                may_try_another = code != HELD_BY_ANOTHER && attached().is_none();
                match code {
                    HELD_BY_ANOTHER => {
                        "another tool, such as a profiler or a debugger, holds CUPTI".to_owned()
                    }
                    code => format!("{function} in {path:?} failed with CUPTI error {code}"),
                }
            })
        })
    }

    fn subscribe(
        symbols: Symbols,
        version: u32,
        listener: &'static dyn Listener,
        graphs: Tracing,
    ) -> Result<&'static Self, Error> {
        let mut subscriber = null_mut();
        // SAFETY: it writes one handle, and the callback lasts as long as the process.
        unsafe { symbols.cuptiSubscribe(&mut subscriber, calls::callback, null_mut()) }?;
        let function = |id| {
            let mut name = std::ptr::null();
            // SAFETY: it writes one pointer, to a static C string.
            let name = unsafe {
                symbols.cuptiGetCallbackName(DRIVER_API, id, &mut name).ok()?;
                (!name.is_null()).then(|| CStr::from_ptr(name))?.to_str().ok()?
            };
            Some((name, Role::of(name, graphs)?))
        };
        let functions = (0..CALLBACK_IDS).map(function).collect();
        let cupti = ATTACHED.get_or_init(|| Self {
            symbols,
            listener,
            functions,
            graphs: Graphs::new(graphs, version),
            buffers: Mutex::default(),
            latest: AtomicU64::new(0),
            leak_watch: LeakWatch::new(version),
            stopped: AtomicBool::new(false),
            process: std::process::id(),
        });

        let whole = (graphs == Tracing::Whole).then_some(GRAPH_TRACE);
        let kinds = [CONCURRENT_KERNEL, MEMCPY, PEER_MEMCPY, MEMSET].into_iter().chain(whole);
        // SAFETY: the subscriber is ours, and the rest are plain numbers.
        unsafe {
            let started = cupti.enable(subscriber, kinds.clone());
            if started.is_err() {
                // Records that nobody reads would still slow every launch.
                for kind in kinds {
                    let _ = cupti.symbols.cuptiActivityDisable(kind);
                }
                let _ = cupti.symbols.cuptiUnsubscribe(subscriber);
            }
            started?;
        }
        sys::on_fork(stop_in_child);
        Ok(cupti)
    }

    /// # Safety
    /// `subscriber` must be from this library's `cuptiSubscribe`.
    unsafe fn enable(
        &self,
        subscriber: Pointer,
        mut kinds: impl Iterator<Item = u32>,
    ) -> Result<(), Error> {
        let symbols = &self.symbols;
        // SAFETY: the caller vouches for the subscriber.
        let enable =
            |domain, id| unsafe { symbols.cuptiEnableCallback(ON, subscriber, domain, id) };
        for (id, function) in (0..).zip(&self.functions) {
            // CUPTI may be newer than the driver, and then refuses the functions it lacks.
            if let Some((name, _)) = function
                && let Err(error) = enable(DRIVER_API, id)
                && load::function(name).is_some()
            {
                return Err(error);
            }
        }
        graphs::resource_callbacks(self.graphs.tracing).try_for_each(|id| enable(RESOURCE, id))?;
        // CUPTI has had this domain since 12.2.
        let _ = enable(STATE, FATAL_ERROR);
        // SAFETY: the callbacks last as long as the process, and a kind is a plain number.
        unsafe {
            symbols.cuptiActivityRegisterCallbacks(buffers::lend, buffers::take_back)?;
            kinds.try_for_each(|kind| symbols.cuptiActivityEnable(kind))
        }
    }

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

/// CUPTI's own thread, which gives buffers back, does not survive a fork.
extern "C" fn stop_in_child() {
    if let Some(cupti) = attached() {
        cupti.note_stop();
    }
}
