//! Attaches to CUPTI, and turns its callbacks into [`ApiCall`]s.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::buffers::{self, Serial, SerialRange};
use super::find::{self, Found};
use super::leak::LeakWatch;
use super::records::{CONCURRENT_KERNEL, GRAPH_TRACE, MEMCPY, MEMSET, PEER_MEMCPY};
use crate::base::Nanos;
use crate::driver::{CudaError, load, os, process};

const DRIVER_API: u32 = 1;
const RESOURCE: u32 = 3;
const GRAPH_NODE_CREATED: u32 = 13;
const CALLBACK_IDS: u32 = 2048;
const HELD_BY_ANOTHER: u32 = 39;

/// What a driver call does, as far as timing goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    Launch,
    Replay,
    Transfer,
    Sync,
}

impl Effect {
    /// The runtime API is built on these calls, so they cover its work too.
    fn of(function: &str) -> Option<Self> {
        let is = |prefix| function.starts_with(prefix);
        if is("cuLaunch") && !is("cuLaunchHostFunc") {
            Some(Self::Launch)
        } else if is("cuGraphLaunch") {
            Some(Self::Replay)
        } else if is("cuMemcpy") || is("cuMemset") {
            Some(Self::Transfer)
        } else {
            (function.contains("Synchronize") || function == "cuMemFree_v2").then_some(Self::Sync)
        }
    }
}

/// A driver call that has just returned.
pub(crate) struct ApiCall {
    pub(crate) function: &'static str,
    pub(crate) effect: Effect,
    pub(crate) correlation: u32,
    pub(crate) began: Nanos,
    pub(crate) result: Result<(), CudaError>,
    /// It made a graph node instead of running.
    pub(crate) captured: bool,
    pub(crate) buffers: SerialRange,
}

/// What the callbacks call. None may call CUDA.
#[derive(Clone, Copy)]
pub(crate) struct Listener {
    /// On the thread that made the call.
    pub(crate) returned: fn(&ApiCall),
    pub(crate) delivered: fn(),
    pub(crate) intern: fn(&str) -> Option<&'static str>,
}

type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const CallbackData);
type Lend = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type TakeBack = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

/// `CUpti_CallbackData`.
#[repr(C)]
struct CallbackData {
    is_exit: u32,
    _names_and_parameters: [*const c_void; 2],
    result: *const u32,
    _symbol_and_context: [*const c_void; 2],
    _context_id: u32,
    _scratch: *mut u64,
    correlation: u32,
}

pub(crate) struct Cupti {
    pub(super) listener: Listener,
    /// By callback id.
    functions: Vec<Option<(&'static str, Effect)>>,
    leak_watch: LeakWatch,
    pub(super) next_record: unsafe extern "C" fn(*mut u8, usize, &mut *mut u8) -> u32,
    dropped_records: unsafe extern "C" fn(*mut c_void, u32, &mut usize) -> u32,
    flush_all: unsafe extern "C" fn(u32) -> u32,
}

static ATTACHED: OnceLock<Cupti> = OnceLock::new();

pub(super) fn attached() -> Option<&'static Cupti> {
    ATTACHED.get()
}

impl Cupti {
    /// Starts recording, for the rest of the process. With `whole_graphs` a replay is one record.
    pub(crate) fn attach(listener: Listener, whole_graphs: bool) -> Result<&'static Self, String> {
        let mut may_try_another = true;
        find::first_usable(|found| {
            if !may_try_another {
                std::mem::forget(found);
                return Err(String::new());
            }
            let path = found.path.clone();
            // SAFETY: the library is a CUPTI of a version that we know.
            unsafe { Self::attach_to(found, listener, whole_graphs) }.map_err(|(function, code)| {
                may_try_another = code != Some(HELD_BY_ANOTHER) && attached().is_none();
                match code {
                    Some(HELD_BY_ANOTHER) => {
                        "another tool, such as a profiler or a debugger, holds CUPTI".to_owned()
                    }
                    Some(code) => format!("{function} in {path:?} failed with CUPTI error {code}"),
                    None => format!("{path:?} has no {function}"),
                }
            })
        })
    }

    /// An error names the function that is missing, or that failed with a code.
    unsafe fn attach_to(
        found: Found,
        listener: Listener,
        whole_graphs: bool,
    ) -> Result<&'static Self, (&'static str, Option<u32>)> {
        let library = &*Box::leak(Box::new(found.library));
        macro_rules! symbol {
            ($name:ident: $ty:ty) => {
                *library.get::<$ty>(stringify!($name)).map_err(|_| (stringify!($name), None))?
            };
        }
        macro_rules! call {
            ($name:ident($($value:expr => $ty:ty),*)) => {
                match symbol!($name: unsafe extern "C" fn($($ty),*) -> u32)($($value),*) {
                    0 => Ok(()),
                    code => Err((stringify!($name), Some(code))),
                }
            };
        }
        // SAFETY: each type is that of the headers, and callback names are static C strings.
        unsafe {
            let mut subscriber = null_mut();
            call!(cuptiSubscribe(&mut subscriber => &mut *mut c_void, callback => Callback, 0 => usize))?;
            let mut functions = Vec::new();
            for id in 0..CALLBACK_IDS {
                let mut name = std::ptr::null();
                let named = call!(cuptiGetCallbackName(DRIVER_API => u32, id => u32, &mut name => &mut *const c_char));
                let name = (named.is_ok() && !name.is_null())
                    .then(|| CStr::from_ptr(name).to_str().ok())
                    .flatten();
                functions.push(name.and_then(|name| Some((name, Effect::of(name)?))));
            }
            let cupti = Self {
                listener,
                functions,
                leak_watch: LeakWatch::new(found.version),
                next_record: symbol!(cuptiActivityGetNextRecord: _),
                dropped_records: symbol!(cuptiActivityGetNumDroppedRecords: _),
                flush_all: symbol!(cuptiActivityFlushAll: _),
            };
            let cupti = ATTACHED.get_or_init(|| cupti);

            let graphs = whole_graphs.then_some(GRAPH_TRACE);
            let kinds = [CONCURRENT_KERNEL, MEMCPY, PEER_MEMCPY, MEMSET].into_iter().chain(graphs);
            let start = || {
                let enable = |domain, id| {
                    // The first argument turns it on.
                    call!(cuptiEnableCallback(1 => u32, subscriber => *mut c_void, domain => u32, id => u32))
                };
                for (id, function) in (0..).zip(&cupti.functions) {
                    // CUPTI may be newer than the driver, and then refuses the functions it lacks.
                    if let Some((name, _)) = function
                        && let Err(error) = enable(DRIVER_API, id)
                        && load::has_function(name)
                    {
                        return Err(error);
                    }
                }
                enable(RESOURCE, GRAPH_NODE_CREATED)?;
                call!(cuptiActivityRegisterCallbacks(buffers::lend => Lend, buffers::take_back => TakeBack))?;
                for kind in kinds.clone() {
                    call!(cuptiActivityEnable(kind => u32))?;
                }
                Ok(cupti)
            };
            let started = start();
            if started.is_err() {
                // Records that nobody reads would still slow every launch.
                for kind in kinds {
                    let _ = call!(cuptiActivityDisable(kind => u32));
                }
                let _ = call!(cuptiUnsubscribe(subscriber => *mut c_void));
            }
            started
        }
    }

    /// Has CUPTI return the buffers whose records are complete, or with `forced`, all of them.
    pub(crate) fn flush(&self, forced: bool) {
        // SAFETY: buffer callbacks are registered, and this is not inside one.
        unsafe { (self.flush_all)(forced.into()) };
    }

    pub(super) fn dropped_records(&self) -> usize {
        let mut dropped = 0;
        // SAFETY: it writes one integer.
        unsafe { (self.dropped_records)(null_mut(), 0, &mut dropped) };
        dropped
    }
}

thread_local! {
    /// When the driver call under way began, and the first buffer that it may use.
    static ENTERED: Cell<Option<(Nanos, Serial)>> = const { Cell::new(None) };
    static MADE_NODE: Cell<bool> = const { Cell::new(false) };
}

unsafe extern "C" fn callback(_: *mut c_void, domain: u32, id: u32, data: *const CallbackData) {
    if domain == RESOURCE {
        return MADE_NODE.set(true);
    }
    let Some(cupti) = attached().filter(|_| domain == DRIVER_API && process::may_call_driver())
    else {
        return;
    };
    let Some(&Some((function, effect))) = cupti.functions.get(id as usize) else {
        return;
    };
    // SAFETY: in this domain the data is a `CUpti_CallbackData`.
    let data = unsafe { &*data };
    if data.is_exit == 0 {
        MADE_NODE.set(false);
        ENTERED.set(Some((os::now(), SerialRange::first())));
    } else if let Some((began, first)) = ENTERED.take() {
        process::watch_for_exit();
        cupti.leak_watch.note(effect);
        // SAFETY: on exit it points to the call's `CUresult`.
        let code = unsafe { data.result.as_ref() }.copied().unwrap_or(0);
        let call = ApiCall {
            function,
            effect,
            correlation: data.correlation,
            began,
            result: if code == 0 { Ok(()) } else { Err(CudaError(code)) },
            captured: MADE_NODE.get(),
            buffers: SerialRange::since(first),
        };
        // A panic in a subscriber must not unwind into the driver.
        let _ = std::panic::catch_unwind(|| (cupti.listener.returned)(&call));
    }
}
