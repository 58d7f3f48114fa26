//! Turns CUPTI's callbacks into [`ApiCall`]s.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use super::api::{CallbackData, DRIVER_API, FATAL_ERROR, RESOURCE, STATE};
use super::buffers::{Serial, SerialRange};
use super::calls::{ApiCall, Effect, Role};
use super::graphs::{Change, Replay};
use super::session::{Cupti, attached};
use crate::base::{Nanos, warn_once};
use crate::cuda::CudaError;
use crate::sys;

/// The driver call that a thread is in.
#[derive(Clone, Copy)]
struct Entered {
    began: Nanos,
    /// The first buffer that it may use.
    first: Serial,
    /// The id of the graph node that it has made, or 0 if ids are not being kept.
    node: Option<u64>,
}

thread_local! {
    static ENTERED: Cell<Option<Entered>> = const { Cell::new(None) };
    /// The buffer that this thread was given last, with its size.
    pub(super) static LATEST_OF_THREAD: Cell<(Serial, usize)> = const { Cell::new((0, 0)) };
}

pub(super) unsafe extern "C" fn callback(
    _: *mut c_void,
    domain: u32,
    id: u32,
    data: *const CallbackData,
) {
    let Some(cupti) = attached().filter(|cupti| sys::may_call_driver() && !cupti.has_stopped())
    else {
        return;
    };
    // SAFETY: the domain says what the data is, and it lasts until this returns.
    unsafe {
        match (domain, id) {
            (DRIVER_API, _) => driver_call(cupti, id, &*data),
            (RESOURCE, _) => {
                let call = ENTERED.get();
                let began = call.map_or(0, |call| call.began);
                let node = match &cupti.graphs.nodes {
                    Some(nodes) => nodes.note(&cupti.symbols, id, data.cast(), began),
                    None => Some(0),
                };
                ENTERED.set(call.map(|call| Entered { node: node.or(call.node), ..call }));
            }
            (STATE, FATAL_ERROR) => fatal_error(cupti, &*data.cast()),
            _ => {}
        }
    }
}

/// # Safety
/// `data` must be what CUPTI gave with `id`.
unsafe fn driver_call(cupti: &Cupti, id: u32, data: &CallbackData) {
    let Some(&Some((function, role))) = cupti.functions.get(id as usize) else {
        return;
    };
    if data.is_exit == 0 {
        let entered = Entered { began: sys::now(), first: LATEST_OF_THREAD.get().0, node: None };
        return ENTERED.set(Some(entered));
    }
    // SAFETY: on exit it points to the call's `CUresult`.
    let code = unsafe { data.result.as_ref() }.copied().unwrap_or(0);
    let (effect, Entered { began, first, node }) = match (role, ENTERED.take()) {
        (Role::Timed(effect), Some(entered)) => (effect, entered),
        (Role::Graph(change), Some(Entered { began, .. })) if code == 0 => {
            // SAFETY: the change is that of this function, which has succeeded.
            unsafe { cupti.graphs.note(change, data, began) };
            // It is the collector that forgets the nodes.
            if change == Change::Destroys && cupti.graphs.nodes.is_some() {
                cupti.listener.wake();
            }
            return;
        }
        _ => return,
    };
    sys::watch_for_exit();
    cupti.leak_watch.note(effect);
    let did = |wanted| code == 0 && effect == wanted;
    // SAFETY: a launch has its kernel's name, and a replay the parameters of `cuGraphLaunch`.
    let (kernel, replay) = unsafe {
        (
            (did(Effect::Launch) && !data.symbol.is_null()).then(|| CStr::from_ptr(data.symbol)),
            did(Effect::Replay).then(|| Replay::of(&cupti.graphs, &cupti.symbols, function, data)),
        )
    };
    if let (Some(nodes), Some(node), Some(kernel)) = (&cupti.graphs.nodes, node, kernel) {
        nodes.set_name(node, cupti.listener.intern(kernel));
    }
    let call = ApiCall {
        function,
        effect,
        correlation: data.correlation,
        began,
        result: if code == 0 { Ok(()) } else { Err(CudaError(code)) },
        node,
        buffers: SerialRange { first, last: cupti.latest.load(Relaxed) },
        kernel,
        replay,
    };
    // A panic in a subscriber must not unwind into the driver.
    let _ = catch_unwind(AssertUnwindSafe(|| cupti.listener.returned(&call)));
}

/// `CUpti_StateData`.
#[repr(C)]
struct Notice {
    code: u32,
    message: *const c_char,
}

/// # Safety
/// The message must be null or a C string.
unsafe fn fatal_error(cupti: &Cupti, &Notice { code, message }: &Notice) {
    cupti.note_stop();
    // SAFETY: the caller vouches for it.
    let message = if message.is_null() { c"" } else { unsafe { CStr::from_ptr(message) } };
    warn_once!(
        "CUPTI has stopped with error {code} ({message:?}), so GPU work is lost from here on; \
         GPUTIME_ENGINE=events does not need it"
    );
    cupti.listener.wake();
}
